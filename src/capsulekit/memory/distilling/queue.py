"""Works off the messages that wait to be distilled. A message leaves the queue only together with its memories."""

import re
import shlex
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from capsulekit.config.context import Context
from capsulekit.errors import BadReply, ModelError
from capsulekit.memory.chat_model import ChatModel
from capsulekit.memory.distilling.by_chat_model import PROMPT_CHARACTERS, check_model, compose
from capsulekit.memory.distilling.by_layers import Judge, extract
from capsulekit.memory.distilling.paragraphs import Statement, as_paragraph
from capsulekit.memory.trajectories import trajectory_of
from capsulekit.memory.writing import LONGEST_ESSENCE, as_json, states, twins, write
from capsulekit.readers import SPOKEN, WRITTEN_MEMORY
from capsulekit.sources.approvals import NOT_APPROVED, has_changed_scripts
from capsulekit.store import backlog, memories, messages, transcripts
from capsulekit.store.backlog import Step
from capsulekit.store.memories import AGENT, DISTILLER, MemoryRow, Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.system.clock import Progress
from capsulekit.text.embedder import Embedder
from capsulekit.text.likeness import fingerprint
from capsulekit.text.lines import one_line
from capsulekit.text.prose import sentences

_BATCH = 150
_EARLIER = 12  # memories of a transcript that its next messages may repeat
_LABELLED = r"(?im)(?:^|[.;] )\W{0,4}(location|event|topic)\W{0,4}: *((?:[^\n.;]|\.(?=\d)){1,80})"


class Distilled:
    def __init__(self) -> None:
        self.memories = self.tokens = self.queued = 0
        self.dropped = 0  # made by the model without a true quotation
        self.warnings: list[str] = []


def distil(
    context: Context, embedder: Embedder | None, progress: Progress | None = None, most_runs: int | None = None
) -> Distilled:
    result, judge = Distilled(), Judge(embedder, context.config.memory.trajectories)
    runs = _still_to_judge(context, islice(_waiting(context, progress), most_runs), result)
    if context.config.llm is None:
        for rows in runs:
            result.memories += _by_layers(context, judge, rows)
    elif backlog.waiting(context.db, context.agent, Step.DISTIL, 1):
        try:
            if has_changed_scripts(context, shlex.join(context.config.llm.command)):
                raise ModelError(f"the [llm] command has a script, and {NOT_APPROVED}.")
            model = ChatModel(context.config.llm)
            for prompt in (prompt for rows in runs for prompt in _prompts(rows)):
                _by_chat_model(context, model, judge, prompt, result)
        except ModelError as error:
            result.warnings.append(str(error))
        if queued := backlog.count(context.db, context.agent, Step.DISTIL):
            result.queued = queued
            result.warnings.append(
                f"{queued:,} messages wait to be distilled; `{context.command('consolidate')}` goes on."
            )
    return result


def _still_to_judge(
    context: Context, runs: Iterator[list[MessageRow]], result: Distilled
) -> Iterator[list[MessageRow]]:
    """A memory that a client has written is kept as it is. Its file is its key, so that an edit supersedes it."""
    for first, *rest in runs:
        if first.kind != WRITTEN_MEMORY:
            yield [first, *rest]
            continue
        essence, file = one_line(first.text, LONGEST_ESSENCE), transcripts.named(context.db, first.transcript)
        key = file and f"{file.stem[:100]}@{zlib.crc32(file.path.encode()):08x}"
        trajectory = trajectory_of(essence, context.config.memory.trajectories)[0]
        draft = MemoryRow(essence, trajectory, "written", AGENT, first.dated, key=key)
        with context.writing():
            if backlog.take(context.db, context.agent, Step.DISTIL, [first.id]) and not _was_forgotten(
                context, essence
            ):
                result.memories += write(context, draft, [Pointer(first.ref, first.id)])[1]
        yield from [rest] if rest else ()


def _by_layers(context: Context, judge: Judge, rows: Sequence[MessageRow]) -> int:
    db = context.db
    last = memories.last_distilled(db, rows[0].transcript_id, rows[0].line, _EARLIER)
    lines = {row.id: row for row in messages.with_ids(db, [message_id for message_id, _ in last])}
    earlier = [as_paragraph(lines[cited], each.essence) for cited, each in last if cited in lines]
    # An agent that writes its own memories has chosen what lasts, and what it says between calls is still a guess.
    has_chosen = memories.has_said_any(db, rows[0].transcript_id)
    mid_turn = messages.followed_by_a_call(db, [row.id for row in rows])
    read = [
        row
        for row in rows
        if row.role != "assistant" or not (has_chosen or (row.id in mid_turn and row.kind != "plan"))
    ]
    return _keep(context, rows, extract(judge, read, earlier), "distilled")


def _by_chat_model(context: Context, model: ChatModel, judge: Judge, rows: list[MessageRow], result: Distilled) -> None:
    """Where a model that works fails on these messages, halves them. The one at fault goes to the default distiller."""
    try:
        statements, dropped = compose(model, rows, context.config.memory.trajectories)
    except BadReply as error:
        check_model(model)
        if len(rows) == 1:
            result.memories += _by_layers(context, judge, rows)
            result.warnings.append(f"{rows[0].ref} was distilled without the chat model: {error}")
        for half in (rows[: len(rows) // 2], rows[len(rows) // 2 :]) if len(rows) > 1 else ():
            _by_chat_model(context, model, judge, half, result)
    else:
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
            yield [row.to_volunteer() for row in run]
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
    """Without what was forgotten, and without twins."""
    db, new = context.db, 0
    with db.writing():
        mine = backlog.take(db, context.agent, Step.DISTIL, [row.id for row in rows])
        for row, essence, trajectory, importance in statements:
            if row.id in mine and not _was_forgotten(context, essence) and not _is_a_twin(context, row, essence):
                draft = MemoryRow(
                    essence, trajectory, origin, DISTILLER, row.dated, importance, as_json(_circumstances(row))
                )
                new += write(context, draft, [Pointer(row.ref, row.id)])[1]
    return new


def _is_a_twin(context: Context, row: MessageRow, essence: str) -> bool:
    """Of a memory that was written or replaced: one of its own turn that is like it, or any in the same words."""
    turn = [each.original for each in messages.of_turn(context.db, row) if each.role in SPOKEN]
    alike = [each for _, each in memories.citing(context.db, context.agent, turn) if states(essence, each)]
    same = twins(context, essence.removeprefix(f"{row.speaker or 'User'}: "))
    return any(each.author != DISTILLER for each in same) or any(
        each.author != DISTILLER or each.replaced_by for each in alike
    )


def _circumstances(row: MessageRow) -> dict[str, str]:
    """The transcript's title, and what the message itself labels, as in "Location: the north pier"."""
    labelled = {name.lower(): value.strip("* ") for name, value in re.findall(_LABELLED, row.text[:2000])}
    return ({"topic": row.title} if row.title else {}) | labelled


def _was_forgotten(context: Context, essence: str) -> bool:
    """It, or a sentence of it."""
    speaker = essence[: essence.find(": ", 0, 30) + 2] if ": " in essence[:30] else ""
    parts = {essence, *(lead + each for each in sentences(essence.removeprefix(speaker)) for lead in (speaker, ""))}
    return any(memories.is_buried(context.db, context.agent, fingerprint(part)) for part in parts)
