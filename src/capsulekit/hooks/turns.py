"""What the hooks do at the start of an instance and at the end of a turn."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from capsulekit.clients import Client, Payload
from capsulekit.config.schema import Budget
from capsulekit.errors import CapsuleError, NoTranscript
from capsulekit.handoff import followed_transcripts, heartbeat
from capsulekit.handoff.summary import ACTIONS, Summary
from capsulekit.hooks import guard_keys
from capsulekit.hooks.guards import PATIENCE_SECONDS
from capsulekit.store import actions, digests
from capsulekit.store.context import CAPSULE_FILE, HANDOFF_FILE, Context
from capsulekit.system import faults
from capsulekit.text.lines import clip, one_line
from capsulekit.wake import deliver
from capsulekit.workspace import Workspace

_MUST_SURVIVE = (
    "The summary must keep, word for word: the user's last request, and their standing instructions and corrections; "
    "each decision with its reason; approaches that failed; open to-dos; and every action already done outside "
    "(commits, pull requests, messages, payments) with its id, so that none is repeated. "
    "It can leave out the text headed 'capsule wake', which is given again."
)


def wake_text(client: Client, home: Path, agent: str | None, payload: Payload) -> str:
    try:
        context = _context(home, agent)
        with _logging_faults(home):
            _check_guards(client, home, Path(payload.get("cwd") or home))
            if path := _transcript(payload):
                followed_transcripts.follow(context, path)
            _settle_claims(context, None)
        budget = context.config.budget
        if client.most_bytes and budget.bytes > client.most_bytes:
            context = context._replace(
                config=msgspec.structs.replace(context.config, budget=Budget(budget.lines, client.most_bytes))
            )
        woken = deliver.wake(
            context._replace(program=_program_if_hidden()), record=True, session=str(payload.get("session_id"))
        )
        for warning in woken.warnings:
            faults.log(home, warning)
        return woken.text
    except Exception as error:  # noqa: BLE001 - the agent still gets what it had last time
        faults.log(home, f"wake failed: {error}")
        return _last_text(home, agent, str(error))


def save(client: Client, home: Path, agent: str | None, payload: Payload, *, is_compacting: bool) -> str:
    """Returns instructions for the summariser, where the client takes some."""
    is_asked, facts = is_compacting and client.name == "claude-code", ""
    with _logging_faults(home):
        context, path, session = _context(home, agent), _transcript(payload), None
        if path and path.is_file():
            with suppress(NoTranscript):  # so far it holds only bookkeeping
                session = followed_transcripts.save(context, path, str(payload.get("last_assistant_message") or ""))
        elif path:
            faults.log(home, f"the turn was not saved, since its transcript {path} does not exist")
        _settle_claims(context, None if is_compacting else str(path))
        deliver.handoff(context, session)
        heartbeat.touch_heartbeat_file(context)
        facts = _actions_done(context, session) if is_asked else ""
    return _MUST_SURVIVE + facts if is_asked else ""


def _context(home: Path, agent: str | None) -> Context:
    return Workspace(home, agent, patience=PATIENCE_SECONDS, approved_only=True).context


def _program_if_hidden() -> str | None:
    """The hook is run by its full path, and the agent's shell may not find the command by name."""
    script = Path(sys.executable).with_name("capsule")
    is_found = any(Path(folder, script.name).is_file() for folder in os.get_exec_path())
    return str(script) if script.is_file() and not is_found else None


def _transcript(payload: Payload) -> Path | None:
    return Path(named) if isinstance(named := payload.get("transcript_path"), str) and named else None


@contextmanager
def _logging_faults(home: Path) -> Iterator[None]:
    try:
        yield
    except (CapsuleError, OSError) as error:
        faults.log(home, str(error))


def _settle_claims(context: Context, ended_transcript: str | None) -> None:
    if actions.count(context.db, "running") or actions.count(context.db, "in_doubt"):
        from capsulekit.ledger.guarded_calls import settle_open

        settle_open(context, ended_transcript)


def _check_guards(client: Client, home: Path, project: Path) -> None:
    if guards := guard_keys.in_force(home).guards:
        from capsulekit.clients.settings_files import unregistered

        tools = [tool for tool, _, _ in guards]
        if missing := unregistered(client, project, tools) or unregistered(client, home, tools):
            faults.log(
                home,
                f"the guard on {missing[0]} is not in force until the user runs `capsule connect {client.name}` again",
            )


def _actions_done(context: Context, session: str | None) -> str:
    rows = digests.latest(context.db, context.agent, 1, session) if session else []
    done = [
        entry.text
        for row in rows
        for entry in msgspec.json.decode(row.summary, type=Summary).entries
        if entry.title == ACTIONS
    ]
    return f" Done so far: {clip('; '.join(done), 1500)}" if done else ""


def _last_text(home: Path, agent: str | None, cause: str) -> str:
    folder = home / ".capsule" / "agents" / agent if agent and agent != guard_keys.in_force(home).first_agent else home
    files = [folder / name for name in (CAPSULE_FILE, HANDOFF_FILE) if (folder / name).is_file()]
    old = "".join(file.read_text(encoding="utf-8", errors="replace").partition("\n")[2] for file in files).encode()
    head = f"# capsule wake: FAILED. {clip(one_line(cause, 300).encode()[:250].decode(errors='ignore'), 250)}"
    if len(old) > 9400:
        return f"{head} The last good text is in {folder / CAPSULE_FILE} and {HANDOFF_FILE} beside it.\n"
    return f"{head} {'What follows is from the last good wake, and may be stale.' if old else ''}\n{old.decode()}"
