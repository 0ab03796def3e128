"""The base of text formats in which a turn runs over several lines, and is one message at its first."""

from collections.abc import Iterable
from typing import ClassVar

from capsulekit.readers import Entry, Message
from capsulekit.readers.reader import Reader
from capsulekit.text.markers import without_injections

_LONGEST_HELD = 50_000


class TurnReader(Reader):
    reads_json: ClassVar[bool] = False

    role: str = "log"
    speaker: str | None = None
    at: float | None = None
    held: Message | None = None
    held_until: int = 0

    def begin(self, role: str, speaker: str | None = None) -> Iterable[Entry]:
        self.role, self.speaker = role, speaker
        return self.flush()

    def add(self, line: int, text: str) -> Iterable[Entry]:
        if self.held:
            gap = "\n" if line == self.held_until + 1 else "\n\n"
            self.held = self.held._replace(text=self.held.text + gap + text)
        else:
            self.held = Message(
                line, self.role, text, self.at, None, self.speaker, "ok" if self.role == "result" else None
            )
        self.held_until = line
        return self.flush() if len(self.held.text) > _LONGEST_HELD else ()

    def flush(self) -> Iterable[Entry]:
        held, self.held = self.held, None
        return [held._replace(text=without_injections(held.text))] if held else []
