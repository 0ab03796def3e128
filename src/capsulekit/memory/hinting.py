"""What is looked up before a hint, and recorded after it."""

from collections.abc import Sequence

from capsulekit.config.context import Context
from capsulekit.store import in_context, memories
from capsulekit.text.subjects import has_a_subject


def stores_to_search(context: Context, prompt: str) -> list[Context]:
    """Cheap, so that the model is loaded only where it can help."""
    if not (context.config.memory.hints and has_a_subject(prompt)):
        return []
    return [each for each in context.and_everywhere() if memories.has_any(each.db, each.agent)]


def already_given(context: Context, session: str | None) -> set[str]:
    return in_context.of(context.db, context.agent, session) if session else set()


def count_as_given(context: Context, session: str | None, ids: Sequence[str]) -> None:
    if session and ids:
        with context.db.writing():
            in_context.add(context.db, context.agent, session, ids)
            memories.mark_hinted(context.db, ids)
        if personal := context.everywhere():
            memories.mark_hinted(personal.db, ids)
