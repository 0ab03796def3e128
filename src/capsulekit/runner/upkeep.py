"""The slow work that makes stored text recallable, and keeps memory tidy."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from capsulekit.config.context import Context
from capsulekit.errors import ModelError
from capsulekit.index.by_meaning import embed_all, embed_backlog, embedder_of
from capsulekit.index.by_words import index_backlog
from capsulekit.ingest.files import Ingest, Problem
from capsulekit.memory import against_git, ageing
from capsulekit.memory.distilling.queue import Distilled, distil
from capsulekit.memory.evidence import prepare_the_rest
from capsulekit.memory.records import Memory
from capsulekit.store import backlog, passages, snapshots
from capsulekit.store.backlog import Step
from capsulekit.store.settings import TIDIED_AT
from capsulekit.system import faults
from capsulekit.system.clock import Progress
from capsulekit.system.commits import GitFailed
from capsulekit.text.embedder import Embedder
from capsulekit.text.lines import count
from capsulekit.wake.preparing import catch_up, keep_remember_lines

_SECONDS_BETWEEN_ROUNDS = 600


@dataclass(frozen=True)
class Ingested:
    """Counts of what was new."""

    transcripts: int
    messages: int
    memories: int
    skipped_lines: int
    problems: list[Problem]  # every file that was left out, and the first 100 broken lines
    by_meaning: bool
    tokens: int  # that a chat model used
    dropped: int  # of its memories, since they quoted no line
    queued: int  # messages that still wait for it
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
    distilled = _distilled(context, progress, with_embedder=embed)
    embedded = embed_all(context, progress, distilled.warnings) if embed else None
    snapshots.take_if_due(context.db, context.paths, in_a_hurry=False)
    if plain := read.as_plain_lines:
        names = plain[0] + (f" and {count(len(plain) - 1, 'other file')}" if plain[1:] else "")
        distilled.warnings.append(
            f"read as plain lines, with no speaker or date: {names}. In a conversation, start each turn with `Name:`."
        )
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
    catch_up(context)
    promoted = ageing.promote_notes(context)
    distilled = _distilled(context, progress, with_embedder=True)
    archived, pruned = _check_and_age(context, distilled.warnings.append)
    embedded = embed_all(context, progress, distilled.warnings)
    snapshots.take_if_due(context.db, context.paths, in_a_hurry=False)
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
    """One short step of `consolidate`, for an idle moment, with no chat model. Returns whether more may wait."""
    db, agent = context.db, context.agent
    if db.now() - TIDIED_AT.get(db, agent) > _SECONDS_BETWEEN_ROUNDS:
        TIDIED_AT.put(db, db.now(), agent)
        catch_up(context, seconds=1)
        ageing.promote_notes(context)
        _check_and_age(context, partial(faults.log, context.paths.state))
    index_backlog(context)
    prepare_the_rest(context)
    if context.config.llm is None and (first := backlog.waiting(db, agent, Step.DISTIL, 1)):
        keep_remember_lines(context)
        distil(context, _embedder(context, insist=False), most_runs=1)
        if backlog.waiting(db, agent, Step.DISTIL, 1) != first:
            return True
    model = _embedder(context, insist=False) if passages.not_embedded(context.db, 1) else None
    if model and embed_backlog(context, model, seconds=1):
        return True
    snapshots.take_if_due(context.db, context.paths, in_a_hurry=False)  # a hook has no time for a large store
    return False


def _check_and_age(context: Context, warn: Callable[[str], object]) -> tuple[int, int]:
    """Returns how many memories were archived, and how many messages pruned."""
    try:
        against_git.check(context, in_a_hurry=False)
    except GitFailed as error:
        warn(f"memories were not checked against the code: {error}")
    archived = ageing.archive_idle(context)
    if pruned := ageing.prune(context):
        context.scrub()
    return archived, pruned


def _distilled(context: Context, progress: Progress | None, *, with_embedder: bool) -> Distilled:
    index_backlog(context, progress)
    prepare_the_rest(context)
    said = keep_remember_lines(context)
    distilled = distil(context, _embedder(context, insist=True) if with_embedder else None, progress)
    distilled.memories += sum(each.is_new for each in said)
    return distilled


def _embedder(context: Context, *, insist: bool) -> Embedder | None:
    try:
        return embedder_of(context, insist=insist)
    except ModelError:  # `embed_all` says so, and recall each time that it searches by words alone
        return None
