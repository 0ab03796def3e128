"""The default distiller. It keeps the paragraphs that score well, but none that is repeated or later overruled."""

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

from capsulekit.memory.distilling import overruling
from capsulekit.memory.distilling.judging import Judge, Judged, likeness
from capsulekit.memory.distilling.paragraphs import OF_THE_AGENT, Paragraph, Voice, paragraphs_of
from capsulekit.memory.distilling.statements import Statement, circumstances
from capsulekit.store.memories import MemoryRow
from capsulekit.store.messages import MessageRow
from capsulekit.text import embedder

_MOST_FROM_A_MESSAGE = {"assistant": 3, "user": 4, "log": 12}
_CHATTY_SHARE = 0.345  # of the lines of a conversation between people, at most, give a memory
_CHATTY_FROM = 9  # lines
_SAID_AGAIN = 0.7
_READINGS = "technical record"


class Extracted(NamedTuple):
    statements: list[Statement]
    overruled: list[MemoryRow]  # of the earlier ones


def extract(
    judge: Judge, rows: Sequence[MessageRow], mid_turn: Collection[int], earlier: Sequence[tuple[MessageRow, MemoryRow]]
) -> Extracted:
    """`rows` are consecutive messages of one transcript, and `earlier` the last memories that it gave before them."""
    paragraphs = [paragraphs_of(row, is_mid_turn=row.id in mid_turn) for row in rows]
    with ThreadPoolExecutor(embedder.threads()) as pool:
        judged = list(pool.map(judge.judged, paragraphs))
    kept = [each for best in judged for each in best[: _MOST_FROM_A_MESSAGE[best[0].said.row.role] if best else 0]]
    kept = _within_the_share([each for each in kept if each.score > 0], rows)
    retractions = [each for best in judged for each in best if overruling.may_take_back(each.said)]
    stored = {memory: _as_judged(judge, row, memory) for row, memory in earlier if kept or retractions}
    standing = [*stored.values(), *kept]
    ids = [*(row.id for row, _ in earlier if row.line >= rows[0].line - 2), *(row.id for row in rows)]
    for later in retractions:
        just_before = ids[: ids.index(later.said.row.id)][-2:]
        standing = overruling.after(later._replace(vector=judge.vector(later.said.text)), standing, just_before)
    left = {each.said for each in standing}
    before = [each for each in stored.values() if each.said in left]
    new = without_repeats([each for each in standing if each.said.row in rows], before)
    return Extracted(
        list(_statements(judge, new)), [memory for memory, each in stored.items() if each.said not in left]
    )


def _within_the_share(kept: list[Judged], rows: Sequence[MessageRow]) -> list[Judged]:
    talk = sum(bool(row.speaker) for row in rows)
    best_first = sorted((each for each in kept if each.said.voice is Voice.NAMED), key=lambda each: -each.score)
    lines = list(dict.fromkeys(each.said.row.id for each in best_first))
    surplus = set(lines[int(talk * _CHATTY_SHARE) :]) if talk >= _CHATTY_FROM else set()
    return [each for each in kept if each.said.row.id not in surplus]


def _as_judged(judge: Judge, row: MessageRow, memory: MemoryRow) -> Judged:
    text = memory.essence.removeprefix(f"{row.speaker or 'User'}: ")
    return Judged(Paragraph(row, Voice.AGENT if row.role == "assistant" else Voice.USER, text), 1, judge.vector(text))


def without_repeats(kept: list[Judged], earlier: list[Judged]) -> list[Judged]:
    """An agent restates its findings in its summaries."""
    chosen: list[Judged] = []
    for each in sorted(kept, key=lambda each: -each.score):
        others = (other for other in (*earlier, *chosen) if other.said.voice in OF_THE_AGENT)
        if each.said.voice not in OF_THE_AGENT or all(likeness(each, other) < _SAID_AGAIN for other in others):
            chosen.append(each)
    return sorted(chosen, key=lambda each: (each.said.row.id, each.said.place))


def _statements(judge: Judge, kept: list[Judged]) -> Iterator[Statement]:
    """In an entry of a log, the readings go together, as do neighbours of one trajectory."""
    for row, of_row in groupby(kept, lambda each: each.said.row):
        parts: list[tuple[Paragraph, str, float]] = []
        for each in of_row:
            trajectory, importance = judge.trajectory(each)
            partners = (
                parts if trajectory == _READINGS else [part for part in parts if part[0].place == each.said.place - 1]
            )
            partner = next((part for part in partners if part[1] == trajectory), None)
            if partner and each.said.voice is Voice.LOG and len(partner[0].text) < 500:
                both = each.said._replace(text=f"{partner[0].text} {each.said.text}")
                parts[parts.index(partner)] = both, trajectory, importance
            else:
                parts.append((each.said, trajectory, importance))
        for said, trajectory, importance in parts:
            yield Statement(row, said.essence, trajectory, importance, circumstances(row, said.text))
