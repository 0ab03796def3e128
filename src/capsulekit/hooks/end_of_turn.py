"""The end of a turn, and the moment before a compaction: store what is new, and write the handoff."""

from contextlib import suppress

from capsulekit.clients.catalog import recorded_ending
from capsulekit.clients.client import Client
from capsulekit.clients.events import Answer, Event, Moment
from capsulekit.errors import NoTranscript
from capsulekit.internal_workspace import InternalWorkspace
from capsulekit.readers import places
from capsulekit.text.lines import clip

_MUST_SURVIVE = (
    "The summary must keep, word for word: the user's last request, and their standing instructions and corrections; "
    "each decision with its reason; approaches that failed; open to-dos; and every action already done outside "
    "(commits, pull requests, messages, payments) with its id, so that none is repeated. "
    "It can leave out the text headed 'capsule wake', which is given again."
)
_WHAT_LASTS = (
    "End the summary with a line `Remember (rule|decision|lesson): TEXT` for each thing, if any, that a later session "
    "needs and that no such line has said yet: a standing wish of the user's, a decision with its reason, or a trap."
)


def save_turn(client: Client, event: Event, workspace: InternalWorkspace) -> Answer:
    """Tells the user what was kept, or instructs the summariser where the client allows that."""
    is_compacting = event.moment is Moment.COMPACTION
    is_asked = is_compacting and client.instructs_summariser
    kept, instructions = [], [_MUST_SURVIVE]
    with workspace.logging_faults():
        session = _stored_session(client, event, workspace)
        kept = workspace.keep_remember_lines(session or event.session, event.unwritten.reply)
        has_ended = event.transcript and not is_compacting
        workspace.settle_open_calls(str(event.transcript) if has_ended else None, recorded_ending)
        workspace.handoff(session=session)
        workspace.touch_heartbeat_file()
        if is_asked and workspace.asks_for_remember_lines():
            instructions.append(_WHAT_LASTS)
        if is_asked and session and (done := workspace.done_outside(session)):
            instructions.append(f"Done so far: {clip('; '.join(done), 1500)}")
    if is_asked:
        return Answer(for_summariser=" ".join(instructions))
    return Answer(for_user="\n".join(f"capsule: {report}" for report in kept))


def _stored_session(client: Client, event: Event, workspace: InternalWorkspace) -> str | None:
    if event.transcript and places.exists(event.transcript):
        with suppress(NoTranscript):  # so far it holds only bookkeeping
            return workspace.save_transcript(event.transcript, client.instance(event), event.unwritten)
    elif event.transcript:
        workspace.log_fault(f"the turn was not saved, since its transcript {event.transcript} does not exist")
    return None
