"""Scores a message's paragraphs, and gives the good ones their trajectories."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from capsulekit.memory.distilling.layers import fitted
from capsulekit.memory.distilling.likeness import trajectory_by_likeness
from capsulekit.memory.distilling.paragraphs import OF_THE_AGENT, Paragraph
from capsulekit.memory.trajectories import Configured, trajectory_of
from capsulekit.text.embedder import Embedder, Floats
from capsulekit.text.prose import content_words
from capsulekit.text.terms import terms_in

_HOPELESS = -2.5  # by words alone; it is not worth the model's time
_MOST_EMBEDDED = 12  # of one message
_WORDS_IN_ANOTHER_SCRIPT = 8


class Judged(NamedTuple):
    said: Paragraph
    score: float  # above zero if it is worth keeping
    vector: Floats | None = None


def likeness(one: Judged, other: Judged) -> float:
    """The cosine, or without a model the share of words."""
    if one.vector is not None and other.vector is not None:
        return float(one.vector @ other.vector)
    terms, others = set(terms_in(one.said.text)), set(terms_in(other.said.text))
    return len(terms & others) / max(min(len(terms), len(others)), 1)


class Judge:
    """With no model, or in a language that the model does not read, it goes by words."""

    def __init__(self, model: Embedder | None, configured: Configured) -> None:
        self._model, self._configured = model, configured
        self._has_fitted_model = model is not None and fitted().suits(model)

    def vector(self, text: str) -> Floats | None:
        return self._model.embed(text).vector if self._model and self._model.is_fluent_in(text) else None

    def judged(self, paragraphs: Sequence[Paragraph]) -> list[Judged]:
        """The best first."""
        by_words = sorted(map(self._by_words, paragraphs), key=lambda each: -each.score)
        again = (self._by_meaning(each) if each.score > _HOPELESS else each for each in by_words[:_MOST_EMBEDDED])
        return sorted(again, key=lambda each: -each.score)

    def trajectory(self, judged: Judged) -> tuple[str, float]:
        if self._model is None or judged.vector is None:
            return trajectory_of(judged.said.text, self._configured)
        return trajectory_by_likeness(self._model, judged.said, judged.vector, self._configured)

    def _by_words(self, said: Paragraph) -> Judged:
        features = said.features()
        if 2 * len(re.findall(r"[^\W\d\x00-\u024f]", said.text)) > len(said.text):  # the layer knows nothing of it
            says_enough = len(content_words(said.text)) >= _WORDS_IN_ANOTHER_SCRIPT and said.voice not in OF_THE_AGENT
            return Judged(said, 0.1 if features["cue"] or says_enough else -1)
        return Judged(said, fitted().by_words.of(said).score(features, None))

    def _by_meaning(self, judged: Judged) -> Judged:
        said = judged.said
        vector = self.vector(said.text) if self._has_fitted_model or judged.score > 0 else None
        if vector is None or not self._has_fitted_model:
            return judged._replace(vector=vector)
        return Judged(said, fitted().by_meaning.of(said).score(said.features(), vector), vector)
