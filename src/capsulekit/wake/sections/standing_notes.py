"""The notes that belong in the boot capsule: the priority, rules, and what other agents observed."""

from msgspec import Struct

from capsulekit.config.schema import Section
from capsulekit.errors import choose
from capsulekit.handoff.askers import Asker
from capsulekit.handoff.notes import with_reason
from capsulekit.sources import Scope
from capsulekit.store import notes
from capsulekit.store.context import Context
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet, clip, one_line
from capsulekit.wake.blocks import Block, Item, Tier

# Where each kind goes when no section asks for it: no note may depend on the configuration to arrive.
DEFAULT_SECTIONS = {
    "priority": Section(title="Priority", source="notes"),
    "observation": Section(title="From other agents", source="notes"),
    "rule": Section(title="Noted rules", role="rules", source="notes"),
}
_MOST_RULES = 10_000
_MOST_OBSERVATIONS = 500  # a large fleet has more than a wake should read


class NotesSource(Struct):
    """Its items keep the tiers of their kinds."""

    kinds: tuple[str, ...] = ("priority", "rule", "observation")

    def __post_init__(self) -> None:
        self.kinds = tuple(choose("kind", kind, DEFAULT_SECTIONS) for kind in self.kinds)

    @property
    def scope(self) -> Scope:
        return Scope([f"notes:{kind}" for kind in self.kinds], "open notes", limit=5)

    def block(self, context: Context, section: Section, asker: Asker, *, full: bool) -> Block:
        now, items, unlisted, exact = context.db.now(), [], 0, True
        labelled = len(self.kinds) > 1
        if "priority" in self.kinds:
            for note in notes.newest_open(context.db, context.agent, "priority", now, 1)[0]:
                line = f"{'Priority: ' if labelled else ''}{with_reason(note)} [set {ago(note.written_at, now)}]"
                items.append(Item(bullet(line), Tier.PRIORITY))
        if "rule" in self.kinds:
            rules, total = notes.newest_open(context.db, context.agent, "rule", now, _MOST_RULES)
            lines = (f"{'Rule: ' if labelled else ''}{with_reason(note)} [note {note.id}]" for note in reversed(rules))
            items += [Item(bullet(line), Tier.RULES, -age) for age, line in enumerate(lines)]
            unlisted += total - len(rules)
        if "observation" in self.kinds:
            most = _MOST_RULES if full else _MOST_OBSERVATIONS
            observed = notes.observed_by_others(context.db, context.agent, now, most)
            seen, exact = _collapsed(observed), len(observed) < most
            listed = seen if full else seen[: section.limit or self.scope.limit]
            items += [Item(_observed(note, times, now, full=full), Tier.REST) for note, times in listed]
            unlisted += len(seen) - len(listed)
        return Block(
            title=one_line(section.title, 200),
            part="capsule",
            role=section.role,
            tier=min((item.tier for item in items), default=Tier.REST),
            items=items,
            summary="" if items else "None noted.",
            unlisted=unlisted,
            exact=exact,
            scope=self.scope,
        )


def _collapsed(newest_first: list[notes.NoteRow]) -> list[tuple[notes.NoteRow, int]]:
    """The newest of each set of notes that say the same, with the size of the set."""
    sets: dict[tuple[str, str], list[notes.NoteRow]] = {}
    for note in newest_first:
        sets.setdefault((note.agent, note.text.lower()), []).append(note)
    return [(same[0], len(same)) for same in sets.values()]


def _observed(note: notes.NoteRow, times: int, now: float, *, full: bool) -> str:
    text = with_reason(note) if full else clip(with_reason(note), 300)
    return f"- {note.agent}, {ago(note.written_at, now)}{f', {times} times' if times > 1 else ''}: {text}"
