"""One session of an agent: what it is given, and what it says and does. The hooks use it as any program does."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, TypeVar

import capsulekit
from capsulekit.config.context import Opener
from capsulekit.recall import cued
from capsulekit.sessions.instances import ALL_WRITTEN, Instance, Start, Unwritten
from capsulekit.store import in_context

if TYPE_CHECKING:
    from capsulekit.config.context import Context
    from capsulekit.ledger.once import Attempt
    from capsulekit.text.cues import Deed

_Result = TypeVar("_Result")


class Conversation:
    """It keeps nothing but its id, so any process can serve any turn."""

    def __init__(self, opener: Opener, instance: Instance) -> None:
        self._opener, self._instance = opener, instance

    def start(self, how: Start | None = Start.NEW, *, record: bool = True) -> capsulekit.Wake:
        """The text that a new context begins with. Call it again after the history was summarised or cleared."""
        from capsulekit.runner.heartbeat import begin_loop
        from capsulekit.wake.deliver import wake, wake_for_a_person

        context, instance = self._opener.context(), self._instance._replace(start=how)
        if instance.is_with_a_person(context.paths):
            return wake_for_a_person(context, instance, record=record)
        return wake(
            context.with_config(context.config.within(instance.most_bytes)), instance, begin_loop if record else None
        )

    def hint(self, prompt: str, *, is_kept: bool = True) -> capsulekit.Hint:
        """What bears on a prompt, and often nothing: a few memories, and how an earlier conversation on it came out.

        Each is given once between two starts, unless a hint is not kept in the context of later turns.
        """
        from capsulekit.memory import against_git
        from capsulekit.memory.giving import record
        from capsulekit.recall.accounts import MOST_BYTES
        from capsulekit.recall.due import like_older_ones, outdated
        from capsulekit.recall.hints import Hint, earlier_work, hint
        from capsulekit.store.settings import record_as_a_reader

        context = self._opener.context()
        reader, is_kept = self._reader(context), is_kept and bool(self._instance.session)
        against_git.check(context, in_a_hurry=True)
        hinted = hint(context, reader if is_kept else None, prompt)
        text = hinted.text
        if is_kept:
            for store in context.and_everywhere()[1:] if text else ():
                record_as_a_reader(store.db, str(context.paths.home))
            record(context, reader, in_context.HINT, hinted, prompt)
            text += record(context, reader, in_context.HINT, outdated(context, reader), prompt)
            text += record(context, reader, in_context.COMPARED, like_older_ones(context, reader), prompt)
        earlier = earlier_work(context, reader, prompt, MOST_BYTES - len(text.encode()))
        if is_kept:
            record(context, reader, in_context.ACCOUNT, earlier, prompt)
        return Hint(text + earlier.text, list(hinted.memories))

    def hold(self, deed: Deed) -> str:
        """Before a tool call: the rules that are to be read first, if any. The same call passes the next time."""
        context = self._opener.last_valid_context()
        if not (found := cued.before(context, deed)):
            return ""
        from capsulekit.memory.giving import record
        from capsulekit.recall.due import holding

        reader = self._reader(context)
        return record(context, reader, in_context.HELD, holding(context, reader, found), str(deed))

    def cue(self, deed: Deed) -> str:
        """After a tool call: the memories that name its files or its command, or that met its error."""
        context = self._opener.last_valid_context()
        if not (found := cued.after(context, deed)):
            return ""
        from capsulekit.memory.giving import record
        from capsulekit.recall.due import due_at

        reader = self._reader(context)
        return record(context, reader, in_context.CUE, due_at(context, reader, found), str(deed))

    def delegate(self, task: str) -> None:
        """Picks the memories for the sub-agent that is about to start."""
        from capsulekit.recall.due import bearing_on_task

        reader = self._reader(context := self._opener.last_valid_context())._replace(helper=in_context.NEXT_HELPER)
        if bearing := bearing_on_task(context, task):
            with context.db.writing():
                in_context.add(context.db, reader, in_context.START, bearing)

    def start_helper(self) -> str:
        """The text that a sub-agent begins with."""
        from capsulekit.memory.giving import record
        from capsulekit.recall.due import for_helper

        reader = self._reader(context := self._opener.context())
        return record(context, reader, in_context.HELPER, for_helper(context, reader), reader.helper)

    def add(self, messages: Iterable[object]) -> capsulekit.Turn:
        """Stores a turn, or the whole history so far, in OpenAI's or Anthropic's form. It is on disk on return."""
        from capsulekit.wake.turns import add_messages

        return add_messages(self._opener.context(), self._instance, messages)

    async def astart(self, how: Start | None = Start.NEW) -> capsulekit.Wake:
        """Like the other twins, it works in a thread and so does not block the loop."""
        return await _in_a_thread(lambda: self.start(how))

    async def ahint(self, prompt: str) -> capsulekit.Hint:
        return await _in_a_thread(lambda: self.hint(prompt))

    async def aadd(self, messages: Iterable[object]) -> capsulekit.Turn:
        return await _in_a_thread(lambda: self.add(messages))

    def attempting(self, key: str) -> AbstractContextManager[Attempt]:
        """Claims the key of an adapter's tool call."""
        from capsulekit.ledger.keys import key_named
        from capsulekit.ledger.once import Policy, attempting

        return attempting(context := self._opener.context(), key_named(context, key), Policy.of())

    def add_transcript(self, unwritten: Unwritten = ALL_WRITTEN) -> capsulekit.Turn:
        """As `add`, for a client's session, from what is new in its transcript."""
        from capsulekit.runner.heartbeat import touch_heartbeat_file
        from capsulekit.wake.turns import add_transcript

        context = self._opener.context()
        turn = add_transcript(context, self._instance, unwritten)
        touch_heartbeat_file(context)
        return turn

    def for_summariser(self) -> str:
        """What to ask of whoever summarises this conversation, so that the summary keeps what matters."""
        from capsulekit.wake.turns import for_summariser

        return for_summariser(self._opener.context(), self._instance.session)

    def _reader(self, context: Context) -> in_context.Reader:
        return in_context.Reader(context.agent, self._instance.session or "", self._instance.helper)


async def _in_a_thread(verb: Callable[[], _Result]) -> _Result:
    from asyncio import to_thread  # a hook has no time for it

    return await to_thread(verb)
