"""A guarded tool call claims its keys before it runs, and its ending settles the claim.

A session may also hold a claim that was made in steps. `capsule ledger claim` does not know who calls it, so the hook
after that call leaves a mark under the claim's token.
"""

import json
import re
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from capsulekit.clients.catalog import recorded_ending, spellings, unguarded
from capsulekit.clients.client import LEDGER_TOOL, Client, Event, ToolCall
from capsulekit.config.essentials import Essentials, last_valid
from capsulekit.errors import BadInput, LedgerIncomplete
from capsulekit.ledger.calls import NOT_AGAIN, BadCall, Call, filled
from capsulekit.readers import places
from capsulekit.system import faults
from capsulekit.system.clock import DAY
from capsulekit.text.lines import one_line, printable
from capsulekit.text.markers import DENIED
from capsulekit.workspace import Workspace

_USED = b"\0"
_LAST_WOKEN = "last-woken"
_KEPT_SECONDS = 30 * DAY
_TRANSCRIPT_END_BYTES = 2**22


def at_start(client: Client, event: Event, workspace: Workspace) -> None:
    tools = last_valid(workspace.paths).guarded_tools
    if not tools:
        return
    _new_instance(event, workspace)
    missing = unguarded(client, event.folder or workspace.home, tools) or unguarded(client, workspace.home, tools)
    if missing:
        is_own = client.installed_hooks(workspace.home)
        again = f"`capsule connect {client.name}` again" if is_own else "`capsule connect`"
        faults.log(workspace.paths.state, f"the guard on {missing[0]} is not in force until the user runs {again}")


def before_call(client: Client, event: Event, workspace: Workspace) -> str:
    """The reason for denying the call, if there is one."""
    assert event.call
    essentials = last_valid(workspace.paths)
    try:
        keys = keys_for(essentials, client, event.call)
        if not keys:
            return ""
        from capsulekit.ledger.guarded_calls import claim

        holds = partial(_holds, event, workspace)
        call = _call(client, event)._replace(hides_status=_hides_status(essentials, event.call.command))
        refusal = claim(workspace.opener.last_valid_context(), keys, call, recorded_ending, holds)
        if refusal and client.addressed(event).audience:
            refusal = NOT_AGAIN
    except (BadCall, LedgerIncomplete) as error:
        refusal = str(error)
    except Exception as error:  # noqa: BLE001 - the one place where we fail closed
        return failed_closed(workspace, str(error))
    return DENIED + printable(refusal) if refusal else ""


def is_guarded(client: Client, event: Event, workspace: Workspace) -> bool:
    assert event.call
    try:
        return bool(keys_for(last_valid(workspace.paths), client, event.call))
    except BadCall:
        return True


def failed_closed(workspace: Workspace, cause: str) -> str:
    faults.log(workspace.paths.state, f"a guard could not use the ledger: {cause}")
    unknown = f"the ledger cannot say whether it has happened ({one_line(cause, 300)})"
    return f"{DENIED}{unknown}. Try again later, or tell the user."


def after_call(client: Client, event: Event, workspace: Workspace) -> None:
    assert event.call
    if not (essentials := last_valid(workspace.paths)).guards:
        return
    try:
        keys = keys_for(essentials, client, event.call)
    except BadCall:  # it was denied, and so claimed nothing
        return
    with faults.logging(workspace.paths.state, "a guard could not use the ledger: "):
        if keys:
            from capsulekit.ledger.guarded_calls import finish

            finish(
                workspace.opener.last_valid_context(), keys, _call(client, event), client.ending(event), recorded_ending
            )
        _mark_claims(client, event, workspace)


def _call(client: Client, event: Event) -> Call:
    assert event.call
    transcript = event.transcript
    length = transcript.stat().st_size if transcript and transcript.is_file() else 0
    return Call(event.call.id, client.name, event.call.tool, str(transcript or ""), length)


def _hides_status(essentials: Essentials, command: str | None) -> bool:
    from capsulekit.text.shell_steps import steps_of

    hidden = [step.source for step in steps_of(joined_lines(command or "")) if not step.gives_status]
    return any(re.search(pattern, step) for _, _, pattern in essentials.guards if pattern for step in hidden)


def keys_for(essentials: Essentials, client: Client, call: ToolCall) -> list[str]:
    """Those that the guard has to claim. Raises `BadCall` if a guard applies and the call cannot be let through."""
    fields, matches = call.arguments if isinstance(call.arguments, dict) else {}, []
    text = json.dumps(call.arguments, ensure_ascii=False) if call.command is None else joined_lines(call.command)
    for tool, template, pattern in essentials.guards:
        if _is_call_of(client, tool, call):
            for found in re.finditer(pattern or "^", text):
                matches.append((filled(template, fields | found.groupdict()), found.start()))
    if call.command is None or not matches or "capsule" not in text:
        return [key for key, _ in matches]
    return _not_claimed_by(text, matches)


def _is_call_of(client: Client, tool: str, call: ToolCall) -> bool:
    if call.full_name and tool.startswith("mcp__"):
        return _plain(tool) == _plain(call.full_name)
    return _plain(call.tool) in map(_plain, spellings(client, tool))


def joined_lines(command: str) -> str:
    """Without the backslashes that continue a line."""
    return re.sub(r"(?<![ \t])[ \t]*+\\\r?\n[ \t]*", " ", command) if "\\" in command else command


def _plain(tool: str) -> str:
    """Clients replace the characters in a name that their model's API refuses."""
    return re.sub(r"[^a-z0-9]", "_", tool.lower())


def _not_claimed_by(command: str, matches: list[tuple[str, int]]) -> list[str]:
    """A command that claims a key itself would find our claim in its way."""
    from capsulekit.hooks.shell_script import Protection, Script

    script, keys, claimed = Script(command), [], set()
    for key, place in matches:
        protection = script.protection(key, place)
        if protection is Protection.UNSURE:
            raise BadCall(
                f"it claims {key} itself, but could act even if that claim is refused. Run the action alone, since "
                f"the guard claims the key for it, or write `capsule once {key} -- COMMAND`."
            )
        if protection is Protection.NO_ACTION:
            continue
        if key in claimed:
            raise BadCall(f"it would do {key} twice. Do it once.")
        claimed.add(key)
        if protection is Protection.NONE:
            keys.append(key)
    return keys


def _mark_claims(client: Client, event: Event, workspace: Workspace) -> None:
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
        and _is_call_of(client, LEDGER_TOOL, call)
    ):
        _mark(event, workspace, str(call.arguments.get("key")), is_granted=False, is_used=False)


def _holds(event: Event, workspace: Workspace, token: str, is_recent: bool) -> bool:
    """Without a mark, only a claim since the last wake counts: an earlier instance may have acted on an older one."""
    folder = _folder(workspace)
    if (holder := _read(folder / token)) is not None:
        return holder == _session(event)
    if event.transcript and places.file_of(event.transcript) == event.transcript:
        # The hook was not called for the claim, but its answer had the token.
        return is_recent and token.encode() in _end_of(event.transcript)
    return is_recent and _read(folder / _LAST_WOKEN) in (None, _session(event))


def _new_instance(event: Event, workspace: Workspace) -> None:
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
    from capsulekit.ledger.guarded_calls import token_of_claim_in_steps

    try:
        token = token_of_claim_in_steps(workspace.opener.last_valid_context(), key)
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
