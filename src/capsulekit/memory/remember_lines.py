"""Finds the replies in which the agent may have written a memory. It is light, since most turns have none."""

from typing import TYPE_CHECKING

from capsulekit.config.context import Context
from capsulekit.store import messages, settings

if TYPE_CHECKING:
    from capsulekit.memory.said import Kept

MARK = "Remember lines read for "  # a setting, which only saves work and is not exported
_WORD = "remember"
_MOST_READ_AGAIN = 500  # messages; moving the mark costs a write


def are_asked_for(context: Context, *, in_a_client: bool) -> bool:
    """A loop's replies may go to customers, so there the setting has to say so."""
    setting = context.config.memory.remember_lines
    return in_a_client and not context.is_in_loop() if setting is None else setting


def keep_remember_lines(context: Context, session: str | None = None, unwritten_reply: str = "") -> "list[Kept]":
    """Stores those of the messages that are new, and of a reply that the client has yet to write down."""
    db, mark = context.db, MARK + context.agent
    read_to, latest = int(settings.get(db, mark) or 0), messages.latest_id(db)
    is_on = context.config.memory.remember_lines is not False
    rows = messages.said_by_agent_with(db, context.agent, _WORD, read_to, latest) if is_on else []
    reply = unwritten_reply if is_on and session and _WORD in unwritten_reply.lower() else ""
    if not (rows or reply) and latest - read_to <= _MOST_READ_AGAIN and (is_on or latest == read_to):
        return []
    from capsulekit.memory.said import keep_from_message, keep_from_reply

    with db.writing():
        kept = [each for row in rows for each in keep_from_message(context, row)]
        settings.put(db, mark, str(latest))
        return kept + (keep_from_reply(context, session, reply) if session and reply else [])
