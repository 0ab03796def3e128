"""Before a search: indexes what hooks have stored, as far as a deadline allows, and says what is left."""

import time
from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.errors import ModelError
from capsulekit.index.by_meaning import embed_backlog, embedder_of
from capsulekit.index.by_words import index_messages, renew_old_passages
from capsulekit.store import backlog, messages, passages
from capsulekit.store.backlog import Step
from capsulekit.text.embedder import Embedder
from capsulekit.text.lines import count
from capsulekit.text.prose import content_words
from capsulekit.text.terms import identifiers_in, stems

INDEXING_SECONDS = 0.2
EMBEDDING_SECONDS = 0.2
MOST_SCANNED = 10_000
_BATCH = 50
_PAGE = 500


class CaughtUp(NamedTuple):
    model: Embedder | None
    notices: list[str]  # on what a search will miss
    has_seen_all: bool  # every message is indexed, or was looked through for the query's words


def catch_up(context: Context, query: str) -> CaughtUp:
    """It distils nothing, and so never calls a chat model."""
    db, finish = context.db, f"`{context.command('consolidate')}`"
    renew_old_passages(context, INDEXING_SECONDS)
    has_seen_all, notices = _index_some(context, query), []
    if waiting := backlog.count(db, context.agent, Step.INDEX):
        searched = "searched only for the query's words" if has_seen_all else "not all searched"
        notices.append(f"Not indexed yet, and so {searched}: {count(waiting, 'message')}. {finish} indexes them.")
    try:
        model = embedder_of(context, insist=False)
    except ModelError as error:
        return CaughtUp(None, [*notices, f"Searched by words alone: {error}."], has_seen_all)
    embed_backlog(context, model, seconds=EMBEDDING_SECONDS)
    if passages.not_embedded(db, 1):
        notices.append(f"Some text is found by its words alone until {finish} embeds it.")
    return CaughtUp(model, notices, has_seen_all)


def model_for_hints(context: Context) -> Embedder | None:
    """It embeds the newest memories, and never downloads. `doctor` says why there is no model."""
    try:
        model = embedder_of(context, insist=False, in_a_hook=True)
    except ModelError:
        return None
    embed_backlog(context, model, seconds=EMBEDDING_SECONDS, memories_only=True)
    return model


def _index_some(context: Context, query: str) -> bool:
    """The messages that have the query's words, and then the newest. Returns whether it looked at all of them."""
    deadline = time.monotonic() + INDEXING_SECONDS
    waiting = backlog.newest(context.db, context.agent, Step.INDEX, MOST_SCANNED + 1)
    if len(waiting) > _BATCH:
        index_messages(context, _likeliest(context, waiting[:MOST_SCANNED], query))
    for start in range(0, len(waiting), _BATCH):
        index_messages(context, waiting[start : start + _BATCH])
        if time.monotonic() > deadline:
            break
    return len(waiting) <= MOST_SCANNED


def _likeliest(context: Context, ids: Sequence[int], query: str) -> list[int]:
    """Those with the rarest of the query's words. Looking for a string takes a hundredth of the time of indexing."""
    needles, holders = _needles(query), defaultdict(list)
    for start in range(0, len(ids), _PAGE):
        for row in messages.with_ids(context.db, ids[start : start + _PAGE]):
            text = row.text.lower().replace(",", "")
            for needle in needles:
                if needle in text:
                    holders[needle].append(row.id)
    scores: defaultdict[int, float] = defaultdict(float)
    for holding in holders.values():
        for message_id in holding:
            scores[message_id] += 1 / len(holding)
    return nlargest(_BATCH, scores, key=lambda message_id: (scores[message_id], message_id))


def _needles(query: str) -> set[str]:
    """A stem starts the words that it stands for, but for the i that replaces a final y."""
    words = stems(content_words(query.replace(",", ""))[:32])
    identifiers = list(identifiers_in(query, with_parts=False).values())[:32]
    return {word.removesuffix("i") for word in words} | {identifier.lower()[:7] for identifier in identifiers}
