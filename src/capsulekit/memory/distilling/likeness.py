"""Chooses a statement's trajectory by its likeness to the example sentences of each."""

from functools import lru_cache

import numpy as np

from capsulekit.memory.distilling.paragraphs import OF_THE_AGENT, Paragraph
from capsulekit.memory.trajectories import (
    FALLBACK,
    KINDS,
    MARKED,
    Configured,
    as_configured,
    kind_by_cue,
    marked_by_a_word,
)
from capsulekit.text.embedder import Embedder, Floats

_FOR_A_CUE = 0.12
_OF_AN_AGENT = ("decision", "lesson", "commitment", "technical record")  # any other needs its cue
_FEWEST_WORDS = 4  # a shorter entry is a word that marks the trajectory


def trajectory_by_likeness(
    model: Embedder, said: Paragraph, vector: Floats, configured: Configured
) -> tuple[str, float]:
    if marked := marked_by_a_word(said.text, configured):
        return marked, MARKED
    examples = {name: kind.examples for name, kind in KINDS.items()}
    cued = kind_by_cue(said.text.lower())
    if said.voice in OF_THE_AGENT:
        examples = {name: each for name, each in examples.items() if name in _OF_AN_AGENT or name == cued != FALLBACK}
    for name, entries in configured.items():
        examples[name] = (*examples.get(name, ()), *(each for each in entries if len(each.split()) >= _FEWEST_WORDS))
    scores = {
        name: _likeness(_vectors(model, sentences) @ vector) + _FOR_A_CUE * (name == cued != FALLBACK)
        for name, sentences in examples.items()
        if sentences
    }
    return as_configured(max(scores, key=scores.__getitem__), configured)


def _likeness(cosines: Floats) -> float:
    """The nearest example may share only its topic, so all of them count too."""
    return float(cosines.max() + cosines.mean()) / 2


@lru_cache(maxsize=256)
def _vectors(model: Embedder, sentences: tuple[str, ...]) -> Floats:
    return np.array([model.embed(sentence).vector for sentence in sentences])
