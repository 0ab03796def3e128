"""Fits the default distiller's layers, writes their weights, and prints cross-validated figures.

    python tools/distiller/fit.py SESSIONS LOCOMO LONGMEMEVAL

SESSIONS holds NAME.jsonl.xz transcripts and their labels, lasting.json.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import labelled
import msgspec
import numpy as np
from labelled import Labelled

import capsulekit
from capsulekit.index.by_meaning import embedder_of
from capsulekit.memory.distilling import by_layers
from capsulekit.memory.distilling.by_layers import PROBE, Fitted, Judged, Layer, Layers, without_repeats
from capsulekit.memory.distilling.paragraphs import OF_THE_AGENT, Voice
from capsulekit.memory.trajectories import KINDS, trajectory_of
from capsulekit.text.embedder import Embedder

FOLDS = 5
RIDGE_OF_A_FEATURE, RIDGE_OF_THE_VECTOR = 3, 0.4
RIDGES_OF_A_TRAJECTORY = 8, 2  # of a feature, and of the vector
WEIGHTS = {"own": 3, "sessions": 1, "conversations": 0.5, "advice": 1, "trajectories": 1}
OF_A_FACT, OF_OUR_AGENT = 3, 5  # further weights, since there are few of either
# How much is kept: paragraphs of a coding session before repeats are dropped, and the share of a conversation's.
OF_THE_AGENT_EACH, OF_THE_USER_EACH, OF_TALK = 6.2, 1.1, 0.33


class Examples:
    def __init__(self, examples: list[Labelled], model: Embedder) -> None:
        self.all = examples
        with ThreadPoolExecutor() as pool:
            self.vectors = np.array(list(pool.map(lambda each: model.embed(each.said.text).vector, examples)))
        features = [each.said.features() for each in examples]
        self.names = sorted({name for each in features for name in each})
        self.features = np.array([[each.get(name, 0) for name in self.names] for each in features], float)
        self.trajectory = np.array([each.trajectory for each in examples])
        self.kept = np.array([each.is_kept for each in examples])
        self.source = np.array([each.source for each in examples])
        self.voice = np.array([each.said.voice for each in examples])
        self.by_agent, self.by_user = np.isin(self.voice, OF_THE_AGENT), self.voice == Voice.USER
        documents = list(dict.fromkeys((each.source, each.document) for each in examples))
        self.document = np.array([documents.index((each.source, each.document)) for each in examples])
        self.weights = np.array([WEIGHTS[each] for each in self.source])
        self.weights *= np.where(self.kept & (self.source == "sessions"), OF_A_FACT, 1)
        self.weights *= np.where(self.by_agent & (self.source == "own"), OF_OUR_AGENT, 1)

    def fit(self, chosen: np.ndarray, *, by_meaning: bool) -> Layers:
        sides = (self.by_user, ~self.by_user & ~self.by_agent, self.by_agent)
        user, people, agent = (self._layer(chosen & side, by_meaning) for side in sides)
        fitted, sessions = Layers(user, people, agent), chosen & (self.source == "sessions")
        scores, count = self.scores(fitted), len(set(self.document[sessions]))
        talk = chosen & (self.source == "conversations")
        agent.bias -= _cut(scores[sessions & self.by_agent], OF_THE_AGENT_EACH * count)
        user.bias -= _cut(scores[sessions & self.by_user], OF_THE_USER_EACH * count)
        people.features[f"by {Voice.NAMED}"] -= _cut(scores[talk], OF_TALK * talk.sum())
        return fitted

    def scores(self, fitted: Layers) -> np.ndarray:
        agent, user, people = map(self.scores_of, (fitted.agent, fitted.user, fitted.people))
        return np.select([self.by_agent, self.by_user], [agent, user], people)

    def scores_of(self, layer: Layer) -> np.ndarray:
        by_meaning = self.vectors @ layer.vector if layer.vector else 0
        return layer.bias + self.features @ [layer.features.get(name, 0) for name in self.names] + by_meaning

    def fit_trajectories(self, chosen: np.ndarray) -> dict[str, Layer]:
        """Ridge regression of each against the rest."""
        chosen = chosen & np.isin(self.trajectory, list(KINDS))
        inputs = np.c_[np.ones(len(self.all)), self.features, self.vectors][chosen]
        ridge = np.where(np.arange(inputs.shape[1]) <= len(self.names), *RIDGES_OF_A_TRAJECTORY)
        wanted = self.trajectory[chosen, None] == np.array(list(KINDS))
        found = np.linalg.solve(inputs.T @ inputs + np.diag(ridge), inputs.T @ wanted)
        return dict(zip(KINDS, map(self._as_layer, found.T), strict=True))

    def held_out_scores(self, *, by_meaning: bool) -> np.ndarray:
        fold = self.document % FOLDS
        return sum((fold == each) * self.scores(self.fit(fold != each, by_meaning=by_meaning)) for each in range(FOLDS))

    def _layer(self, chosen: np.ndarray, by_meaning: bool) -> Layer:
        """With the vector, it is the mean of a fit with it and one without. Alone, that leans too much on the topic."""
        found = self._logistic(chosen, 0)
        if by_meaning:
            dimensions = self.vectors.shape[1]
            found = (np.pad(found, (0, dimensions)) + self._logistic(chosen, dimensions)) / 2
        return self._as_layer(found)

    def _as_layer(self, found: np.ndarray) -> Layer:
        bias, *rest = found.round(3).tolist()
        features = {name: weight for name, weight in zip(self.names, rest, strict=False) if weight}
        return Layer(bias, features, rest[len(self.names) :])

    def _logistic(self, chosen: np.ndarray, dimensions: int) -> np.ndarray:
        """Newton's method on the weighted loss."""
        inputs = np.c_[np.ones(len(self.all)), self.features, self.vectors[:, :dimensions]][chosen]
        weights, kept, found = self.weights[chosen], self.kept[chosen], np.zeros(inputs.shape[1])
        ridge = np.where(np.arange(len(found)) <= len(self.names), RIDGE_OF_A_FEATURE, RIDGE_OF_THE_VECTOR)
        for _ in range(8):
            chance = 1 / (1 + np.exp(-inputs @ found))
            curvature = (inputs.T * (weights * chance * (1 - chance))) @ inputs + np.diag(ridge)
            found -= np.linalg.solve(curvature, inputs.T @ (weights * (chance - kept)) + ridge * found)
        return found


def _cut(scores: np.ndarray, wanted: float) -> float:
    return round(float(np.sort(scores)[-int(wanted)]), 3)


def report(examples: Examples, facts: int, *, by_meaning: bool) -> None:
    scores = examples.held_out_scores(by_meaning=by_meaning)
    print("With the model" if by_meaning else "By words alone")
    sessions, carried, memories = set(examples.document[examples.source == "sessions"]), set(), 0
    for session in sessions:
        chosen = {examples.all[n].said: n for n in np.flatnonzero((examples.document == session) & (scores > 0))}
        judged = [Judged(said, scores[n], examples.vectors[n] if by_meaning else None) for said, n in chosen.items()]
        for each in without_repeats(judged, []):
            carried |= examples.all[chosen[each.said]].facts
            memories += 1
    print(
        f"  coding sessions: {len(carried) / facts:.2f} of the facts, in {memories / len(sessions):.1f} memories each"
    )
    talk = [(each, scores[n]) for n, each in enumerate(examples.all) if each.source == "conversations"]
    lines = list({each.facts: each.is_kept for each, _ in sorted(talk, key=lambda pair: -pair[1])}.values())
    share = sum(lines[: len(lines) // 3]) / sum(lines)
    print(f"  conversations: the best third of the lines has {share:.2f} of the evidence")
    for voice in (Voice.USER, Voice.NAMED, Voice.LOG, Voice.AGENT):
        own = (examples.source == "own") & (examples.voice == voice)
        good, idle = ((scores[own & side] > 0).mean() for side in (examples.kept, ~examples.kept))
        print(f"  our own text, {voice}: keeps {good:.2f} of what is worth it, and {idle:.2f} of the rest")


def report_trajectories(examples: Examples) -> None:
    fold, guessed = examples.document % FOLDS, np.empty_like(examples.trajectory)
    for each in range(FOLDS):
        scores = [examples.scores_of(layer) for layer in examples.fit_trajectories(fold != each).values()]
        guessed[fold == each] = np.array(list(KINDS))[np.argmax(scores, axis=0)][fold == each]
    cued = np.array([trajectory_of(each.said.text, {})[0] for each in examples.all])
    known = np.isin(examples.trajectory, list(KINDS))
    parts = {"all": known, "within conversations and logs": known & (examples.source == "own")}
    print("Trajectories right, with the model and by words alone")
    for name, part in (parts | {name: examples.trajectory == name for name in KINDS}).items():
        by_meaning, by_words = ((each == examples.trajectory)[part].mean() for each in (guessed, cued))
        print(f"  {name}, of {part.sum()}: {by_meaning:.2f}, {by_words:.2f}")


def main() -> None:
    sessions, locomo, longmemeval = map(Path, sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder, capsulekit.init(folder) as workspace:
        model = embedder_of(workspace.context, insist=True)
    public = (
        *labelled.coding_sessions(sessions, model),
        *labelled.conversations(locomo),
        *labelled.advice(longmemeval),
    )
    examples = Examples([*labelled.own_text(), *public], model)
    for by_meaning in (True, False):
        report(examples, sum(map(len, labelled.lasting_facts(sessions).values())), by_meaning=by_meaning)
    report_trajectories(examples)
    everything = np.ones(len(examples.all), bool)
    both = (examples.fit(everything, by_meaning=by_meaning) for by_meaning in (True, False))
    fitted = Fitted(
        model.embed(PROBE).vector.astype(float).round(3).tolist(), *both, examples.fit_trajectories(everything)
    )
    Path(by_layers.__file__).with_name("weights.json").write_bytes(msgspec.json.encode(fitted) + b"\n")


if __name__ == "__main__":
    main()
