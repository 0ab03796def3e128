"""Works off the passages that have no vector yet. The model never runs inside a transaction."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

from capsulekit.config.context import Context
from capsulekit.errors import ModelError
from capsulekit.index import model_files
from capsulekit.index.nearest import bring_up_to_date
from capsulekit.store import memories, passages, vectors
from capsulekit.store.passages import UNTELLING, PassageRow
from capsulekit.system.clock import Progress
from capsulekit.text import embedder
from capsulekit.text.embedder import FOR_HINTS, FOR_RANKING, Embedder

_BATCH = 32
_QUICK_CHARACTERS = 4000  # a whole batch of long passages would overrun a deadline


def embedder_of(context: Context, *, insist: bool, in_a_hook: bool = False) -> Embedder:
    """Raises `ModelError` if there is none. Vectors by any other model are dropped, and so wait to be made again."""
    files = model_files.locate(context, insist=insist, may_download=not in_a_hook)
    model = embedder.load(files, for_few_texts=in_a_hook)
    vectors.use_model(context.db, model.identity)
    return model


def embed_backlog(
    context: Context,
    model: Embedder,
    progress: Progress | None = None,
    seconds: float = math.inf,
    *,
    memories_only: bool = False,
) -> int:
    db, done, deadline = context.db, 0, time.monotonic() + seconds
    total = passages.count_not_embedded(db) if progress else 0
    with ThreadPoolExecutor(embedder.threads()) as pool:
        while time.monotonic() < deadline and (rows := passages.not_embedded(db, _BATCH, memories_only=memories_only)):
            if seconds < math.inf:
                rows = _quick_share(rows)
            embeddings = zip(rows, pool.map(model.embed, _texts(context, rows)), strict=True)
            made = {row.id: each.packed(FOR_HINTS if row.memory_id else FOR_RANKING) for row, each in embeddings}
            done += vectors.add(db, model.identity, made)
            if vectors.model(db) != model.identity:  # another process has changed it
                break
            if progress:
                progress("Embedding", done, total)
    return done


def _quick_share(rows: list[PassageRow]) -> list[PassageRow]:
    before = accumulate((row.length for row in rows), initial=0)
    return [row for row, characters in zip(rows, before, strict=False) if characters < _QUICK_CHARACTERS]


def _texts(context: Context, rows: list[PassageRow]) -> list[str]:
    """A line is embedded with its speaker, and a memory with its trajectory, since questions name those."""
    texts = passages.texts(context.db, (row.id for row in rows))
    own = memories.with_ids(context.db, [row.memory_id for row in rows if row.memory_id])
    trajectories = {memory.id: memory.trajectory for memory in own if memory.trajectory not in UNTELLING}
    labels = (trajectories.get(row.memory_id) if row.memory_id else row.speaker for row in rows)
    return [
        (f"{label}: " if label else "") + (texts.get(row.id) or "") for row, label in zip(rows, labels, strict=True)
    ]


def embed_all(context: Context, progress: Progress | None, warnings: list[str]) -> int | None:
    """None if there is no model."""
    try:
        model = embedder_of(context, insist=True)
    except ModelError as error:
        warnings.append(f"recall works by words alone: {error}.")
        return None
    embedded = embed_backlog(context, model, progress)
    bring_up_to_date(context, model)
    return embedded
