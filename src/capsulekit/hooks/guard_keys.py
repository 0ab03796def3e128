"""The guards in force, and the keys that they give a tool call. The last valid ones outlast a broken `capsule.toml`."""

import json
import re
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from capsulekit.clients import Client, same_tool
from capsulekit.errors import BadInput, CapsuleError


class Rules(NamedTuple):
    checksum: int
    first_agent: str
    guards: list[tuple[str, str, str | None]]  # tool, key, match
    has_store: bool


def in_force(home: Path) -> Rules:
    """Kept as JSON, which also spares a tool hook the libraries that check the configuration."""
    kept, last = home / ".capsule" / "guards.json", None
    with suppress(OSError, ValueError, TypeError):
        last = Rules(*json.loads(kept.read_bytes()))
    source = home / "capsule.toml"
    checksum = zlib.crc32(source.read_bytes()) if source.is_file() else -1
    if last and last.checksum == checksum:
        return last
    from capsulekit.config.parsing import parse
    from capsulekit.config.schema import DEFAULT_AGENT
    from capsulekit.store.sqlite import make_state_folder
    from capsulekit.system import faults
    from capsulekit.system.files import read_handwritten, replace

    try:
        parsed = parse(read_handwritten(source))
    except BadInput as error:
        faults.log(home, f"the last valid guards apply, since {error}" if last else f"no guard applies, since {error}")
        return last or Rules(checksum, DEFAULT_AGENT, [], False)
    rules = Rules(
        checksum,
        parsed.agent.name,
        [(each.tool, each.key, each.match) for each in parsed.guard],
        parsed.store.url is not None,
    )
    with suppress(CapsuleError):
        replace(make_state_folder(home) / kept.name, json.dumps(rules))
    return rules


def keys_for(rules: Rules, client: Client, tool: str, given: Any) -> list[str]:
    """Raises `BadInput` if a guard applies and the call lacks a field of its key."""
    fields, keys = given if isinstance(given, dict) else {}, []
    for guarded, template, pattern in rules.guards:
        if not same_tool(client.spelled(guarded), tool):
            continue
        command = fields.get("command") if tool == client.shell_tool else json.dumps(given, ensure_ascii=False)
        text = " ".join(command) if isinstance(command, list) else str(command)
        for found in re.finditer(pattern or "^", text):
            key = _filled(template, fields | found.groupdict())
            if not (tool == client.shell_tool and _claims_it_itself(text, key, found.start())):
                keys.append(key)
    return keys


def _claims_it_itself(command: str, key: str, place: int) -> bool:
    """Whether that place in the command runs only under its own claim of the key, which would find ours in its way."""
    program, named = r"capsule(?:kit)?\b[^;&|\n]*", rf"(?:[^;&|\n]* )?['\"]?{re.escape(key)}['\"]? "
    once, in_steps = rf"{program} once {named}[^;&|\n]*", rf"{program} ledger claim {named}[^;&|\n]*&&[^;&|\n]*"
    return any(each.start() <= place < each.end() for each in re.finditer(f"{once}|{in_steps}", command))


def _filled(template: str, fields: dict[str, Any]) -> str:
    def value_of(field: re.Match[str]) -> str:
        value: Any = fields
        for name in field[1].split("."):
            value = value.get(name) if isinstance(value, dict) else None
        if value is None or value == [] or not str(value).strip():
            raise BadInput(
                f"it is guarded by the key {template}, and the call gives no {field[1]!r}. Call it again with that."
            )
        if isinstance(value, list):
            return ",".join(sorted(map(str, value)))
        return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()

    return re.sub(r"\{([\w.-]+)\}", value_of, template)
