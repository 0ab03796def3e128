"""A guarded tool call claims its keys before it runs, and its ending settles the claim."""

from functools import partial

from capsulekit.clients.catalog import recorded_ending
from capsulekit.clients.client import Client
from capsulekit.clients.events import Event
from capsulekit.errors import LedgerIncomplete
from capsulekit.hooks import session_claims
from capsulekit.hooks.guard_keys import BadCall, keys_for
from capsulekit.internal_workspace import InternalWorkspace
from capsulekit.ledger.calls import Call
from capsulekit.text.lines import one_line, printable
from capsulekit.text.markers import DENIED


def before_call(client: Client, event: Event, workspace: InternalWorkspace) -> str:
    """The reason for denying the call, if there is one."""
    assert event.call
    essentials = workspace.essentials()
    try:
        keys = keys_for(essentials, client, event.call)
        if not keys:
            return ""
        holds = partial(session_claims.held, event, workspace)
        refusal = workspace.claim_for_call(keys, _call(client, event), recorded_ending, holds)
    except (BadCall, LedgerIncomplete) as error:
        refusal = str(error)
    except Exception as error:  # noqa: BLE001 - the one place where we fail closed
        return failed_closed(workspace, str(error))
    return DENIED + printable(refusal) if refusal else ""


def failed_closed(workspace: InternalWorkspace, cause: str) -> str:
    workspace.log_fault(f"a guard could not use the ledger: {cause}")
    unknown = f"the ledger cannot say whether it has happened ({one_line(cause, 300)})"
    return f"{DENIED}{unknown}. Try again later, or tell the user."


def after_call(client: Client, event: Event, workspace: InternalWorkspace) -> None:
    assert event.call
    essentials = workspace.essentials()
    if not essentials.guards:
        return
    try:
        keys = keys_for(essentials, client, event.call)
    except BadCall:  # it was denied, and so claimed nothing
        return
    with workspace.logging_faults("a guard could not use the ledger: "):
        if keys:
            workspace.finish_call(keys, _call(client, event), client.ending(event), recorded_ending)
        session_claims.mark_claims(client, event, workspace)


def _call(client: Client, event: Event) -> Call:
    assert event.call
    transcript = event.transcript
    length = transcript.stat().st_size if transcript and transcript.is_file() else 0
    return Call(event.call.id, client.name, event.call.tool, str(transcript or ""), length)
