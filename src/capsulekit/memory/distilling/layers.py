"""The fitted layers that judge a paragraph. `tools/distiller/fit.py` writes their weights."""

import math
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

import msgspec
import numpy as np

from capsulekit.memory.distilling.paragraphs import OF_THE_AGENT, Paragraph, Voice
from capsulekit.text.embedder import Embedder, Floats

PROBE = "Any sentence will do, as long as it stays the same."


class Layer(msgspec.Struct):
    """A logistic layer, shifted so that a score above zero is worth keeping."""

    bias: float
    features: dict[str, float]
    vector: list[float] = []

    def score(self, features: Mapping[str, float], vector: Floats | None) -> float:
        by_meaning = 0 if vector is None else float(np.dot(self.vector, vector))
        return self.bias + by_meaning + math.fsum(weight * features[name] for name, weight in self.features.items())


class Layers(msgspec.Struct):
    user: Layer
    people: Layer  # in logs, and talking to each other
    agent: Layer

    def of(self, said: Paragraph) -> Layer:
        return self.agent if said.voice in OF_THE_AGENT else self.user if said.voice is Voice.USER else self.people


class Fitted(msgspec.Struct):
    probe: list[float]  # the vector of `PROBE`, by which the model is known in any of its files
    by_meaning: Layers
    by_words: Layers

    def suits(self, model: Embedder) -> bool:
        return model.dimensions == len(self.probe) and float(np.dot(self.probe, model.embed(PROBE).vector)) > 0.95


@cache
def fitted() -> Fitted:
    return msgspec.json.decode(files(__package__).joinpath("weights.json").read_bytes(), type=Fitted)
