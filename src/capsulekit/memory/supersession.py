"""How one memory takes the place of another. The old one stays, linked to the new."""

from collections.abc import Sequence

from capsulekit.config.context import Context
from capsulekit.memory.storing import LONGEST_ESSENCE, Draft, fingerprint, index_again, store
from capsulekit.memory.versions import versions_of, without_fact
from capsulekit.store import memories
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.text.clauses import part_about
from capsulekit.text.lines import clip
from capsulekit.text.terms import terms_in


def store_in_place_of(context: Context, draft: Draft, replaced: Sequence[MemoryRow] = ()) -> tuple[MemoryRow, bool]:
    """Like `store`. It supersedes these and the earlier value of its key, and takes over their key and pin."""
    replaced = [versions_of(context, each)[-1] for each in replaced]
    draft = draft._replace(
        key=draft.key or next((each.key for each in replaced if each.key), None),
        shared=draft.shared or any(each.shared for each in replaced),
    )
    new, is_new = store(context, draft, [each.id for each in replaced])
    rivals = memories.rivals(context.db, new) if new.key and is_new else []
    for old in {each.id: each for each in (*replaced, *rivals)}.values():
        if old.pinned and old.state == "current":
            new = memories.update(context.db, new._replace(pinned=1))
        supersede(context, old, new)
    return new, is_new


def supersede(context: Context, old: MemoryRow, new: MemoryRow) -> None:
    """What was distilled from its lines goes with it, but for the other facts that were distilled along."""
    db = context.db
    lines = [pointer.message_id for _, pointer in memories.pointers_of(db, [old.id]) if pointer.message_id]
    beside = {each.id: each for _, each in memories.citing(db, context.agent, lines) if each.id not in (old.id, new.id)}
    _link(context, old, new, part_about(old.essence, new.essence) if old.origin == "distilled" else ("", ""))
    for each in beside.values():
        is_distilled = each.origin == "distilled" and each.state != "superseded"
        if is_distilled and without_fact(each.essence, old.essence) != each.essence:
            _link(context, each, new, part_about(each.essence, old.essence))


def stated_on(context: Context, line: MessageRow, correction: str) -> MemoryRow:
    """The memory of what `correction` corrects on this line. If the line has none yet, one is made."""
    cited = [each for _, each in memories.citing(context.db, context.agent, [line.original])]
    about = part_about(line.text, correction)[0] or line.text
    stating = [each for each in cited if without_fact(about, each.essence) != about]
    if stating:
        terms = set(terms_in(correction))
        return max(stating, key=lambda each: (each.origin != "distilled", len(terms & set(terms_in(each.essence)))))
    pointers = [Pointer(line.ref, line.original)]
    return store(context, Draft(clip(about, LONGEST_ESSENCE), "fact", line.dated, 0.5, "distilled", {}, pointers))[0]


def _link(context: Context, old: MemoryRow, new: MemoryRow, parts: tuple[str, str]) -> None:
    """`parts` are what `old` says of the fact, and what else it says. That becomes a memory of its own."""
    about, rest = parts
    old = memories.update(context.db, old._replace(state="superseded", replaced_by=new.capsule_id))
    if about and len(terms_in(rest.partition(": ")[2] or rest)) > 1:
        memories.update(context.db, old._replace(essence=about, fingerprint=fingerprint(about)))
        index_again(context, old.id)
        pointers = [pointer for _, pointer in memories.pointers_of(context.db, [old.id])]
        store(context, Draft(rest, old.trajectory, old.dated, old.importance, old.origin, {}, pointers))
