"""What a search needs to know of memories that were replaced. It is apart from writing, which is slow to load."""

from capsulekit.config.context import Context
from capsulekit.store import memories
from capsulekit.store.memories import MemoryRow
from capsulekit.system.clock import NEVER
from capsulekit.text.clauses import part_about
from capsulekit.text.terms import terms_in

_STATES_THE_SAME = 0.6  # the share of a fact's words


def versions_of(context: Context, memory: MemoryRow) -> list[MemoryRow]:
    """It and those that took its place, one after the other. The last is superseded too if its successor was erased."""
    versions = [memory]
    while link := versions[-1].replaced_by:
        found = [each for each in memories.with_capsule_id(context.db, link) if each.capsule_id == link]
        if not found or found[0] in versions or not (found[0].shared or found[0].agent == context.agent):
            break
        versions += found
    return versions


def current_version(context: Context, memory: MemoryRow, as_of: float | None) -> MemoryRow | None:
    """With `as_of`, the one that held then. An agent's own value of a key and a shared one are not linked."""
    until = NEVER if as_of is None else as_of
    held = [each for each in versions_of(context, memory) if each.dated <= until][-1:]
    if held and held[0].key:
        held = memories.with_key(context.db, context.agent, held[0].key, until, 1)
    return next((each for each in held if as_of is not None or each.state != "superseded"), None)


def without_fact(text: str, fact: str) -> str:
    """The text itself if it does not state the fact."""
    about, rest = part_about(text, fact)
    terms, stated = set(terms_in(fact)), set(terms_in(about))
    return rest if stated and len(terms & stated) >= _STATES_THE_SAME * min(len(terms), len(stated)) else text
