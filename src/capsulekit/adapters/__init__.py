"""What the adapters share. Each of the other files fits it to one framework.

The start text and the hint go into the instructions of one run, and never into the history, so no summary loses them.
Each message is stored as it happens, so none is lost to a summary either.
"""

import json
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from uuid import uuid4

from capsulekit.conversation import Conversation
from capsulekit.errors import CapsuleError
from capsulekit.ledger.calls import filled
from capsulekit.ledger.once import Attempt
from capsulekit.text.cues import Deed
from capsulekit.text.markers import DENIED

Chooser = Conversation | Callable[[Any], Conversation]  # the function is given the run's context


class Adapter:
    """`once` has a key for each tool that must not act twice, with its arguments in braces: {"send": "reply:{to}"}."""

    def __init__(self, conversation: Chooser, once: Mapping[str, str] | None) -> None:
        self._conversation, self._keys = conversation, once or {}

    def begin(self, context: object, prompts: Sequence[str]) -> str:
        """Stores the user's messages that end the run's input, and returns what to add to the instructions."""
        talk, text = self._talk(context), ""
        with _sparing_the_agent():
            talk.add([{"role": "user", "content": prompt} for prompt in prompts])
        with _sparing_the_agent():
            text = talk.start().text
            text += talk.hint("\n".join(prompts)).text
        return text

    def keep(self, context: object, reply: str) -> None:
        with _sparing_the_agent():
            self._talk(context).add([{"role": "assistant", "content": reply}])

    def call(self, context: object, tool: str, arguments: Mapping[str, Any]) -> "ToolCall":
        return ToolCall(self._talk(context), tool, arguments, self._keys.get(tool))

    def _talk(self, context: object) -> Conversation:
        return self._conversation(context) if callable(self._conversation) else self._conversation


class ToolCall(ExitStack):
    """Run the tool inside `with`, between `begin` and `end`. Unless it ends well, its key is left in doubt."""

    def __init__(self, talk: Conversation, tool: str, arguments: Mapping[str, Any], key: str | None) -> None:
        super().__init__()
        self._talk, self._key = talk, key
        self.arguments = dict(arguments)  # that fill the key
        self._deed = Deed(tool, command=tool, text=json.dumps(arguments, ensure_ascii=False, default=str))
        self._attempt: Attempt | None = None
        self.is_guarded = key is not None

    def begin(self) -> str:
        """Returns what to tell the model in place of running the tool, if anything."""
        with _sparing_the_agent():
            if rules := self._talk.hold(self._deed):
                return rules
        if self._key is None:
            return ""
        try:
            key = filled(self._key, self.arguments)
            self._attempt = self.enter_context(self._talk.attempting(key))
        except CapsuleError as refusal:
            return f"{DENIED}{refusal}"
        earlier = self._attempt.earlier
        return f"{DENIED}{key} is done already. Its result was: {earlier.detail}" if earlier else ""

    def give_up(self, why: str) -> None:
        """For a tool that the framework has stopped before it could act."""
        if self._attempt:
            self._attempt.give_up(why)

    def end(self, result: object, *, has_failed: bool = False) -> str:
        """Returns the memories that are due, as a paragraph."""
        if self._attempt and not has_failed:
            self._attempt.succeed(result)
        call_id, deed, due = uuid4().hex, self._deed, ""
        call = {"type": "tool_use", "id": call_id, "name": deed.tool, "input": json.loads(deed.text)}
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": str(result), "is_error": has_failed}
        with _sparing_the_agent():
            self._talk.add([{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}])
            due = self._talk.cue(deed._replace(error=str(result) if has_failed else ""))
        return due and f"\n\n{due}"


@contextmanager
def _sparing_the_agent() -> Iterator[None]:
    try:
        yield
    except CapsuleError as error:
        logging.getLogger("capsulekit").error("the agent goes on without its memory: %s", error)
