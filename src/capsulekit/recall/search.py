"""Recall: catch up, gather candidates, weigh them, put them in order."""

import math
import re
import time
from datetime import datetime
from functools import partial
from itertools import islice
from typing import NamedTuple, TypedDict, Unpack

import numpy as np

from capsulekit.errors import BadInput, ModelError, check_options, unknown
from capsulekit.index.by_meaning import embed_backlog, embedder_of
from capsulekit.index.by_words import index_backlog
from capsulekit.index.embedder import Embedder
from capsulekit.index.nearest import nearest
from capsulekit.memory.distil import distil
from capsulekit.memory.records import label
from capsulekit.readers.dates import moment_of
from capsulekit.recall.candidates import Candidate, gather
from capsulekit.recall.hits import Recalled, hits_of
from capsulekit.recall.order import in_order, ranked
from capsulekit.recall.periods import period_in
from capsulekit.recall.question import Question, question_of
from capsulekit.recall.signals import Meaning, Signals, signals_of
from capsulekit.recall.weights import WEIGHTS
from capsulekit.store import memories, passages, vectors
from capsulekit.store.context import Context
from capsulekit.store.passages import Filter
from capsulekit.system.clock import DAY
from capsulekit.text.prose import is_cjk

MOST_HITS = 500
_EMBEDDING_SECONDS = 0.3
_USED_HITS = 3
_CONSIDERED = 20
# Either shows that the store has something on the question; a share of it, that a hit has.
_ENOUGH_TERMS, _ENOUGH_MEANING = 0.4, 0.4
_SHARE_FOR_A_HIT = 0.45
_FILTERS = ("tag", "trajectory", "speaker", "author", "since", "until", "as_of")

When = str | float | datetime


class RecallOptions(TypedDict, total=False):
    tag: str | None
    trajectory: str | None
    speaker: str | None
    author: str | None  # only what this agent wrote
    since: When | None
    until: When | None
    as_of: When | None  # what was known then: nothing later, and each key's value at that time
    archived: bool  # archived memories too
    explain: bool
    record: bool  # unless False, the best hits count as used, and waiting text is distilled


class Examined(NamedTuple):
    question: Question
    candidates: list[Candidate]
    signals: Signals
    trusts_meaning: bool


def recall(context: Context, query: str, limit: int, now: When | None, **options: Unpack[RecallOptions]) -> Recalled:
    check_options(options, RecallOptions)
    if not 1 <= limit <= MOST_HITS:
        raise BadInput(f"ask for 1 to {MOST_HITS} hits.")
    as_of, only = _time(options.get("as_of"), end_of_day=True), _filter(context, options)
    model, notices = _caught_up(context, distils=options.get("record", True))
    question, candidates, signals, trusts = examine(
        context, query, _time(now), only, model, limit, options.get("archived", False)
    )
    kept = []
    if candidates:
        names = list(signals.values)
        table = np.stack([signals.values[name] for name in names], axis=1)
        scores = np.einsum("ns,s->n", table, np.array([WEIGHTS.get(name, 0) for name in names]))
        relevant = np.flatnonzero(_is_relevant(question, candidates, signals, trusts))
        most = None if question.identifiers else _CONSIDERED + 3 * limit  # an identifier outranks any score
        kept = [
            ranked(
                candidates[n],
                question,
                float(scores[n]),
                dict(zip(names, table[n].tolist(), strict=True)),
                signals.by_passage,
            )
            for n in relevant[np.argsort(-scores[relevant], kind="stable")][:most]
        ]
    best = list(islice(in_order(context, kept, question, as_of), limit))
    used = {hit.memories[0].id for hit in best[:_USED_HITS] if hit.memories}
    if used and options.get("record", True):
        memories.mark_used(context.db, used)
    filters = [name.replace("_", " ") for name in _FILTERS if options.get(name) is not None]
    if filters and not best:
        notices.append(f"The search was narrowed by {' and '.join(filters)}. Check the values, or search without.")
    unmatched = [written for term, written in question.identifiers.items() if term not in question.found]
    return Recalled(
        hits_of(context, question, best, explain=options.get("explain", False)), unmatched, model is not None, notices
    )


def examine(
    context: Context,
    query: str,
    now: float | None,
    only: Filter,
    model: Embedder | None,
    limit: int,
    archived: bool = False,
) -> Examined:
    question = question_of(context.db, query, context.db.now() if now is None else now)
    asked = model.embed(question.text) if model else None
    search = partial(nearest, context, model, asked.vector) if model and asked else None
    candidates = gather(context, question, only, search, limit, archived=archived)
    trusts = model is not None and (model.reads_cjk or not any(map(is_cjk, question.weights)))
    if not candidates:
        return Examined(question, [], Signals({}, {}), trusts)
    ids = [row.id for candidate in candidates for row in candidate.passages]
    meaning = Meaning(asked, vectors.of(context.db, ids), 1 if trusts else 0.2) if asked else None
    return Examined(question, candidates, signals_of(question, candidates, meaning), trusts)


def _caught_up(context: Context, *, distils: bool) -> tuple[Embedder | None, list[str]]:
    """Indexes what hooks have stored, and embeds for a moment. It never calls a chat model."""
    index_backlog(context)
    if distils and context.config.llm is None:
        distil(context)
    try:
        model = embedder_of(context, insist=False)
    except ModelError as error:
        return None, [f"Searched by words alone: {error}."]
    embed_backlog(context, model, seconds=_EMBEDDING_SECONDS)
    if passages.not_embedded(context.db, 1):
        return model, [f"Some text is found by its words alone until `{context.command('consolidate')}` embeds it."]
    return model, []


def _is_relevant(question: Question, candidates: list[Candidate], signals: Signals, trusts_meaning: bool) -> np.ndarray:
    values = signals.values
    own, beside = values["terms"] / _ENOUGH_TERMS, values["with lines around: terms"] / _ENOUGH_TERMS
    if trusts_meaning:
        # The more passages there are, the nearer the nearest is by chance. Words in another sense count for less.
        enough = min(_ENOUGH_MEANING, 0.16 + 0.07 * math.log10(question.corpus))
        own = np.maximum(np.where(values["meaning"] < 0.6 * enough, own / 2, own), values["meaning"] / enough)
    exact = question.identifiers.keys() & question.found.keys()
    has_identifier = np.array(
        [bool(exact) and any(exact & set(row.terms.split()) for row in each.passages) for each in candidates]
    )
    in_period = values["in the period"] > 0
    if not (own.max() >= 1 or has_identifier.any()):
        return in_period & (len(question.weights) <= 2)  # as in "what happened yesterday?"
    relevant: np.ndarray = (np.maximum(own, beside / 2) >= _SHARE_FOR_A_HIT) | has_identifier | in_period
    return relevant


def _filter(context: Context, options: RecallOptions) -> Filter:
    if (author := options.get("author")) and author not in context.config.agent.names:
        raise unknown("agent", author, context.config.agent.names)
    ends = [_time(options.get("until"), end_of_day=True), _time(options.get("as_of"), end_of_day=True)]
    return Filter(
        context.agent,
        author,
        label(options.get("tag")),
        label(options.get("trajectory")),
        label(options.get("speaker")),
        _time(options.get("since")),
        min((end for end in ends if end is not None), default=None),
    )


def _time(when: When | None, *, end_of_day: bool = False) -> float | None:
    """As an end, a year, month, day or second counts whole."""
    if when is None:
        return None
    if isinstance(when, str) and re.fullmatch(r"(?i)\d{4}(?:-\d\d)?|[a-z][a-z ]+(?: \d{4})?|\d+ \w+ ago", when):
        period = period_in(f"in {when}", time.time())
        if period:
            return period.end - 1e-3 if end_of_day else period.start
    moment = moment_of(when)
    if end_of_day and isinstance(when, str) and moment % 1 == 0:
        return moment + (1 if ":" in when or when.isdecimal() else DAY) - 1e-3
    return moment
