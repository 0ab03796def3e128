"""Gemini CLI's chats: a log of changes, in which a message is written again as its calls progress."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from capsulekit.readers import Event, Message, Origin, Record, Rewind, tool_calls
from capsulekit.readers.content import gemini_ending, keep_latest, moment, text_of, without_injections


class Gemini(Struct, tag=True):
    is_helper: bool = False
    in_copies: bool = False  # between a summary and the change that ends a compression
    seen: dict[str, None] = {}

    @staticmethod
    def origin(record: Record, path: Path) -> Origin | None:
        if "projectHash" not in record or not isinstance(session := record.get("sessionId"), str):
            return None
        if record.get("kind") == "subagent":
            return Origin(f"{path.parent.name}~agent-{session}", path.parent.name, is_helper=True)
        return Origin(session, session)

    def read(self, line: int, record: Record) -> Iterable[Event]:
        if "$rewindTo" in record:
            return [Rewind(uid=str(record["$rewindTo"]))]
        if "type" not in record:
            self.is_helper = self.is_helper or record.get("kind") == "subagent"
            self.in_copies = False
            return ()  # `$patch` and `$set` change the model's context, not what was said
        events = [event for event in self._message(line, record) if event.uid not in self.seen and event.text]
        self.seen.update(dict.fromkeys(event.uid or "" for event in events))
        keep_latest(self.seen, 100)
        return events

    def flush(self) -> Iterable[Event]:
        return ()

    def _message(self, line: int, record: Record) -> Iterator[Message]:
        text = without_injections(text_of(record.get("content")))
        said = Message(line, "", text, moment(record.get("timestamp")), record["id"])
        if record["type"] == "user" and "<state_snapshot>" in text and "displayContent" not in record:
            self.in_copies = True
            yield said._replace(role="summary")
        elif self.in_copies and not record.keys() & {"displayContent", "model", "tokens"}:
            return
        elif record["type"] == "user":
            yield said._replace(role="helper" if self.is_helper else "user", text=_typed(text, record))
        elif record["type"] == "gemini":
            yield said._replace(role="helper" if self.is_helper else "assistant")
            for call in record.get("toolCalls") or ():
                yield tool_calls.call(line, said.at, call["id"], call["name"], call.get("args"))
                if ending := ending_of(call):
                    outcome, output = ending
                    yield tool_calls.result(line, said.at, call["id"], outcome, output or outcome)


def ending_of(call: Record) -> tuple[str, str] | None:
    is_over = call.get("status") in ("success", "error", "cancelled")
    return gemini_ending(call["name"] in tool_calls.SHELL_TOOLS, call["status"], _response(call)) if is_over else None


def _response(call: Record) -> str:
    responses = (part.get("functionResponse", {}).get("response", {}) for part in call.get("result") or ())
    return text_of([response.get("output") or response.get("error") for response in responses])


def _typed(text: str, record: Record) -> str:
    """A stop hook's reason looks like a prompt but shows as the one before. A file named with @ joins the text."""
    shown = without_injections(text_of(record.get("displayContent")))
    return text if not shown else shown if text.startswith(shown) or "@" in shown else ""
