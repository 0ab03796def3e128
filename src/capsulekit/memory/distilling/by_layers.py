"""The default distiller. Fitted layers, which `tools/distiller/fit.py` writes, choose paragraphs and label them."""

import re
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import msgspec
import numpy as np

from capsulekit.memory.distilling.paragraphs import OF_THE_AGENT, Paragraph, Statement, Voice, paragraphs_of
from capsulekit.memory.trajectories import FALLBACK, Configured, as_configured, kind_by_cue, marked_by_a_word
from capsulekit.store.messages import MessageRow
from capsulekit.text.embedder import Embedder, Floats, threads
from capsulekit.text.likeness import likeness
from capsulekit.text.prose import content_words

PROBE = "Any sentence will do, as long as it stays the same."

_MOST_FROM_A_MESSAGE = {"assistant": 3, "user": 4, "log": 12}
_HOPELESS = -2.5  # by words alone; it is not worth the model's time
_MOST_EMBEDDED = 12  # of one message
_WORDS_IN_ANOTHER_SCRIPT = 8
_WORDS_OF_AN_EXAMPLE = 4  # a shorter entry of a configured trajectory is a word that marks it
_NEAR_AN_EXAMPLE = 0.25  # of the way from an unrelated text to the same text
_SAID_AGAIN = 0.7


class Layer(msgspec.Struct):
    bias: float
    features: dict[str, float]
    vector: list[float] = []

    def score(self, features: Mapping[str, float], vector: Floats | None) -> float:
        by_meaning = 0 if vector is None else float(np.dot(self.vector, vector))
        return self.bias + by_meaning + sum(self.features.get(name, 0) * value for name, value in features.items())


class Layers(msgspec.Struct):
    """Each is shifted, so that a score above zero is worth keeping."""

    user: Layer
    people: Layer  # in logs, and talking to each other
    agent: Layer

    def of(self, said: Paragraph) -> Layer:
        return self.agent if said.voice in OF_THE_AGENT else self.user if said.voice is Voice.USER else self.people


class Fitted(msgspec.Struct):
    probe: list[float]  # the vector of `PROBE`, by which the model is known in any of its files
    by_meaning: Layers
    by_words: Layers
    trajectories: dict[str, Layer]

    def suits(self, probe: Floats) -> bool:
        return len(probe) == len(self.probe) and float(np.dot(self.probe, probe)) > 0.95


@cache
def fitted() -> Fitted:
    return msgspec.json.decode(files(__package__).joinpath("weights.json").read_bytes(), type=Fitted)


class Judged(NamedTuple):
    said: Paragraph
    score: float  # above zero if it is worth keeping
    vector: Floats | None = None

    def nearness(self, other: "Judged") -> float:
        if self.vector is None or other.vector is None:
            return likeness(self.said.text, other.said.text)
        return float(self.vector @ other.vector)


class Judge:
    """With no model, or in a language that the model does not read, it goes by words."""

    def __init__(self, model: Embedder | None, configured: Configured) -> None:
        self._model, self._configured = model, configured
        self._probe = model.embed(PROBE).vector if model else np.zeros(0, np.float32)
        self._has_fitted_model = fitted().suits(self._probe)
        self._examples = [
            (name, model.embed(entry).vector)
            for name, entries in configured.items()
            for entry in entries
            if model and len(entry.split()) >= _WORDS_OF_AN_EXAMPLE
        ]

    def vector(self, text: str) -> Floats | None:
        return self._model.embed(text).vector if self._model and self._model.is_fluent_in(text) else None

    def judged(self, paragraphs: Sequence[Paragraph]) -> list[Judged]:
        """The best first."""
        by_words = sorted(map(self._by_words, paragraphs), key=lambda each: -each.score)
        again = (self._by_meaning(each) if each.score > _HOPELESS else each for each in by_words[:_MOST_EMBEDDED])
        return sorted(again, key=lambda each: -each.score)

    def trajectory(self, judged: Judged) -> tuple[str, float]:
        said, _, vector = judged
        name = marked_by_a_word(said.text, self._configured) or self._by_example(vector)
        if not name and vector is not None and self._has_fitted_model:
            layers, features = fitted().trajectories, said.features()
            name = max(layers, key=lambda each: layers[each].score(features, vector))
        return as_configured(name or kind_by_cue(said.text.lower()), self._configured)

    def _by_example(self, vector: Floats | None) -> str | None:
        """Each model has its own cosine for unrelated texts, which the probe shows."""
        if vector is None or not self._examples:
            return None
        cosine, name = max((float(example @ vector), name) for name, example in self._examples)
        unrelated = float(self._probe @ vector)
        return name if cosine > unrelated + _NEAR_AN_EXAMPLE * (1 - unrelated) else None

    def _by_words(self, said: Paragraph) -> Judged:
        if 2 * len(re.findall(r"[^\W\d\x00-\u024f]", said.text)) > len(said.text):  # the layer knows nothing of it
            says_enough = len(content_words(said.text)) >= _WORDS_IN_ANOTHER_SCRIPT and said.voice not in OF_THE_AGENT
            return Judged(said, 0.1 if says_enough or kind_by_cue(said.text) != FALLBACK else -1)
        return Judged(said, fitted().by_words.of(said).score(said.features(), None))

    def _by_meaning(self, judged: Judged) -> Judged:
        said = judged.said
        vector = self.vector(said.text) if self._has_fitted_model or judged.score > 0 else None
        if vector is None or not self._has_fitted_model:
            return judged._replace(vector=vector)
        return Judged(said, fitted().by_meaning.of(said).score(said.features(), vector), vector)


def extract(judge: Judge, rows: Sequence[MessageRow], earlier: Sequence[Paragraph]) -> list[Statement]:
    """`rows` are messages of one transcript, and `earlier` the last memories that it gave before them."""
    with ThreadPoolExecutor(threads()) as pool:
        judged = list(pool.map(judge.judged, (paragraphs_of(row, is_mid_turn=False) for row in rows)))
    kept = [each for row, best in zip(rows, judged, strict=True) for each in best[: _MOST_FROM_A_MESSAGE[row.role]]]
    kept = [each for each in kept if each.score > 0]
    stored = [Judged(said, 1, judge.vector(said.text)) for said in earlier if kept]
    chosen = sorted(without_repeats(kept, stored), key=lambda each: each.said.order)
    return [Statement(each.said.row, each.said.essence, *judge.trajectory(each)) for each in chosen]


def without_repeats(kept: list[Judged], earlier: list[Judged]) -> list[Judged]:
    """An agent restates its findings in its summaries."""
    chosen: list[Judged] = []
    for each in sorted(kept, key=lambda each: -each.score):
        others = (other for other in (*earlier, *chosen) if other.said.voice in OF_THE_AGENT)
        if each.said.voice not in OF_THE_AGENT or all(each.nearness(other) < _SAID_AGAIN for other in others):
            chosen.append(each)
    return chosen
