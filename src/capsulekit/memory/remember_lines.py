"""Keeps the memories that the agent writes as lines of its replies, each with the words behind it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.memory.evidence import prepare
from capsulekit.memory.grounds import grounds_of
from capsulekit.memory.records import named
from capsulekit.memory.trajectories import trajectory_named, trajectory_of
from capsulekit.memory.writing import LONGEST_ESSENCE, made_here, stated_cue, twins, write
from capsulekit.store import in_context, memories, messages, sessions, transcripts
from capsulekit.store.in_context import Reader
from capsulekit.store.memories import AGENT, DISTILLER, IMPORTANCE_OF_A_RULE, MemoryRow, Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.system.clock import HOUR, NEVER
from capsulekit.system.dates import first_day
from capsulekit.text.likeness import fingerprint
from capsulekit.text.lines import clip, one_line
from capsulekit.text.remember_line import RememberLine, remember_lines_in

MOST_IN_A_REPLY = 20
_IMPORTANCE = 0.75


class Kept(NamedTuple):
    session: str
    report: str  # for the user
    memory: MemoryRow | None = None
    is_new: bool = False


def keep_from_message(context: Context, row: MessageRow) -> list[Kept]:
    transcript = transcripts.named(context.db, row.transcript)
    return list(keep(context, transcript.session, row.text, row)) if transcript and not transcript.is_helper else []


def keep(context: Context, session: str, reply: str, row: MessageRow | None = None) -> Iterator[Kept]:
    """Call it inside `writing`. With no `row`, each gets its pointer when the reply reaches the transcript."""
    if context.config.memory.remember_lines is None and sessions.find(context.db, context.agent, session).in_loop:
        return
    lines = remember_lines_in(reply)
    for written in islice(lines, MOST_IN_A_REPLY):
        line = written._replace(text=one_line(written.text, LONGEST_ESSENCE))
        if any(map(str.isalnum, line.text)) and not _is_known(context, session, line, row):
            yield _store(context, session, line, row)
    if next(lines, None):
        yield Kept(session, f"Only the first {MOST_IN_A_REPLY} Remember lines of a reply are kept.")


def _is_known(context: Context, session: str, line: RememberLine, row: MessageRow | None) -> bool:
    """Met again, a line must not undo what was done to its memory since. A summary only repeats."""
    db, known = context.db, twins(context, line.text)
    with suppress(BadInput):  # such a day is left out
        day = line.day and first_day(line.day, row.dated if row else db.now())
        known = [each for each in known if not day or each.shows_from == day or (row and row.role == "summary")]
    if memories.is_buried(db, context.agent, fingerprint(line.text), since=row.dated if row else db.now()):
        return True
    if row is None:
        given, target = in_context.of(db, Reader(context.agent, session)), _target(context, line.replaces)[0]
        has_news = any(each not in known for each in target) or line.cue not in (None, *(each.cue for each in known))
        return not has_news and any(each.author != DISTILLER and each.capsule_id in given for each in known)
    for memory in known:
        cited = [pointer.message_id for _, pointer in memories.pointers_of(db, [memory.id])]
        if memory.origin == "said" and not any(cited):
            memories.attach(db, memory.id, [Pointer(row.ref, row.id)], ())
            prepare(context, memory)
            return True
        if row.id in cited or row.role == "summary":
            return True
    return False


def _store(context: Context, session: str, line: RememberLine, row: MessageRow | None) -> Kept:
    db, configured, dated = context.db, context.config.memory.trajectories, row.dated if row else context.db.now()
    replaced, remark = _target(context, line.replaces)
    values = memories.with_key(db, context.agent, line.key, NEVER, 1) if line.key else []
    pins = [each for each in (*replaced, *values) if each.pinned and each.state == "current"]
    is_rule, moves_a_pin = line.kind == "rule", bool(pins)
    before = messages.before_in_session(db, context.agent, session, row.id if row else None)
    grounds = grounds_of(line.text, before, needs_the_user=is_rule or moves_a_pin)
    is_the_users = bool(grounds.users_words and not grounds.source)
    if memories.is_buried(db, context.agent, fingerprint(line.text)) and not (
        is_the_users and grounds.is_from_this_turn
    ):
        return Kept(session, "A line was not kept, since you had it forgotten and have not said it again.")
    if grounds.source:
        replaced, remark = [], f"it repeats {grounds.source}, so it is not volunteered until you pin it"
    elif moves_a_pin and not is_the_users:
        line = line._replace(key=None)
        replaced, remark = [], f"pinned memory {pins[0].capsule_id[:8]} stays, since you said nothing"
    elif is_rule and not is_the_users:
        remark = "not pinned, since you said nothing"
    named_trajectory = trajectory_named("preference" if is_rule else line.kind, configured)
    if " " in line.kind and not named_trajectory:
        remark = remark or f"{one_line(line.kind, 60)!r} was not understood"
    try:
        cue, day = stated_cue(context, line.cue), first_day(line.day, dated) if line.day else None
    except BadInput as error:
        cue, day, remark = None, None, f"without its cue or day: {error}"
    draft = MemoryRow(
        key=_key_meant(context, one_line(line.key, 200)) if line.key and not grounds.source else None,
        cue=cue,
        shows_from=day,
        essence=line.text,
        trajectory=named_trajectory or trajectory_of(line.text, configured)[0],
        origin="said",
        author=AGENT,
        dated=dated,
        importance=IMPORTANCE_OF_A_RULE if is_rule else _IMPORTANCE,
        is_rule=int(is_rule),
        pinned=int(is_rule and is_the_users),
        users_words=grounds.users_words,
        source=grounds.source,
    )
    pointers = [Pointer(row.ref, row.id)] if row else []
    memory, is_new = write(context, _placed(context, session, draft), pointers, (), replaced)
    in_context.add(db, Reader(context.agent, session), in_context.WRITTEN, [memory.capsule_id])
    head = f"{'Pinned' if memory.pinned else 'Kept'} memory {memory.capsule_id[:8]}{f' ({remark})' if remark else ''}"
    return Kept(session, f"{head}: {clip(line.text, 200)}", memory, is_new)


def _key_meant(context: Context, written: str) -> str:
    """A model may spell a key in use in another way, and the old value must go all the same."""
    in_use = memories.keys_in_use(context.db, context.agent)
    spellings = {re.sub(r"[\s_-]", "", key).casefold(): key for key in reversed(in_use)}
    return written if written in in_use else spellings.get(re.sub(r"[\s_-]", "", written).casefold(), written)


def _placed(context: Context, session: str, draft: MemoryRow) -> MemoryRow:
    """What is checked out now says nothing of a session from another time or branch."""
    here, branch = made_here(context, draft), sessions.find(context.db, context.agent, session).branch
    is_live = context.db.now() - draft.dated < HOUR and branch in (None, here.branch)
    return here if is_live else draft._replace(branch=branch)


def _target(context: Context, memory_id: str | None) -> tuple[list[MemoryRow], str]:
    """The memory that a line replaces, and a remark on it."""
    if not memory_id:
        return [], ""
    try:
        target = memories.versions(context.db, context.agent, named(context, memory_id).capsule_id)[-1]
    except BadInput:
        return [], f"there is no memory {memory_id[:8]} to replace"
    return [target], f"in place of {target.capsule_id[:8]}"
