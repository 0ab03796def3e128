"""The end of a turn: its messages are stored, and what the next start needs is made ready."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, NoTranscript
from capsulekit.memory import against_git
from capsulekit.memory.records import Memory, complete
from capsulekit.readers import places
from capsulekit.sessions.instances import Instance, Unwritten
from capsulekit.sessions.summary import Group, stored_summary
from capsulekit.system import faults
from capsulekit.text.lines import clip
from capsulekit.text.remember_line import without_remember_lines
from capsulekit.wake.generated_files import handoff
from capsulekit.wake.preparing import are_remember_lines_asked_for, keep_remember_lines, renew_handoff, save

_MUST_SURVIVE = (
    "The summary must keep, word for word: the user's last request, and their standing instructions and corrections; "
    "each decision with its reason; approaches that failed; open to-dos; and every action already done outside "
    "(commits, pull requests, messages, payments) with its id, so that none is repeated. "
    "It can leave out the text headed 'capsule wake', which is given again."
)
_WHAT_LASTS = (
    "End the summary with a line `Remember (rule|decision|lesson): TEXT` for each thing, if any, that a later session "
    "needs and that no such line has said yet: a standing wish of the user's, a decision with its reason, or a trap."
)


@dataclass(frozen=True)
class Turn:
    reply: str  # the agent's last message, without its Remember lines
    memories: list[Memory]  # that those lines have written
    ref: str | None  # the pointer of the last message that was given
    reports: list[str]  # for the user, what became of each line


def add_messages(context: Context, instance: Instance, given: Iterable[object]) -> Turn:
    from capsulekit.ingest import in_memory

    if not instance.session:
        raise BadInput("a conversation needs an id to store its messages under. Give `conversation` one.")
    ref, reply = in_memory.add(context, instance.session, given)
    if ref and not instance.is_with_a_person(context.paths):
        renew_handoff(context, instance.session, instance)
    return _ended(context, instance, ref, reply, "")


def add_transcript(context: Context, instance: Instance, unwritten: Unwritten) -> Turn:
    path, session = instance.transcript, None
    if path and places.exists(path):
        with suppress(NoTranscript):  # so far it holds only bookkeeping
            session = save(context, path, instance, unwritten)
    elif path:
        faults.log(context.paths.state, f"the turn was not saved, since its transcript {path} does not exist")
    return _ended(
        context, instance._replace(session=session or instance.session), None, unwritten.reply, unwritten.reply
    )


def for_summariser(context: Context, session: str | None) -> str:
    done = [entry.text for entry in stored_summary(context, session or "").lines if entry.group is Group.ACTIONS]
    wishes = (
        _MUST_SURVIVE,
        _WHAT_LASTS if are_remember_lines_asked_for(context) else "",
        f"Done so far: {clip('; '.join(done), 1500)}" if done else "",
    )
    return " ".join(filter(None, wishes))


def _ended(context: Context, instance: Instance, ref: str | None, reply: str, unwritten_reply: str) -> Turn:
    session = instance.session
    kept = [each for each in keep_remember_lines(context, session, unwritten_reply) if each.session == session]
    if not instance.is_with_a_person(context.paths):
        with faults.logging(context.paths.state):  # the turn itself is stored
            handoff(context, session)
            against_git.check(context, in_a_hurry=True)
    memories = complete(context.db, [each.memory for each in kept if each.memory])
    return Turn(without_remember_lines(reply), memories, ref, [each.report for each in kept])
