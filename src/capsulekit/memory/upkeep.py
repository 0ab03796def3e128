"""The slow work that makes stored text recallable, and keeps memory tidy."""

from dataclasses import dataclass

from capsulekit.errors import ModelError
from capsulekit.index.by_meaning import embed_backlog, embedder_of
from capsulekit.index.by_words import index_backlog
from capsulekit.index.nearest import bring_up_to_date, drop_files
from capsulekit.ingest.files import Ingest, Problem
from capsulekit.memory import ageing
from capsulekit.memory.distil import Distilled, distil
from capsulekit.memory.records import Memory
from capsulekit.store import passages, snapshots
from capsulekit.store.context import Context
from capsulekit.system.progress import Progress


@dataclass(frozen=True)
class Ingested:
    """Counts of what was new."""

    transcripts: int
    messages: int
    memories: int
    skipped_lines: int
    problems: list[Problem]  # every file that was left out, and the first 100 broken lines
    by_meaning: bool
    tokens: int  # this and the next two: only with a chat model
    dropped: int
    queued: int
    warnings: list[str]


@dataclass(frozen=True)
class Consolidated:
    memories: list[Memory]  # promoted from notes
    distilled: int
    embedded: int
    archived: int
    pruned: int
    by_meaning: bool
    tokens: int
    dropped: int
    queued: int
    warnings: list[str]


def after_ingest(context: Context, read: Ingest, progress: Progress | None, *, embed: bool) -> Ingested:
    distilled = _distilled(context, progress)
    embedded = embed_all(context, progress, distilled.warnings) if embed else None
    snapshots.take_if_due(context, in_a_hurry=False)
    return Ingested(
        transcripts=read.tally.transcripts,
        messages=read.tally.messages,
        memories=distilled.memories,
        skipped_lines=read.skipped_lines,
        problems=read.problems,
        by_meaning=embedded is not None,
        tokens=distilled.tokens,
        dropped=distilled.dropped,
        queued=distilled.queued,
        warnings=distilled.warnings,
    )


def consolidate(context: Context, progress: Progress | None) -> Consolidated:
    promoted = ageing.promote_notes(context)
    distilled = _distilled(context, progress)
    archived = ageing.archive_idle(context)
    if pruned := ageing.prune(context):
        scrub(context)
    embedded = embed_all(context, progress, distilled.warnings)
    snapshots.take_if_due(context, in_a_hurry=False)
    return Consolidated(
        memories=promoted,
        distilled=distilled.memories,
        embedded=embedded or 0,
        archived=archived,
        pruned=pruned,
        by_meaning=embedded is not None,
        tokens=distilled.tokens,
        dropped=distilled.dropped,
        queued=distilled.queued,
        warnings=distilled.warnings,
    )


def work_a_little(context: Context) -> bool:
    """For an idle moment; it never calls a chat model. Returns whether it embedded anything."""
    index_backlog(context)
    if context.config.llm is None:
        distil(context)
    if not passages.not_embedded(context.db, 1):
        return False
    try:
        return bool(embed_backlog(context, embedder_of(context, insist=False), seconds=1))
    except ModelError:  # recall says so, each time that it searches by words alone
        return False


def scrub(context: Context) -> None:
    drop_files(context)
    snapshots.renew(context)
    context.db.scrub()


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


def _distilled(context: Context, progress: Progress | None) -> Distilled:
    index_backlog(context, progress)
    return distil(context, progress)
