"""A guarded tool call claims its keys before it runs, and its ending settles the claim."""

from capsulekit.clients.catalog import recorded_ending
from capsulekit.clients.client import Client
from capsulekit.clients.events import DENIED, Event
from capsulekit.errors import BadInput
from capsulekit.hooks.guard_keys import keys_for
from capsulekit.ledger.calls import Call
from capsulekit.text.lines import one_line
from capsulekit.workspace import InternalWorkspace


def before_call(client: Client, event: Event, workspace: InternalWorkspace) -> str:
    """The reason for denying the call, if there is one."""
    assert event.call
    try:
        keys = keys_for(workspace.essentials(), client, event.call)
    except BadInput as error:
        return f"{DENIED}{error}"
    if not keys:
        return ""
    try:
        refusal = workspace.claim_for_call(keys, _call(client, event), recorded_ending)
    except Exception as error:  # noqa: BLE001 - the one place where we fail closed
        workspace.log_fault(f"a guard could not use the ledger: {error}")
        cause = one_line(str(error), 300)
        refusal = f"the ledger cannot say whether it has happened ({cause}). Try again later, or tell the user."
    return DENIED + refusal if refusal else ""


def after_call(client: Client, event: Event, workspace: InternalWorkspace) -> None:
    assert event.call
    try:
        keys = keys_for(workspace.essentials(), client, event.call)
    except BadInput:  # it has no key, and so claimed none
        return
    with workspace.logging_faults("a guard could not use the ledger: "):
        if keys:
            workspace.finish_call(keys, _call(client, event), client.ending(event), recorded_ending)


def _call(client: Client, event: Event) -> Call:
    assert event.call
    transcript = event.transcript
    length = transcript.stat().st_size if transcript and transcript.is_file() else 0
    return Call(event.call.id, client.name, event.call.tool, str(transcript or ""), length)
