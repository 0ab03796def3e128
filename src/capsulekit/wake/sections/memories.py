"""The few memories that bear on the priority, or else the thread's goal. Found by words, since wake loads no model."""

import msgspec
from msgspec import Struct

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.recall.question import question_of
from capsulekit.recall.search import search
from capsulekit.sessions import threads
from capsulekit.sessions.instances import Instance
from capsulekit.sessions.summary import Summary
from capsulekit.sources import Scope
from capsulekit.store import agents, digests, memories, notes, passages
from capsulekit.store.memories import MemoryRow
from capsulekit.system.clock import DAY, iso
from capsulekit.text.lines import bullet, clip, one_line
from capsulekit.wake.blocks import Block, Item, tier_of

_MOST = 30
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
        lines = [_line(memory) for memory in listed]
        if self.resurface:
            loop = agents.find(db, context.agent).loop
            old = memories.older_one(db, context.agent, db.now() - _OLD, _WORTH_RESURFACING, loop)
            lines += [f"From further back: {_line(old)}"] if old and old not in listed else []
        return Block(
            title=one_line(section.title, 200),
            part="capsule",
            role=role,
            tier=tier,
            items=[Item(bullet(line), tier) for line in lines],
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
    question = question_of(context.db, topic[:2000], context.db.now())
    hits = search(context, question, passages.Filter(context.agent, memories_only=True), _MOST, is_topic=True)
    return [hit.memories[0] for hit in hits if hit.memories and not (hit.is_superseded or hit.memories[0].pinned)]


def _line(memory: MemoryRow) -> str:
    return f"{clip(memory.essence, 250)} [{iso(memory.dated)[:10]}, memory {memory.capsule_id[:8]}]"
