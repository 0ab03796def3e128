"""Fits the weights of recall's signals, and prints them with figures from cross-validation.

    python benchmarks/fit_weights.py WORK_FOLDER locomo10.json longmemeval_s.json

The model is a softmax over each question's candidates, trained to put its mass on the evidence lines, with a ridge
penalty. Each data set counts by the square root of its number of questions. WORK_FOLDER keeps the ingested workspaces.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from conversations import Question, figures, histories

from capsulekit.index.by_meaning import embedder_of
from capsulekit.recall.candidates import gather
from capsulekit.recall.meaning import EmbeddedQuery
from capsulekit.recall.question import question_of
from capsulekit.recall.signals import signals_of
from capsulekit.store import messages
from capsulekit.store.passages import Filter

FOLDS = 5
RIDGE = 0.004
# These data sets cannot teach the first three. They would overstate the last two, since in them an assistant's line is
# almost never the evidence, while a coding agent's often is.
SET_BY_HAND = {"use": 0.1, "importance": 0.5, "recency": 0.3, "by the agent": -2.0, "by the agent, as asked": 2.5}


class Example(NamedTuple):
    data_set: str
    fold: int
    question: Question
    refs: list[str]
    signals: dict[str, np.ndarray]

    def scores(self, weights: dict[str, float]) -> np.ndarray:
        return sum(weight * self.signals[name].astype(float) for name, weight in weights.items())


def examples_of(path: Path, work: Path) -> list[Example]:
    name, examples = path.name.partition(".")[0], []
    for number, history in enumerate(histories(path)):
        context = history.ingested(work / f"{name}{number}").context
        model = embedder_of(context, insist=True)
        for question in history.questions:
            asked = question_of(context.db, question.text, question.asked_at.timestamp())
            meaning = EmbeddedQuery(context, model, asked)
            candidates = gather(context, asked, Filter(context.agent), meaning.nearest, 10, archived=False)
            signals = {name: np.array(each) for name, each in signals_of(asked, candidates, meaning).values.items()}
            ids = [candidate.first.message_id for candidate in candidates]
            refs = {row.id: row.ref for row in messages.with_ids(context.db, ids)}
            examples.append(Example(name, number % FOLDS, question, [refs[each] for each in ids], signals))
    return examples


def fitted(examples: list[Example]) -> dict[str, float]:
    """By Newton's method, on signals scaled to the same spread."""
    names = [name for name in examples[0].signals if name not in SET_BY_HAND]
    sizes = {example.data_set: sum(other.data_set == example.data_set for other in examples) for example in examples}
    usable = [example for example in examples if example.question.evidence.intersection(example.refs)]
    tables = [np.stack([example.signals[name] for name in names], axis=1).astype(float) for example in usable]
    spread = np.sqrt(np.mean([table.var(axis=0) for table in tables], axis=0)) + 0.02
    shares = np.array([sizes[example.data_set] ** -0.5 for example in usable])
    weights = np.zeros(len(names))
    for step in range(20):
        slope, curve = RIDGE * weights, RIDGE * np.eye(len(names))
        for example, table, share in zip(usable, tables, shares / shares.sum(), strict=True):
            scaled, wanted = table / spread, np.array([ref in example.question.evidence for ref in example.refs])
            scores = scaled @ weights + example.scores(SET_BY_HAND)
            chances = np.exp(scores - scores.max())
            chances /= chances.sum()
            centred = scaled - chances @ scaled
            slope -= share * centred[wanted].mean(axis=0)
            curve += share * (centred.T * chances) @ centred
        weights -= min(1, 0.15 * (step + 1)) * np.linalg.solve(curve, slope)
    return dict(zip(names, (weights / spread).round(2).tolist(), strict=True)) | SET_BY_HAND


def cross_validated(examples: list[Example]) -> dict[str, dict[str, float]]:
    weights = [fitted([example for example in examples if example.fold != fold]) for fold in range(FOLDS)]
    return {
        name: figures(
            (each.question, [each.refs[n] for n in np.argsort(-each.scores(weights[each.fold]))[:50]])
            for each in examples
            if each.data_set == name
        )
        for name in dict.fromkeys(example.data_set for example in examples)
    }


def main() -> None:
    work, *paths = map(Path, sys.argv[1:])
    examples = [example for path in paths for example in examples_of(path, work)]
    print("WEIGHTS =", fitted(examples))
    print("On histories left out of the fit:", cross_validated(examples))


if __name__ == "__main__":
    main()
