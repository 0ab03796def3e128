"""Keeps the memories that the agent writes as lines of its reply. Call these inside `writing`."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.memory.records import named
from capsulekit.memory.restating import restates
from capsulekit.memory.storing import LONGEST_ESSENCE, Draft, fingerprint, twins
from capsulekit.memory.supersession import store_in_place_of
from capsulekit.memory.trajectories import trajectory_named, trajectory_of
from capsulekit.memory.versions import versions_of
from capsulekit.store import in_context, memories, messages, sessions, transcripts
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.store.messages import MessageRow
from capsulekit.text.lines import clip, one_line
from capsulekit.text.remember_line import RememberLine, remember_lines_in

MOST_IN_A_REPLY = 20
_REQUESTS_LOOKED_AT = 500
_IMPORTANCE, _OF_A_RULE = 0.75, 0.85


class Kept(NamedTuple):
    session: str
    report: str  # for the user
    is_new: bool = False


def keep_from_message(context: Context, row: MessageRow) -> Iterator[Kept]:
    transcript = transcripts.named(context.db, row.transcript)
    if transcript and not transcript.is_helper:
        yield from _keep(context, transcript.session, row.text, row)


def keep_from_reply(context: Context, session: str, reply: str) -> list[Kept]:
    """Each gets its pointer when the reply reaches the transcript."""
    return list(_keep(context, session, reply, None))


def _keep(context: Context, session: str, reply: str, row: MessageRow | None) -> Iterator[Kept]:
    if context.config.memory.remember_lines is None and sessions.find(context.db, context.agent, session).in_loop:
        return
    lines = remember_lines_in(reply)
    for line in islice(lines, MOST_IN_A_REPLY):
        essence = one_line(line.text, LONGEST_ESSENCE)
        if any(map(str.isalnum, essence)) and not _is_known(context, session, essence, row):
            yield _store(context, session, line._replace(text=essence), row)
    if next(lines, None):
        yield Kept(session, f"Only the first {MOST_IN_A_REPLY} Remember lines of a reply are kept.")


def _is_known(context: Context, session: str, essence: str, row: MessageRow | None) -> bool:
    """Met again, a line must not undo what was done to its memory since. A summary only repeats."""
    db, known = context.db, twins(context, essence)
    if memories.is_buried(db, context.agent, fingerprint(essence)):
        return True
    if row is None:
        given = in_context.of(db, context.agent, session)
        return any(each.origin != "distilled" and each.capsule_id[:8] in given for each in known)
    for memory in known:
        cited = [pointer.message_id for _, pointer in memories.pointers_of(db, [memory.id])]
        if memory.origin == "said" and not cited:
            memories.attach(db, memory.id, [Pointer(row.ref, row.id)], ())
        if (memory.origin == "said" and not cited) or row.id in cited or row.role == "summary":
            return True
    return False


def _store(context: Context, session: str, line: RememberLine, row: MessageRow | None) -> Kept:
    db, configured = context.db, context.config.memory.trajectories
    is_rule = line.kind == "rule"
    replaced, remark = _target(context, line.replaces)
    needs_the_user = is_rule or any(each.pinned for each in replaced)
    typed = messages.typed_in_session(db, context.agent, session, _REQUESTS_LOOKED_AT) if needs_the_user else []
    is_the_users = restates(line.text, (each.text for each in typed if row is None or each.id < row.id))
    if needs_the_user and not is_the_users:
        remark = "not pinned, since it does not restate your words"
        if any(each.pinned for each in replaced):
            replaced, remark = [], f"pinned memory {replaced[0].capsule_id[:8]} stays, since you did not say this"
    trajectory = trajectory_named("preference" if is_rule else line.kind, configured)
    draft = Draft(
        essence=line.text,
        trajectory=trajectory or trajectory_of(line.text, configured)[0],
        dated=row.dated if row else db.now(),
        importance=_OF_A_RULE if is_rule else _IMPORTANCE,
        origin="said",
        pointers=[Pointer(row.ref, row.id)] if row else [],
        pinned=is_rule and is_the_users,
    )
    memory, is_new = store_in_place_of(context, draft, replaced)
    in_context.add(db, context.agent, session, [memory.capsule_id])
    head = f"{'Pinned' if memory.pinned else 'Kept'} memory {memory.capsule_id[:8]}{f' ({remark})' if remark else ''}"
    return Kept(session, f"{head}: {clip(line.text, 200)}", is_new)


def _target(context: Context, memory_id: str | None) -> tuple[list[MemoryRow], str]:
    """The memory that a line replaces, and a remark on it."""
    if not memory_id:
        return [], ""
    try:
        target = versions_of(context, named(context, memory_id))[-1]
    except BadInput:
        return [], f"there is no memory {memory_id[:8]} to replace"
    return [target], f"in place of {target.capsule_id[:8]}"
