"""A guarded tool call claims its keys before it runs, and its ending settles the claim."""

from functools import partial

from capsulekit.clients.catalog import recorded_ending, unguarded
from capsulekit.clients.client import Client
from capsulekit.clients.events import Event
from capsulekit.config.essentials import last_valid
from capsulekit.errors import LedgerIncomplete
from capsulekit.hooks import session_claims
from capsulekit.hooks.guard_keys import keys_for
from capsulekit.ledger.calls import NOT_AGAIN, BadCall, Call
from capsulekit.system import faults
from capsulekit.text.lines import one_line, printable
from capsulekit.text.markers import DENIED
from capsulekit.workspace import Workspace


def at_start(client: Client, event: Event, workspace: Workspace) -> None:
    tools = last_valid(workspace.paths).guarded_tools
    if not tools:
        return
    session_claims.new_instance(event, workspace)
    missing = unguarded(client, event.folder or workspace.home, tools) or unguarded(client, workspace.home, tools)
    if missing:
        again = (
            f"`capsule connect {client.name}` again" if client.installed_hooks(workspace.home) else "`capsule connect`"
        )
        faults.log(workspace.paths.state, f"the guard on {missing[0]} is not in force until the user runs {again}")


def before_call(client: Client, event: Event, workspace: Workspace) -> str:
    """The reason for denying the call, if there is one."""
    assert event.call
    essentials = last_valid(workspace.paths)
    try:
        keys = keys_for(essentials, client, event.call)
        if not keys:
            return ""
        holds = partial(session_claims.held, event, workspace)
        refusal = workspace.conversation(event.session).before_call(keys, _call(client, event), recorded_ending, holds)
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
    essentials = last_valid(workspace.paths)
    if not essentials.guards:
        return
    try:
        keys = keys_for(essentials, client, event.call)
    except BadCall:  # it was denied, and so claimed nothing
        return
    with faults.logging(workspace.paths.state, "a guard could not use the ledger: "):
        if keys:
            workspace.conversation(event.session).after_call(
                keys, _call(client, event), client.ending(event), recorded_ending
            )
        session_claims.mark_claims(client, event, workspace)


def _call(client: Client, event: Event) -> Call:
    assert event.call
    transcript = event.transcript
    length = transcript.stat().st_size if transcript and transcript.is_file() else 0
    return Call(event.call.id, client.name, event.call.tool, str(transcript or ""), length)
