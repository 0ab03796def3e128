"""Fits the weights of recall's signals, and prints them with figures from cross-validation.

    python benchmarks/fit_weights.py WORK_FOLDER SESSIONS locomo10.json longmemeval_s.json

The model is a softmax over each question's candidates, trained to put its mass on the evidence lines, with a ridge
penalty. Each data set counts by the square root of its number of questions. WORK_FOLDER keeps the ingested workspaces.
A fold holds whole conversations or sessions.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import coding_sessions
import numpy as np
from conversations import Question, figures, histories

from capsulekit.config.context import Context
from capsulekit.index.by_meaning import embedder_of
from capsulekit.recall.candidates import gather
from capsulekit.recall.meaning import EmbeddedQuery
from capsulekit.recall.question import question_of
from capsulekit.recall.signals import EXACT, FITTED, SET_BY_HAND, signals_of
from capsulekit.store import messages
from capsulekit.store.passages import Filter

FOLDS = 5
RIDGE = 0.004
CODING = ("lasting", "history")  # any one evidence line answers these; a chat's question needs all of its lines


class Example(NamedTuple):
    data_set: str
    fold: int
    question: Question
    refs: list[str]
    signals: dict[str, np.ndarray]

    def table(self, names: list[str]) -> np.ndarray:
        return np.stack([self.signals[name] for name in names], axis=1)

    def scores(self, weights: dict[str, float]) -> np.ndarray:
        return self.table(list(weights)) @ list(weights.values())


def example(context: Context, data_set: str, fold: int, question: Question) -> Example:
    asked = question_of(context.db, question.text, question.asked_at.timestamp())
    meaning = EmbeddedQuery(context, embedder_of(context, insist=False), asked)
    candidates = gather(context, asked, Filter(context.agent), meaning, 10, archived=False)
    signals, _ = signals_of(asked, candidates, meaning)
    ids = [candidate.first.message_id for candidate in candidates]
    refs = {row.id: row.ref for row in messages.with_ids(context.db, ids)}
    return Example(data_set, fold % FOLDS, question, [refs[each] for each in ids], signals)


def from_chats(path: Path, work: Path) -> Iterator[Example]:
    name = path.name.partition(".")[0]
    for number, history in enumerate(histories(path)):
        with history.ingested(work / f"{name}{number}") as workspace:
            yield from (example(workspace.context, name, number, question) for question in history.questions)


def from_coding_sessions(folder: Path, work: Path) -> Iterator[Example]:
    context, numbers = coding_sessions.ingested(folder, work / "coding").context, {}
    for asked in coding_sessions.questions(folder):
        fold = numbers.setdefault(asked.transcript, len(numbers))
        found = example(context, asked.kind, fold, Question(asked.text, datetime.now(UTC), frozenset()))
        yield found._replace(
            question=found.question._replace(evidence=frozenset(filter(asked.is_answered_by, found.refs)))
        )


def fitted(examples: list[Example], names: list[str]) -> dict[str, float]:
    """By Newton's method, on signals scaled to the same spread."""
    sizes = Counter(each.data_set for each in examples)
    usable = [each for each in examples if each.question.evidence.intersection(each.refs)]
    tables = [each.table(names) for each in usable]
    spread = np.sqrt(np.mean([table.var(axis=0) for table in tables], axis=0)) + 0.02
    shares = np.array([sizes[each.data_set] ** -0.5 for each in usable])
    wanted = [np.array([ref in each.question.evidence for ref in each.refs]) for each in usable]
    rows = list(
        zip(
            [table / spread for table in tables],
            wanted,
            [each.scores(SET_BY_HAND) for each in usable],
            [each.data_set in CODING for each in usable],
            shares / shares.sum(),
            strict=True,
        )
    )
    weights = np.zeros(len(names))
    for step in range(16):
        slope, curve = RIDGE * weights, RIDGE * np.eye(len(names))
        for scaled, is_wanted, given, one_will_do, share in rows:
            scores = scaled @ weights + given
            chances = np.exp(scores - scores.max())
            chances /= chances.sum()
            centred = scaled - chances @ scaled
            likeliest = chances[is_wanted] if one_will_do else None
            slope -= share * np.average(centred[is_wanted], axis=0, weights=likeliest)
            curve += share * (centred.T * chances) @ centred
        weights -= min(1, 0.2 * (step + 1)) * np.linalg.solve(curve, slope)
    return dict(zip(names, (weights / spread).round(2).tolist(), strict=True))


def left_out(examples: list[Example], names: list[str], part: Callable[[Example], object]) -> dict[str, object]:
    """The figures when each part is ranked by weights that were fitted on the other parts."""
    parts = set(map(part, examples))
    weights = {one: fitted([each for each in examples if part(each) != one], names) for one in parts}
    results: dict[str, list[tuple[Question, list[str]]]] = {}
    for each in examples:
        scores = each.scores(weights[part(each)] | SET_BY_HAND | EXACT)
        results.setdefault(each.data_set, []).append((each.question, [each.refs[n] for n in np.argsort(-scores)[:50]]))
    coding = {name: results.pop(name) for name in CODING}
    answered = {
        name: [bool(question.evidence & set(best[:5])) for question, best in pairs] for name, pairs in coding.items()
    }
    in_chats = {name: figures(pairs) for name, pairs in results.items()}
    return in_chats | {name: {"hit@5": round(float(np.mean(each)), 3)} for name, each in answered.items()}


def main() -> None:
    work, sessions, *chats = map(Path, sys.argv[1:])
    examples = [*from_coding_sessions(sessions, work), *(each for path in chats for each in from_chats(path, work))]
    names = list(FITTED)
    print("FITTED =", fitted(examples, names))
    print("By folds:", left_out(examples, names, lambda each: each.fold))
    print(
        "By data sets:", left_out(examples, names, lambda each: "coding" if each.data_set in CODING else each.data_set)
    )


if __name__ == "__main__":
    main()
