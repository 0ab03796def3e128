"""A query as the embedding model sees it: the passages nearest to it, and how like it each one is."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsulekit.config.context import Context
from capsulekit.index.nearest import nearest
from capsulekit.recall.question import Question
from capsulekit.store import vectors
from capsulekit.store.passages import Filter
from capsulekit.text.embedder import FOR_HINTS, FOR_RANKING, Embedder, Floats, unpacked, word_signs
from capsulekit.text.prose import is_cjk
from capsulekit.text.terms import terms_in

_MEMORIES_COMPARED = 20_000  # older ones are found by their words
_BY_CHANCE, _PER_WORD = 0.38, 2.6  # the likeness of unrelated words, and the weight of any more


class Likeness(NamedTuple):
    """A row for each passage that has a vector."""

    passage_ids: list[int]
    cosines: Floats
    senses: Floats  # for each word of the query that matters, its share times the likeness of the nearest word


class EmbeddedQuery:
    def __init__(self, context: Context, model: Embedder, question: Question) -> None:
        self._context, self._model = context, model
        self._query = model.embed(question.text, is_query=True)
        self.is_trusted = model.reads_cjk or not any(map(is_cjk, question.weights))  # it can read the script

    def nearest(self, only: Filter, limit: int) -> list[int]:
        return nearest(self._context, self._model, self._query.vector, only, limit)

    def likeness(
        self, passage_ids: Collection[int], weights: Mapping[str, float], width: int = FOR_RANKING
    ) -> Likeness:
        stored = vectors.of(self._context.db, passage_ids)
        senses = self._senses([word_signs(words)[:, :width] for _, words in stored.values()], weights)
        return Likeness(list(stored), self._cosines([vector for vector, _ in stored.values()]), senses)

    def bearing_of_memories(
        self, passage_ids: set[int], nearest: int, rarities: Mapping[str, float]
    ) -> dict[int, float]:
        """For these passages and the nearest memories: the cosine, and what each word's close match adds to it.

        A prompt, unlike a question, has many words that no memory has, so those cost little.
        """
        newest = vectors.of_newest_memories(self._context.db, self._context.agent, _MEMORIES_COMPARED)
        closest = np.argsort(-self._cosines([vector for _, vector in newest]))[:nearest]
        likeness = self.likeness(passage_ids | {newest[place][0] for place in closest}, rarities, FOR_HINTS)
        if not likeness.passage_ids:
            return {}
        weights = np.array([_rarity(word, rarities) for word in self._query.words], np.float32)
        weights = weights[weights > 0]
        beyond_chance = np.maximum(likeness.senses / (weights / weights.sum()) - _BY_CHANCE, 0)
        bearing = likeness.cosines + _PER_WORD * (beyond_chance @ weights) / math.sqrt(len(weights) + 4)
        return dict(zip(likeness.passage_ids, bearing.tolist(), strict=True))

    def _cosines(self, stored: Sequence[bytes]) -> Floats:
        cosines: Floats = np.einsum("nd,d->n", unpacked(stored, self._model.dimensions), self._query.vector)
        return cosines

    def _senses(self, by_word: Sequence[NDArray[np.uint8]], weights: Mapping[str, float]) -> Floats:
        query = self._query
        rarities = np.array([_rarity(word, weights) for word in query.words], np.float32)
        if not (by_word and rarities.any()):
            return np.empty((len(by_word), 0), np.float32)
        width = min(signs.shape[1] for signs in by_word)
        dimensions = min(self._model.dimensions, 8 * width)
        bits = np.concatenate([signs[:, :width] for signs in by_word])
        asked = query.word_vectors[rarities > 0, :dimensions]
        asked = asked / np.abs(asked).sum(axis=1, keepdims=True)
        signs = np.unpackbits(bits, axis=1, count=dimensions) * np.float32(2) - 1
        likeness = np.einsum("nd,wd->nw", signs, asked)
        starts = np.cumsum([0, *map(len, by_word[:-1])])
        senses: Floats = np.maximum.reduceat(likeness, starts) * (rarities[rarities > 0] / rarities.sum())
        return senses


def _rarity(word: str, weights: Mapping[str, float]) -> float:
    return max((weights.get(term, 0) for term in terms_in(word)), default=0)
