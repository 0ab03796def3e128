"""How far a transcript has been read, as it is stored with the transcript."""

from dataclasses import dataclass
from typing import Any

import msgspec

from capsulekit.errors import BadInput
from capsulekit.readers.reader import Reader, id_of, readers
from capsulekit.readers.streams import Bookmark
from capsulekit.text.redact import redact_within


class _Stored(msgspec.Struct):
    bookmark: Bookmark
    reader: dict[str, Any]  # its state, and under "type" the id of its format


@dataclass
class ReadSoFar:
    bookmark: Bookmark
    reader: Reader

    @classmethod
    def decoded(cls, text: str) -> "ReadSoFar":
        stored = msgspec.json.decode(text, type=_Stored)
        format_id = str(stored.reader.get("type"))
        if format_id not in readers():
            raise BadInput(f"it was stored in the format {format_id[:40]!r}, which a later release reads. Upgrade.")
        return cls(stored.bookmark, msgspec.convert(stored.reader, readers()[format_id]))

    def encoded(self) -> str:
        """A reader's state holds raw text, so it is redacted too."""
        state = {"type": id_of(self.reader), **redact_within(msgspec.to_builtins(self.reader))}
        return msgspec.json.encode(_Stored(self.bookmark, state)).decode()

    def without_text(self) -> "ReadSoFar":
        """Only enough to know the file again."""
        return ReadSoFar(self.bookmark, type(self.reader)())
