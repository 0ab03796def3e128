"""The memories that a wake gives, and the lines that teach the agent to write them. It loads no model."""

import msgspec
from msgspec import Struct

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.errors import StoreError
from capsulekit.memory.records import cited
from capsulekit.sessions import threads
from capsulekit.sessions.instances import Instance
from capsulekit.sessions.summary import Summary
from capsulekit.sources import Scope
from capsulekit.store import agents, digests, memories, notes, passages
from capsulekit.store.memories import MemoryRow
from capsulekit.store.settings import GIVEN_TO
from capsulekit.system import faults
from capsulekit.system.clock import DAY
from capsulekit.text.lines import one_line, size
from capsulekit.text.terms import terms_in
from capsulekit.wake.blocks import Block, Item, Tier, tier_of

PINNED_BYTES = 1500
_LONGEST = 500  # bytes
_TEACHING = (
    "When a turn teaches something that a later session needs and cannot read from the files, end your reply with a "
    "line `Remember (rule|decision|lesson): TEXT`, one sentence that stands alone. Most turns have none.",
    "A rule is a standing wish or correction from the user, kept close to their words; a decision has its reason; a "
    "lesson is a cause or trap that you found. Never progress, or what you did.",
    "Keep the marker in English. To correct a memory, write `Remember (KIND, replaces ID): TEXT`.",
)


def pinned_blocks(context: Context, *, full: bool) -> list[Block]:
    rows = memories.pinned(context.db, context.agent)
    try:
        if (everywhere := context.everywhere()) and (shared := memories.pinned(everywhere.db, everywhere.agent)):
            _record_as_a_reader(context, everywhere)
            rows += shared
    except StoreError as error:  # this project's own store is sound
        faults.log(context.paths.state, f"the memories for all projects were left out: {error}")
    rows = [row for row in rows if row.may_be_volunteered(context.db.now())]
    room, items = PINNED_BYTES, []
    for row in rows:
        line = cited(row) if full else cited(row, _LONGEST)
        if full or size(line) < room:
            room -= size(line) + 1
            items.append(Item(line, Tier.PINNED, memory=row.capsule_id))
    block = Block(
        title="Pinned memories",
        part="capsule",
        role="people",
        tier=Tier.PINNED,
        items=items,
        unlisted=len(rows) - len(items),
        scope=Scope(["memories"], "the pinned ones"),
        rest=("memories", "--pinned"),
    )
    return [block] if rows else []


def _record_as_a_reader(context: Context, everywhere: Context) -> None:
    """So that erasing finds the copies that this wake makes."""
    if (home := str(context.paths.home)) not in GIVEN_TO.get(everywhere.db):
        with everywhere.db.writing():
            GIVEN_TO.put(everywhere.db, [*GIVEN_TO.get(everywhere.db), home])


def teaching_blocks(context: Context, instance: Instance) -> list[Block]:
    is_taught = are_remember_lines_asked_for(context, in_a_session=bool(instance.start and instance.session))
    return [Block(title="Remembering", part="capsule", tier=Tier.REST, remarks=_TEACHING)] if is_taught else []


def are_remember_lines_asked_for(context: Context, *, in_a_session: bool = True) -> bool:
    """A loop's replies may go to customers, so there the setting has to say so."""
    setting = context.config.memory.remember_lines
    return in_a_session and not context.is_in_loop() if setting is None else setting


_MOST, _MOST_TERMS = 30, 40
_LONGEST_FOUND = 300  # bytes
_OLD, _WORTH_RESURFACING = 30 * DAY, 0.6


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
        found = _bearing_on(context, query) if query.strip() else []
        listed = found if full else found[: section.limit or self.scope.limit]
        items = [Item(cited(row, _LONGEST_FOUND), tier, memory=row.capsule_id) for row in listed]
        if self.resurface:
            loop = agents.find(db, context.agent).loop
            old = memories.older_one(db, context.agent, db.now() - _OLD, _WORTH_RESURFACING, loop)
            if old and old not in listed and old.may_be_volunteered(db.now()):
                line = cited(old._replace(essence=f"From further back: {old.essence}"), _LONGEST_FOUND)
                items.append(Item(line, tier, memory=old.capsule_id))
        return Block(
            title=one_line(section.title, 200),
            part="capsule",
            role=role,
            tier=tier,
            items=items,
            summary=""
            if listed
            else "No memory bears on it."
            if query
            else "There is no priority or goal to search by.",
            unlisted=len(found) - len(listed),
            scope=self.scope,
        )


def _goal(context: Context, instance: Instance) -> str:
    given = threads.given_to(context, instance)
    stored = digests.latest(context.db, context.agent, 1, given.session) if given else []
    return "".join(msgspec.json.decode(each.summary, type=Summary).topic for each in stored)


def _bearing_on(context: Context, topic: str) -> list[MemoryRow]:
    db, only = context.db, passages.Filter(context.agent, memories_only=True, current_only=True)
    terms = dict.fromkeys(terms_in(topic[:2000])[:_MOST_TERMS], 1.0)
    best = db.best_by_words(terms, *only.sql(), _MOST) if terms else []
    places = {row.memory_id or 0: best.index(row.id) for row in passages.with_ids(db, best, only)}
    rows = (row for row in memories.with_ids(db, places) if row.may_be_volunteered(db.now()) and not row.pinned)
    return sorted(rows, key=lambda row: places[row.id])
