"""What a wake recalls unasked, and the lines that teach the agent to write memories. It loads no model."""

import re
from collections.abc import Collection, Iterable, Sequence
from datetime import timedelta
from itertools import accumulate

from msgspec import Struct

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.errors import StoreError
from capsulekit.memory.giving import LONGEST_LINE, Told, in_families, told
from capsulekit.memory.standing import is_pinned, likeliest_first, within
from capsulekit.sessions import threads
from capsulekit.sessions.instances import Instance, Start
from capsulekit.sessions.summary import stored_summary
from capsulekit.sources import Scope
from capsulekit.store import agents, memories, messages, notes, passages
from capsulekit.store.memories import PERSON, MemoryRow
from capsulekit.store.messages import MessageRow
from capsulekit.store.settings import record_as_a_reader
from capsulekit.system import faults
from capsulekit.system.clock import DAY, day, midnight_before
from capsulekit.text.lines import bullet, clip, flatten, one_line, size
from capsulekit.text.prose import sentences
from capsulekit.text.quotes import with_marks
from capsulekit.text.remember_line import without_remember_lines
from capsulekit.wake.blocks import UNLIMITED, Block, Item, Tier, listing, tier_of
from capsulekit.wake.preparing import are_remember_lines_asked_for

_MOST_WEIGHED = 200
_PINS_FIRST = 4000  # bytes; the agent's further pins leave the handoff its room
_MOST_STATEMENTS = 5000
_MARKUP = r"(?: \(When: `[^`]*`\))? <!-- memory \S+ -->|\\(?=[@!#>`~])|\*\*"  # what `share` adds, and bold type
_TEACHING = (
    "If a turn teaches what later sessions need and the files do not tell, end your reply with a line "
    "`Remember (KIND): TEXT`, a sentence that stands alone. Most turns do not; progress never does.",
    "KIND: `rule` (the user's standing wish, near their words), `decision` (with its reason) or `lesson` (a trap, "
    "as when a command failed, and what works).",
    "Name the command or path where it applies, if any: `(rule, when git push)`. To correct: `(KIND, replaces ID)`.",
)
_TEACHING_FOR_A_PERSON = (
    "For each thing that they tell you and that a later conversation needs, end your reply with a line "
    "`Remember (KIND): ONE SENTENCE`. Name people, and say who they are to them. Such lines are hidden from them, "
    "so start no other line with that word.",
    "KIND is `fact`, `preference`, `event`, `commitment`, `safety concern`, or `rule` for how they want you to be.",
    "Give a key to what can change, as in `(fact, key home)`. A new value under a key replaces the old one. "
    "To correct a memory that has no key: `(KIND, replaces ID)`.",
    "To bring a matter up on its day: `(event, on YYYY-MM-DD)`.",
)
_EARLIER = "An `earlier` one still holds, unless the later one contradicts it."
_MOST_FOUND = 30
_LONGEST_FOUND = 300  # bytes
_OLD, _WORTH_RESURFACING = 30 * DAY, 0.6
_DUE_FOR = 7 * DAY  # at most, for someone who was away on the day
_LAST_MESSAGES, _LONGEST_MESSAGE = 4, 300


def memory_blocks(context: Context, given: Collection[str | None], *, full: bool) -> list[Block]:
    """The pins, what is due, and the standing ones. A person's pins alone may take more than `[budget] memories`."""
    due = [each for each in _due(context) if each.row.capsule_id not in given]
    given = {*given, *(each.row.capsule_id for each in due)}
    ranked, unread = standing(context, UNLIMITED if full else _MOST_WEIGHED)
    ranked = [each for each in ranked if each.row.capsule_id not in given]
    chosen = ranked if full else within(context.config.budget.memories, ranked)
    pins = in_families([each for each in chosen if is_pinned(each)])
    speakers = {each.row.capsule_id for each in pins}
    pinned = in_families([each for each in chosen if (each.latest or each).row.capsule_id in speakers])
    others = in_families([each for each in chosen if (each.latest or each).row.capsule_id not in speakers])
    printed = {each.row.capsule_id for each in (*pinned, *others)}
    left = [each for each in ranked if each.row.capsule_id not in printed]
    pins_left = sum(each.row.pinned for each in left)
    blocks = (
        _block("Pinned memories", Tier.PINNED, pinned, pins_left, ("memories", "--pinned"), full=full),
        _block("Due now", Tier.PINNED, due, 0, ("memories",), full=full),
        _block("Standing memories", Tier.REST, others, len(left) - pins_left + unread, ("memories",), full=full),
    )
    return [block for block in blocks if block.total]


def _due(context: Context) -> list[Told]:
    """A matter is due from its day until the end of the first day on which anything is said."""
    db, today = context.db, midnight_before(context.db.now())
    rows = memories.with_a_day(db, context.agent, db.now() - _DUE_FOR, (today + timedelta(1)).timestamp() - 1)
    last = messages.last_said(db, context.agent, 1, before=today.timestamp()) if rows else []
    return told(context, [row for row in rows if not last or last[0].dated < (row.shows_from or 0)])


def ending_blocks(context: Context, instance: Instance) -> list[Block]:
    """The last words of the conversation before this one; or of this one, once its history is gone."""
    own = "" if instance.start in (Start.CLEARED, Start.COMPACTED) else instance.session or ""
    said = messages.last_said(context.db, context.agent, _LAST_MESSAGES, not_in=own)
    rows = messages.without_replaced(context.db, [row for row in said[::-1] if row.transcript == said[0].transcript])
    items = [Item(line, Tier.HANDOFF, -place) for place, line in enumerate(map(_quoted, rows)) if line]
    title = f"How the last conversation ended, on {day(said[0].dated)}" if said else ""
    return [Block(title, "handoff", Tier.HANDOFF, items)] if items else []


def _quoted(row: MessageRow) -> str:
    is_theirs, text = row.role == "user", row.to_volunteer().text
    words = flatten(with_marks(text if is_theirs else without_remember_lines(text), by_user=is_theirs))
    return words and bullet(f"{'They' if is_theirs else 'You'}: {clip(words, _LONGEST_MESSAGE)}")


def stated_in(context: Context, texts: Iterable[str]) -> list[str]:
    """The ids of the memories that are a whole paragraph, list item or sentence of these."""
    plain = re.sub(_MARKUP, "", "\n\n".join(texts))
    items = [flatten(each) for each in re.split(r"(?m)^\s*?(?:[-*+] |\d+\. |#+ .*|$)", plain)]
    found = [*filter(None, items), *(each for item in items for each in sentences(item)[:50])]
    stores = context.and_everywhere() if found else ()
    return [each for store in stores for each in memories.stating(store.db, store.agent, found[:_MOST_STATEMENTS])]


def outdated_blocks(context: Context, texts: Iterable[str]) -> list[Block]:
    """The client goes on loading a shared line after its memory was replaced."""
    if not (shared := "".join(text for text in texts if "<!-- memory " in text)):
        return []
    from capsulekit.memory.sharing import outdated_lines

    return listing("No longer true", "capsule", Tier.PINNED, outdated_lines(context, shared))


def standing(context: Context, most: int = _MOST_WEIGHED) -> tuple[list[Told], int]:
    """The pins and the latest written memories, the likeliest first, and the number of older ones."""
    found, unread = _candidates(context, most)
    try:
        if (everywhere := context.everywhere()) and (shared := _candidates(everywhere, most))[0]:
            record_as_a_reader(everywhere.db, str(context.paths.home))
            found += shared[0]
    except StoreError as error:  # this project's own store is sound
        faults.log(context.paths.state, f"the memories for all projects were left out: {error}")
    return likeliest_first(found), unread


def _candidates(context: Context, most: int) -> tuple[list[Told], int]:
    written, total = memories.latest_written(context.db, context.agent, most)
    return told(context, [*memories.pinned(context.db, context.agent), *written]), total - len(written)


def _block(title: str, tier: Tier, chosen: Sequence[Told], left: int, rest: Sequence[str], *, full: bool) -> Block:
    lines = [each.line() if full else each.line(LONGEST_LINE, is_brief=True) for each in chosen]
    items = [
        Item(
            line, tier if each.row.pinned_by == PERSON or end <= _PINS_FIRST else Tier.REST, memory=each.row.capsule_id
        )
        for each, line, end in zip(chosen, lines, accumulate(map(size, lines)), strict=True)
    ]
    scope = Scope(["memories"], "the pinned ones" if tier == Tier.PINNED else "the written ones likeliest to be needed")
    legend = _EARLIER if any(each.latest for each in chosen) else ""
    return Block(title, "capsule", tier, items, legend, role="people", unlisted=left, scope=scope, rest=rest)


def teaching_blocks(context: Context, instance: Instance) -> list[Block]:
    is_taught = are_remember_lines_asked_for(context, in_a_session=bool(instance.start and instance.session))
    lines: Sequence[str] = _TEACHING
    if is_taught and instance.is_with_a_person(context.paths):
        keys = clip(", ".join(memories.keys_in_use(context.db, context.agent)), 1000)
        lines = (*_TEACHING_FOR_A_PERSON, keys and f"Keys in use: {keys}")
    return [Block("Remembering", "capsule", Tier.REST, remarks=lines)] if is_taught else []


class MemoriesSource(Struct):
    query: str = ""  # in place of the priority
    resurface: bool = False

    @property
    def scope(self) -> Scope:
        return Scope(["memories"], f"those that share words with {self.query or 'the priority or the goal'}", limit=3)

    def block(self, context: Context, section: Section, instance: Instance, *, full: bool) -> Block:
        role = "state" if section.role == "rules" else section.role  # a memory is never given as a rule
        db, tier = context.db, tier_of(role)
        priority = notes.newest_open(db, context.agent, "priority", db.now(), 1)[0]
        query = self.query or " ".join(f"{note.text} {note.why or ''}" for note in priority) or _goal(context, instance)
        found = told(context, _bearing_on(context, query)) if query.strip() else []
        listed = found if full else found[: section.limit or self.scope.limit]
        items = [Item(each.line(_LONGEST_FOUND), tier, memory=each.row.capsule_id) for each in in_families(listed)]
        if self.resurface:
            loop = agents.find(db, context.agent).loop
            old = memories.older_one(db, context.agent, db.now() - _OLD, _WORTH_RESURFACING, loop)
            if old and old not in (each.row for each in listed):
                again = told(context, [old._replace(essence=f"From further back: {old.essence}")])
                items += [Item(each.line(_LONGEST_FOUND), tier, memory=old.capsule_id) for each in again]
        nothing = "No memory bears on it." if query else "There is no priority or goal to search by."
        block = Block(one_line(section.title, 200), "capsule", tier, items, "" if listed else nothing, role=role)
        block.unlisted, block.scope = len(found) - len(listed), self.scope
        return block


def _goal(context: Context, instance: Instance) -> str:
    given = threads.given_to(context, instance)
    return stored_summary(context, given.session).topic if given else ""


def _bearing_on(context: Context, topic: str) -> list[MemoryRow]:
    db, only = context.db, passages.Filter(context.agent, memories_only=True, current_only=True)
    found = passages.most_like(db, topic[:2000], only, _MOST_FOUND)
    places = {row.memory_id or 0: place for place, row in enumerate(found)}
    rows = (row for row in memories.with_ids(db, places) if not row.pinned)
    return sorted(rows, key=lambda row: places[row.id])
