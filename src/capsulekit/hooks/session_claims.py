"""Which session holds a claim that was made in steps, and whether it has been used.

`capsule ledger claim` does not know who calls it, so the hook after that call leaves a mark under the claim's token.
"""

import json
import time
from contextlib import suppress
from pathlib import Path

from capsulekit.clients.client import Client
from capsulekit.clients.events import LEDGER_TOOL, Event
from capsulekit.errors import BadInput
from capsulekit.hooks.guard_keys import is_call_of, joined_lines
from capsulekit.ledger.calls import Held
from capsulekit.readers import places
from capsulekit.system.clock import DAY
from capsulekit.workspace import Workspace

_USED = b"\0"
_LAST_WOKEN = "last-woken"
_KEPT_SECONDS = 30 * DAY
_TRANSCRIPT_END_BYTES = 2**22


def mark_claims(client: Client, event: Event, workspace: Workspace) -> None:
    """After a call that may have claimed keys."""
    call = event.call
    assert call
    if call.command is not None and "capsule" in call.command and "claim" in call.command:
        from capsulekit.hooks.shell_script import Script

        for claim in Script(joined_lines(call.command)).claims():
            ending = client.ending(event)
            is_granted = claim.is_last and ending is not None and ending.outcome == "ok"
            _mark(event, workspace, claim.key, is_granted=is_granted, is_used=claim.may_have_acted)
    elif (
        isinstance(call.arguments, dict)
        and call.arguments.get("step") == "claim"
        and is_call_of(client, LEDGER_TOOL, call)
    ):
        _mark(event, workspace, str(call.arguments.get("key")), is_granted=False, is_used=False)


def held(event: Event, workspace: Workspace, token: str) -> Held:
    folder = _folder(workspace)
    if (holder := _read(folder / token)) is not None:
        return Held.SURELY if holder == _session(event) else Held.NO
    if (
        event.transcript and places.file_of(event.transcript) == event.transcript
    ):  # the hook was not called for the claim, but its answer had the token
        return Held.IF_RECENT if token.encode() in _end_of(event.transcript) else Held.NO
    return Held.IF_RECENT if _read(folder / _LAST_WOKEN) in (None, _session(event)) else Held.NO


def new_instance(event: Event, workspace: Workspace) -> None:
    """It cannot know whether the instance before it acted on its claims."""
    folder = _folder(workspace)
    folder.mkdir(exist_ok=True)
    for mark in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - mark.stat().st_mtime > _KEPT_SECONDS:
                mark.unlink()
            elif mark.name != _LAST_WOKEN and mark.read_bytes() == _session(event):
                mark.write_bytes(_USED)
    (folder / _LAST_WOKEN).write_bytes(_session(event))


def _mark(event: Event, workspace: Workspace, key: str, *, is_granted: bool, is_used: bool) -> None:
    try:
        token = workspace.conversation(event.session).claim_in_steps(key)
    except BadInput:  # it is no key, so its claim failed too
        return
    if not token:
        return
    mark = _folder(workspace) / token
    mark.parent.mkdir(exist_ok=True)
    if mark.exists():  # an earlier call made the claim, so this one was refused
        return
    if is_used:
        mark.write_bytes(_USED)
    elif is_granted or token in json.dumps(event.payload):
        mark.write_bytes(_session(event))


def _folder(workspace: Workspace) -> Path:
    return workspace.paths.state / "claims"


def _session(event: Event) -> bytes:
    return ascii(event.session).encode()


def _read(mark: Path) -> bytes | None:
    return mark.read_bytes() if mark.is_file() else None


def _end_of(transcript: Path) -> bytes:
    if not transcript.is_file():
        return b""
    with transcript.open("rb") as file:
        file.seek(max(transcript.stat().st_size - _TRANSCRIPT_END_BYTES, 0))
        return file.read()
