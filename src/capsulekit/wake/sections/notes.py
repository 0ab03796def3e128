"""Notes as blocks. The boot capsule has the priority, rules and what other agents observed; the handoff the rest."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from msgspec import Struct

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.errors import choose
from capsulekit.sessions.instances import Instance
from capsulekit.sources import Scope
from capsulekit.store import notes, sessions
from capsulekit.store.notes import OF_A_THREAD, NoteRow
from capsulekit.store.sessions import SessionRow
from capsulekit.system.clock import DAY, ago, day
from capsulekit.text.lines import bullet, clip, one_line
from capsulekit.wake.blocks import UNLIMITED, Block, Item, Tier

# Where each kind goes when no section asks for it: no note may depend on the configuration to arrive.
DEFAULT_SECTIONS = {
    "priority": Section(title="Priority", source="notes"),
    "observation": Section(title="From other agents", source="notes"),
    "rule": Section(title="Noted rules", role="rules", source="notes"),
}
TITLES = {
    "doing": "Doing",
    "next": "Next",
    "blocked": "Blocked",
    "decision": "Decisions",
    "done": "Done",
    "observation": "Observed",
}
_STAY_UNTIL_CLOSED = ("next", "blocked")
_MOST_OF_A_KIND, _MOST_OF_OTHERS = 100, 6
_MAY_BE_ROUTINE, _MOST_COLLAPSED = ("done", "observation"), 3000
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789")
_ROUTINE_FROM = 3  # notes; two that differ in a number may be two facts
_NOTES_FIRST = -1e9
_MOST_OBSERVED = 500  # a large fleet has more than a wake should read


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
            rules, total = notes.newest_open(context.db, context.agent, "rule", now, UNLIMITED)
            for age, note in enumerate(reversed(rules)):
                line = f"{'Rule: ' if labelled else ''}{note.line} [note {note.id}]"
                items.append(Item(bullet(line), Tier.RULES, -age, note.capsule_id))
            unlisted += total - len(rules)
        if "observation" in self.kinds:
            most = UNLIMITED if full else _MOST_OBSERVED
            observed = notes.observed_by_others(context.db, context.agent, now, most)
            seen, exact = _in_turns(observed, full=full), len(observed) < most
            listed = seen if full else seen[: section.limit or self.scope.limit]
            items += [Item(_observed(note, times, now, full=full), Tier.REST) for note, times in listed]
            unlisted += len(seen) - len(listed)
        title, tier = one_line(section.title, 200), min((item.tier for item in items), default=Tier.REST)
        block = Block(title, "capsule", tier, items, "" if items else "None noted.", unlisted=unlisted, exact=exact)
        block.role, block.scope = section.role, self.scope
        return block


def _in_turns(newest_first: list[NoteRow], *, full: bool) -> list[tuple[NoteRow, str]]:
    """Each agent's latest line comes before any agent's second."""
    if full:
        return [(note, "") for note in newest_first]
    turns: defaultdict[str, count[int]] = defaultdict(count)
    lines = [(next(turns[note.agent]), note, times) for note, times, _ in _collapsed(newest_first)]
    return [(note, times) for _, note, times in sorted(lines, key=lambda line: line[0])]


def _observed(note: NoteRow, times: str, now: float, *, full: bool) -> str:
    text = note.line if full else clip(note.line, 300)
    return f"- {note.agent}, {ago(note.written_at, now)}{times}: {text}"


def note_blocks(
    context: Context, given: SessionRow | None, session: str | None, *, full: bool
) -> tuple[list[Block], list[Block], float]:
    """The thread's own, those of other threads, and when the latest of its own was written."""
    db, now, written_at = context.db, context.db.now(), 0.0
    blocks: list[Block] = []
    foreign: list[Item] = []
    for kind, title in TITLES.items():
        rows, total = notes.newest_open(db, context.agent, kind, now, UNLIMITED if full else _MOST_OF_A_KIND)
        times: dict[int, str] = {}
        if kind in _MAY_BE_ROUTINE and not full:
            rows, total, times = _without_routine(context, kind, rows, total)
        steps = rows if kind in OF_A_THREAD else []
        writers = sessions.of_other_threads(db, context.agent, steps, given and given.thread, session)
        foreign += [_foreign_item(note, writers[note.id], now) for note in rows if note.id in writers]
        own = [note for note in rows if note.id not in writers][: 1 if kind == "doing" else None]
        # Ranked by age within a kind, so that every kind shows its newest note before any shows its second.
        items = [
            Item(_line(note, now, times.get(note.id, "")), Tier.HANDOFF, _NOTES_FIRST + age, note.capsule_id)
            for age, note in enumerate(own)
        ]
        if own or total > len(rows):
            written_at = max([written_at, *(note.written_at for note in own)])
            items = items[::-1] if kind in _STAY_UNTIL_CLOSED else items
            blocks.append(Block(title, "handoff", Tier.HANDOFF, items, unlisted=total - len(rows)))
    latest = sorted(foreign, key=lambda item: item.rank)[: None if full else _MOST_OF_OTHERS]
    others = Block("Notes of other threads", "handoff", Tier.HANDOFF, latest, rest=("note", "list"))
    others.unlisted = len(foreign) - len(latest)
    return blocks, [others] if foreign else [], written_at


def mood_blocks(context: Context) -> list[Block]:
    now = context.db.now()
    moods = notes.newest_open(context.db, context.agent, "mood", now, 1)[0]
    return [Block("Mood", "mood", Tier.REST, [Item(_line(note, now), Tier.REST)]) for note in moods]


def _without_routine(
    context: Context, kind: str, rows: list[NoteRow], total: int
) -> tuple[list[NoteRow], int, dict[int, str]]:
    """A note for each line, how many lines there would be, and the words that count each line's notes."""
    lines = _collapsed(rows)
    if len(lines) < len(rows) < total:
        lines = _collapsed(notes.newest_open(context.db, context.agent, kind, context.db.now(), _MOST_COLLAPSED)[0])
    lines = lines[:_MOST_OF_A_KIND]
    total -= sum(size - 1 for _, _, size in lines)
    return [note for note, _, _ in lines], total, {note.id: times for note, times, _ in lines}


def _collapsed(newest_first: Sequence[NoteRow]) -> list[tuple[NoteRow, str, int]]:
    """Notes that are the same but for their numbers: the newest of each set, words for its size, and that size."""
    sets: dict[tuple[str, str], list[NoteRow]] = {}
    for note in newest_first:
        sets.setdefault((note.agent, f"{note.text} {note.why}".lower().translate(_WITHOUT_DIGITS)), []).append(note)
    lines = []
    for same in sets.values():
        is_alike = all(note.text.lower() == same[0].text.lower() for note in same)
        if len(same) >= (2 if is_alike else _ROUTINE_FROM):
            lines.append((same[0], f", {len(same)} times{'' if is_alike else ' with other numbers'}", len(same)))
        else:
            lines += [(note, "", 1) for note in same]
    return sorted(lines, key=lambda line: -line[0].id)


def _foreign_item(note: NoteRow, writer: SessionRow, now: float) -> Item:
    place = f", on branch {writer.branch}" if writer.branch else ""
    line = bullet(f"{note.kind}{place}: {note.line} [note {note.id}, {ago(note.written_at, now)}]")
    return Item(line, Tier.HANDOFF, 1 + (now - note.written_at) / DAY)


def _line(note: NoteRow, now: float, times: str = "") -> str:
    handle = f"note {note.id}, " if note.kind in _STAY_UNTIL_CLOSED else ""
    due = f", for {day(note.shows_from)}" if note.shows_from else ""
    return bullet(f"{note.line} [{handle}{ago(note.written_at, now)}{due}{times}]")
