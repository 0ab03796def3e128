"""Works off the messages that wait to be distilled. A message leaves the queue only together with its memories."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from capsulekit.errors import BadReply, ModelError
from capsulekit.memory.chat_model import ChatModel
from capsulekit.memory.distil_by_model import PROMPT_CHARACTERS, compose
from capsulekit.memory.distil_by_wording import Statement, extract
from capsulekit.memory.storing import Draft, fingerprint, store
from capsulekit.store import backlog, memories, messages
from capsulekit.store.backlog import Step
from capsulekit.store.context import Context
from capsulekit.store.memories import Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.system.progress import Progress

_BATCH = 150
_BAD_REPLIES_BORNE = 3  # in a row


@dataclass
class Distilled:
    memories: int = 0
    dropped: int = 0  # made by the model without a true quotation
    tokens: int = 0
    queued: int = 0
    warnings: list[str] = field(default_factory=list)


def distil(context: Context, progress: Progress | None = None) -> Distilled:
    result = Distilled()
    if context.config.llm is None:
        for rows in _waiting(context, progress):
            result.memories += _keep(context, rows, extract(rows, context.config.memory.trajectories), "distilled")
    elif backlog.waiting(context.db, context.agent, Step.DISTIL, 1):
        try:
            _by_model(context, progress, result)
        except ModelError as error:
            result.warnings.append(str(error))
        if queued := backlog.count(context.db, context.agent, Step.DISTIL):
            result.queued = queued
            result.warnings.append(
                f"{queued:,} messages wait to be distilled; `{context.command('consolidate')}` tries again."
            )
    return result


def _by_model(context: Context, progress: Progress | None, result: Distilled) -> None:
    model, bad_replies = ChatModel(context.config.llm), 0
    for rows in (prompt for waiting in _waiting(context, progress) for prompt in _prompts(waiting)):
        try:
            statements, dropped = compose(model, rows, context.config.memory.trajectories)
        except BadReply as error:
            bad_replies += 1
            if bad_replies == _BAD_REPLIES_BORNE:
                raise
            result.warnings[:] = [str(error)]
        else:
            bad_replies = 0
            result.memories += _keep(context, rows, statements, "model")
            result.dropped += dropped
        finally:
            result.tokens = model.tokens


def _waiting(context: Context, progress: Progress | None) -> Iterator[list[MessageRow]]:
    """Runs of messages, each from one transcript."""
    db, last, done = context.db, 0, 0
    total = backlog.count(db, context.agent, Step.DISTIL) if progress else 0
    while ids := backlog.waiting(db, context.agent, Step.DISTIL, _BATCH, last):
        runs = [list(run) for _, run in groupby(sorted(messages.with_ids(db, ids)), lambda row: row.transcript_id)]
        for run in runs[:-1] if len(runs) > 1 and len(ids) == _BATCH else runs:  # the last may go on in the next batch
            yield run
            last, done = run[-1].id, done + len(run)
            if progress:
                progress("Distilling", done, total)
        last = last if runs else ids[-1]


def _prompts(rows: list[MessageRow]) -> Iterator[list[MessageRow]]:
    prompt: list[MessageRow] = []
    for row in rows:
        if prompt and sum(len(each.text) + 50 for each in (*prompt, row)) > PROMPT_CHARACTERS:
            yield prompt
            prompt = []
        prompt.append(row)
    yield prompt


def _keep(context: Context, rows: Sequence[MessageRow], statements: Sequence[Statement], origin: str) -> int:
    db, new = context.db, 0
    with db.writing():
        mine = backlog.take(db, context.agent, Step.DISTIL, [row.id for row in rows])
        for row, essence, trajectory, importance, facts in statements:
            if row.id in mine and not memories.is_buried(db, context.agent, fingerprint(essence)):
                new += store(
                    context,
                    Draft(essence, trajectory, row.dated, importance, origin, facts, [Pointer(row.ref, row.id)]),
                )[1]
    return new
