"""`show`: the transcript that a pointer, a memory or a session leads to."""

from capsulekit.config.context import Context
from capsulekit.memory.records import complete, holder_of, with_id
from capsulekit.sessions.session_list import outline
from capsulekit.sessions.show import Line, Passage, show
from capsulekit.store import transcripts
from capsulekit.text.lines import one_line


def passage(context: Context, ref: str, neighbours: int) -> Passage:
    """A memory with no line shows as a line of its own."""
    is_a_transcript = transcripts.named(context.db, one_line(ref, 300))
    holder = context if is_a_transcript else holder_of(context, ref)
    if is_a_transcript or not (row := with_id(holder, ref)):
        found = show(context, ref, neighbours)
        return outline(context, ref, found) or found
    memory = complete(holder.db, [row])[0]
    if resolved := [each for each in memory.refs if each not in memory.unresolved]:
        return show(holder, resolved[0], neighbours)
    line = Line(None, "memory with no stored line", memory.essence, memory.context["date"], "memory", False)
    return Passage(None, [line])
