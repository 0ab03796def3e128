"""The memories that are due at a tool call, or that a sub-agent starts with. This only reads, and loads no model."""

from capsulekit.config.context import Context
from capsulekit.memory.giving import (
    BYTES_AT_ONCE,
    LONGEST_LINE,
    MOST_AT_ONCE,
    Reminder,
    Told,
    as_text,
    in_families,
    reminder,
    told,
)
from capsulekit.recall.cued import Cued, with_cues
from capsulekit.store import in_context, memories
from capsulekit.store.code_changes import CHANGES
from capsulekit.store.in_context import Reader
from capsulekit.store.memories import MemoryRow
from capsulekit.text.cues import cues_of_statement
from capsulekit.text.lines import clip
from capsulekit.text.markers import CUE_TITLE, DENIED

_SHARE_OF_ITS_WORDS = 0.25
_HELD = f"{DENIED}it is held once, for a rule. Follow the rule, then make the call again, and it will pass."
_FOR_A_HELPER = "# capsule hint: the rules here, and memories that bear on your task"
_OUTDATED = "# capsule hint: the code has changed under these, so check what still holds"
_LIKE = '# capsule hint: your "{}" is like this one. If that is outdated, write yours again with `replaces {}`.'


def holding(context: Context, reader: Reader, cued: Cued) -> Reminder:
    """The rules among them, unless they have held a call before."""
    found = [each for each in _told(cued) if each.row.is_rule or each.row.pinned]
    had = in_context.of(context.db, reader, in_context.HELD) if found else ()
    chosen = in_families([each for each in found if each.row.capsule_id not in had])
    text = "\n".join([_HELD, *(each.line(BYTES_AT_ONCE, is_brief=True) for each in chosen)])
    return Reminder(text, [each.row.capsule_id for each in chosen]) if chosen else Reminder()


def due_at(context: Context, reader: Reader, cued: Cued) -> Reminder:
    return reminder(context, reader, CUE_TITLE, _told(cued), is_brief=True)


def bearing_on_task(context: Context, task: str) -> list[str]:
    """The ids of those that name its files and identifiers, or share many of its words."""
    from capsulekit.memory.evidence import most_alike
    from capsulekit.text.likeness import likeness

    shares = {row: likeness(row.essence, task[:4000]) for row in most_alike(context, task)}
    alike = sorted((row for row in shares if shares[row] >= _SHARE_OF_ITS_WORDS), key=shares.__getitem__, reverse=True)
    named = _rows(context, with_cues(context, {cue for cue in cues_of_statement(task) if not cue.startswith("run ")}))
    return [row.capsule_id for row in (*named[:MOST_AT_ONCE], *alike[:MOST_AT_ONCE])]


def for_helper(context: Context, reader: Reader) -> Reminder:
    """The pins, and what bears on the tasks that its session has just handed out."""
    from capsulekit.memory.standing import likeliest_first, within

    db, stores = context.db, context.and_everywhere()
    asked = in_context.of(db, reader._replace(helper=in_context.NEXT_HELPER))
    bearing = memories.current(db, context.agent, "capsule_id", [each for each in asked if asked[each] > db.now() - 60])
    pins = [each for store in stores for each in told(store, memories.current(store.db, store.agent, "pinned", [1]))]
    chosen = in_families(
        [*within(context.config.budget.memories, likeliest_first(pins)), *within(BYTES_AT_ONCE, told(context, bearing))]
    )
    text = "\n".join([_FOR_A_HELPER, *(each.line(LONGEST_LINE, is_brief=True) for each in chosen)])
    if left := len({each.row.id for each in pins} - {each.row.id for each in chosen}):
        text += f"\n({left} more: `{context.command('memories', '--pinned')}`)"
    return Reminder(clip(text, 9000), [each.row.capsule_id for each in chosen]) if chosen else Reminder()


def outdated(context: Context, reader: Reader) -> Reminder:
    """Those of the context whose code was found changed since they were given. A start has no time to look."""
    had = in_context.of(context.db, reader)
    changes = CHANGES.where(context.db, "noted_at > ?", min(had.values())) if had else []
    rows = memories.current(context.db, context.agent, "id", {each.memory_id for each in changes})
    given = told(context, [row for row in rows if row.capsule_id in had])
    chosen = [each for each in given if any(change.noted_at > had[each.row.capsule_id] for change in each.changes)]
    return Reminder(
        as_text(_OUTDATED, chosen[:MOST_AT_ONCE], is_brief=True),
        [each.row.capsule_id for each in chosen[:MOST_AT_ONCE]],
    )


def like_older_ones(context: Context, reader: Reader) -> Reminder:
    """Of what the session has written, so that its writer can judge whether that replaces them."""
    db, agent = context.db, context.agent
    new = in_context.of(db, reader, in_context.WRITTEN).keys() - in_context.of(db, reader, in_context.COMPARED).keys()
    lines, ids = [], []
    for row in memories.current(db, agent, "capsule_id", new):
        kin = memories.current(db, agent, "family", [row.family]) if row.family != row.capsule_id else []
        if older := told(context, [each for each in kin if each.id < row.id])[-1:]:
            lines.append(_LIKE.format(clip(row.essence, 40), older[0].row.capsule_id[:8]))
            lines.append(older[0]._replace(latest=None).line(LONGEST_LINE, is_brief=True))
            ids += [row.capsule_id]
    return Reminder("".join(f"{line}\n" for line in lines[:4]), ids[:2])


def _told(cued: Cued) -> list[Told]:
    return [each for store, ids in cued for each in told(store, _rows(store, ids))]


def _rows(context: Context, ids: list[int]) -> list[MemoryRow]:
    return sorted(memories.current(context.db, context.agent, "id", ids), key=lambda row: ids.index(row.id))
