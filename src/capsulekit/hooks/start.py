"""The start of an instance: wake it, or if that fails, give it what it had last time."""

import os
import sys
from pathlib import Path

from capsulekit.clients.catalog import recorded_ending, unguarded
from capsulekit.clients.client import Client
from capsulekit.clients.events import Event
from capsulekit.hooks.session_claims import new_instance
from capsulekit.internal_workspace import InternalWorkspace
from capsulekit.sessions.instances import Start
from capsulekit.text.lines import one_line, size

_MOST_CAUSE_BYTES, _MOST_OLD_BYTES = 250, 9400


def wake_text(client: Client, event: Event, start: Start, workspace: InternalWorkspace) -> str:
    try:
        with workspace.logging_faults():
            _ready_guards(client, event, workspace)
            if event.transcript:
                workspace.follow_transcript(event.transcript)
            workspace.settle_open_calls(None, recorded_ending)
        woken = workspace.wake_in_client(client.instance(event, start), client.most_bytes, _program_if_hidden())
    except Exception as error:  # noqa: BLE001 - the agent still gets what it had last time
        workspace.log_fault(f"wake failed: {error}")
        return _last_text(workspace, str(error))
    for warning in woken.warnings:
        workspace.log_fault(warning)
    return "" if _was_woken_by_a_runner(client, start, workspace) else woken.text


def _was_woken_by_a_runner(client: Client, start: Start, workspace: InternalWorkspace) -> bool:
    if start not in (Start.NEW, Start.NEW_OR_CLEARED) or "CAPSULE_LOOP" not in os.environ:
        return False
    process = client.process() if client.reads_its_input_late else None
    return workspace.has_read_its_wake(process and process.pid)


def _ready_guards(client: Client, event: Event, workspace: InternalWorkspace) -> None:
    tools = workspace.essentials().guarded_tools
    if not tools:
        return
    new_instance(event, workspace)
    missing = unguarded(client, event.folder or workspace.home, tools) or unguarded(client, workspace.home, tools)
    if missing:
        again = (
            f"`capsule connect {client.name}` again" if client.installed_hooks(workspace.home) else "`capsule connect`"
        )
        workspace.log_fault(f"the guard on {missing[0]} is not in force until the user runs {again}")


def _program_if_hidden() -> str | None:
    """The hook is run by its full path, and the agent's shell may not find the command by name."""
    script = Path(sys.executable).with_name("capsule")
    is_found = any(Path(folder, script.name).is_file() for folder in os.get_exec_path())
    return str(script) if script.is_file() and not is_found else None


def _last_text(workspace: InternalWorkspace, cause: str) -> str:
    capsule_file, handoff_file = workspace.generated_files()
    texts = (file.read_text("utf-8", errors="replace") for file in (capsule_file, handoff_file) if file.is_file())
    old = "".join(text.partition("\n")[2] for text in texts)
    short_cause = one_line(cause, 300).encode()[:_MOST_CAUSE_BYTES].decode(errors="ignore")
    head = f"# capsule wake: FAILED. {short_cause}"
    if not old:
        return f"{head}\n"
    if size(old) > _MOST_OLD_BYTES:
        return f"{head} The last good text is in {capsule_file} and {handoff_file.name} beside it.\n"
    return f"{head} What follows is from the last good wake, and may be stale.\n{old}"
