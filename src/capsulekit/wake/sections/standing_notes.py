"""The notes that belong in the boot capsule: the priority, rules, and what other agents observed."""

from collections import defaultdict
from itertools import count

from msgspec import Struct

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.errors import choose
from capsulekit.sessions.instances import Instance
from capsulekit.sources import Scope
from capsulekit.store import notes
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet, clip, one_line
from capsulekit.wake.blocks import Block, Item, Tier
from capsulekit.wake.sections.handoff import collapsed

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

    def block(self, context: Context, section: Section, instance: Instance, *, full: bool) -> Block:
        now, items, unlisted, exact = context.db.now(), [], 0, True
        labelled = len(self.kinds) > 1
        if "priority" in self.kinds:
            for note in notes.newest_open(context.db, context.agent, "priority", now, 1)[0]:
                line = f"{'Priority: ' if labelled else ''}{note.line} [set {ago(note.written_at, now)}]"
                items.append(Item(bullet(line), Tier.PRIORITY))
        if "rule" in self.kinds:
            rules, total = notes.newest_open(context.db, context.agent, "rule", now, _MOST_RULES)
            for age, note in enumerate(reversed(rules)):
                line = f"{'Rule: ' if labelled else ''}{note.line} [note {note.id}]"
                items.append(Item(bullet(line), Tier.RULES, -age, note.capsule_id))
            unlisted += total - len(rules)
        if "observation" in self.kinds:
            most = _MOST_RULES if full else _MOST_OBSERVATIONS
            observed = notes.observed_by_others(context.db, context.agent, now, most)
            seen, exact = _in_turns(observed, full=full), len(observed) < most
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


def _in_turns(newest_first: list[notes.NoteRow], *, full: bool) -> list[tuple[notes.NoteRow, str]]:
    """Each agent's latest line comes before any agent's second."""
    if full:
        return [(note, "") for note in newest_first]
    turns: defaultdict[str, count[int]] = defaultdict(count)
    lines = [(next(turns[note.agent]), note, times) for note, times, _ in collapsed(newest_first)]
    return [(note, times) for _, note, times in sorted(lines, key=lambda line: line[0])]


def _observed(note: notes.NoteRow, times: str, now: float, *, full: bool) -> str:
    text = note.line if full else clip(note.line, 300)
    return f"- {note.agent}, {ago(note.written_at, now)}{times}: {text}"
