"""What is done at each moment of a session. Each imports its own machinery: a tool hook has a few milliseconds."""

from capsulekit.clients.client import Client, mark_fired
from capsulekit.clients.events import Answer, Event, Moment
from capsulekit.internal_workspace import InternalWorkspace


def answer(client: Client, event: Event, workspace: InternalWorkspace) -> Answer:
    mark_fired(workspace.paths, client, event)
    if event.moment is Moment.BEFORE_CALL:
        from capsulekit.hooks.guards import before_call

        return Answer(denial=before_call(client, event, workspace))
    if event.moment in (Moment.COMPACTION, Moment.END_OF_TURN):
        from capsulekit.hooks.end_of_turn import save_turn

        return save_turn(client, event, workspace)
    if event.moment is Moment.AFTER_CALL:
        from capsulekit.hooks.guards import after_call

        after_call(client, event, workspace)
    texts = []
    if start := client.start_in(event, workspace.paths):
        from capsulekit.hooks.start import wake_text

        texts.append(wake_text(client, event, start, workspace))
    if event.prompt:
        from capsulekit.hooks.prompt import hint_text

        texts.append(hint_text(client, event, workspace))
    return Answer(for_model="\n".join(filter(None, texts)))
