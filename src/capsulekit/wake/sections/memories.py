"""The few memories that bear on the current priority. Found by words, since wake loads no model."""

from msgspec import Struct

from capsulekit.config.schema import Section
from capsulekit.recall.question import question_of
from capsulekit.recall.search import search
from capsulekit.sources import Scope
from capsulekit.store import agents, memories, notes, passages
from capsulekit.store.context import Context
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
        return Scope(["memories"], f"those that share words with {self.query or 'the priority'}", limit=3)

    def block(self, context: Context, section: Section, *, full: bool) -> Block:
        db, tier = context.db, tier_of(section.role)
        priority = notes.newest_open(db, context.agent, "priority", db.now(), 1)[0]
        query = self.query or " ".join(f"{note.text} {note.why or ''}" for note in priority)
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
            role=section.role,
            tier=tier,
            items=[Item(bullet(line), tier) for line in lines],
            summary="" if listed else "No memory bears on it." if query else "There is no priority to search by.",
            unlisted=len(found) - len(listed),
            scope=self.scope,
        )


def _bearing_on(context: Context, topic: str) -> list[MemoryRow]:
    question = question_of(context.db, topic[:2000], context.db.now())
    hits = search(context, question, passages.Filter(context.agent, memories_only=True), _MOST, is_topic=True)
    return [hit.memories[0] for hit in hits if not hit.is_superseded]


def _line(memory: MemoryRow) -> str:
    return f"{clip(memory.essence, 250)} [{iso(memory.dated)[:10]}, memory {memory.capsule_id[:8]}]"
