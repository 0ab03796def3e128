"""`capsule hook CLIENT`. Whatever happens, it exits 0 with output that the client accepts.

Each job imports its own machinery, since a tool hook has only a few milliseconds.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from capsulekit.clients import CLIENTS, Client, Payload, gemini

MAX_PAYLOAD_BYTES = 2**26


def run(arguments: list[str]) -> None:
    home, answer = None, "{}"
    try:
        options = _options(arguments)
        home = _home(options.get("--home"))
        given = b"" if sys.stdin.isatty() else sys.stdin.buffer.read(MAX_PAYLOAD_BYTES + 1)
        if len(given) > MAX_PAYLOAD_BYTES:
            raise ValueError("its input is over the limit of 64 MiB")
        payload = json.loads(given)
        home = home or _home(None, Path(payload.get("cwd") or "."))
        if options.get("client") not in CLIENTS:
            raise ValueError(f"name one of the clients {', '.join(CLIENTS)}")
        if home:
            agent = options.get("--agent") or os.environ.get("CAPSULE_AGENT") or None
            reply = _handle(CLIENTS[options["client"]], home, agent, payload)
            answer = reply if isinstance(reply, str) else json.dumps(reply)
    except Exception as error:  # noqa: BLE001 - a fault of ours must not cost the agent its turn
        if home:
            from capsulekit.system import faults

            faults.log(home, f"`capsule hook` failed: {type(error).__name__}: {error}")
    with suppress(OSError):
        sys.stdout.buffer.write(answer.encode(errors="replace") + b"\n")
        sys.stdout.flush()


def _handle(client: Client, home: Path, agent: str | None, payload: Payload) -> Payload | str:
    event = payload["hook_event_name"]
    job = client.events.get(event) or {"SessionEnd": "stop", "StopFailure": "stop"}.get(event)
    if job is None:
        return {}
    _mark_fired(home, f"{client.name}.{event}")
    if job in ("before", "after"):
        from capsulekit.hooks import guards

        if reason := guards.on_tool(client, home, agent, payload, is_before=job == "before"):
            return client.denial(reason)
    if job in ("stop", "compact"):
        from capsulekit.hooks.turns import save

        return save(client, home, agent, payload, is_compacting=job == "compact") or {}
    if job == "start" or (client.name == "gemini" and job != "before" and gemini.has_lost_it(home, payload)):
        from capsulekit.hooks.turns import wake_text

        return {
            "hookSpecificOutput": {"hookEventName": event, "additionalContext": wake_text(client, home, agent, payload)}
        }
    return {}


def _mark_fired(home: Path, name: str) -> None:
    """For `capsule doctor`."""
    path = home / ".capsule" / "fired" / name
    with suppress(OSError):
        if not path.parent.is_dir():
            home.joinpath(".capsule").mkdir(mode=0o700, exist_ok=True)
            path.parent.mkdir(exist_ok=True)
        path.touch()


def _options(arguments: list[str]) -> dict[str, str]:
    options, words = {}, iter(arguments)
    for word in words:
        name, has_value, value = word.partition("=")
        if name in ("--home", "--agent"):
            options[name] = value if has_value else next(words, "")
        elif word != "hook" and not word.startswith("-"):
            options["client"] = word.lower()
    return options


def _home(named: str | None, start: Path = Path()) -> Path | None:
    named = named or os.environ.get("CAPSULE_HOME")
    folder = Path(named or start).expanduser().resolve()
    if named:
        return folder if (folder / "capsule.toml").exists() or (folder / ".capsule").exists() else None
    return next((each for each in (folder, *folder.parents) if (each / "capsule.toml").exists()), None)
