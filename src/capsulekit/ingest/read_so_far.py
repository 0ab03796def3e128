"""How far a transcript has been read, as it is stored, and which stored transcript a file may continue."""

from collections import defaultdict
from typing import Any

import msgspec

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.readers.reader import Reader, readers
from capsulekit.readers.streams import Bookmark, Stream
from capsulekit.store import transcripts
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.text.markers import without_private
from capsulekit.text.redact import redact_within, within

FEW = 8  # so many are quicker to try one by one


class _Stored(msgspec.Struct):
    bookmark: Bookmark
    reader: dict[str, Any]  # its state, and under "type" the id of its format


class ReadSoFar:
    def __init__(self, bookmark: Bookmark, reader: Reader) -> None:
        self.bookmark, self.reader = bookmark, reader

    @classmethod
    def decoded(cls, text: str) -> "ReadSoFar":
        stored = msgspec.json.decode(text, type=_Stored)
        format_id = str(stored.reader.get("type"))
        if format_id not in readers():
            raise BadInput(f"it was stored in the format {format_id[:40]!r}, which a later release reads. Upgrade.")
        return cls(stored.bookmark, msgspec.convert(stored.reader, readers()[format_id]))

    def encoded(self) -> str:
        """A reader's state holds raw text, so it is redacted too."""
        format_id = next(name for name, kind in readers().items() if kind is type(self.reader))
        state = {"type": format_id, **redact_within(within(msgspec.to_builtins(self.reader), without_private))}
        return msgspec.json.encode(_Stored(self.bookmark, state)).decode()

    def without_text(self) -> "ReadSoFar":
        """Only enough to know the file again."""
        return ReadSoFar(self.bookmark, type(self.reader)())


class Namesakes:
    """The stored transcripts of one name, searched without looking at each of them."""

    def __init__(self, context: Context, stem: str) -> None:
        self._context, self._stem = context, stem
        self._by_checksum: defaultdict[int, list[str]] = defaultdict(list)  # of what has been read of each
        self._last_id = 0

    def count(self) -> int:
        return transcripts.count_with_stem(self._context.db, self._stem)

    def at(self, path: str) -> list[TranscriptRow]:
        """Those that were last read from there, and those that were forgotten."""
        return transcripts.at_path_or_forgotten(self._context.db, self._context.agent, self._stem, path)

    def like(self, stream: Stream) -> list[TranscriptRow]:
        """Those that it may be a moved or grown copy of."""
        db, agent = self._context.db, self._context.agent
        if self.count() <= FEW:
            return transcripts.with_stem(db, agent, self._stem)
        for row in transcripts.with_stem(db, agent, self._stem, after=self._last_id):
            self._last_id = row.id
            if row.progress:
                self._by_checksum[ReadSoFar.decoded(row.progress).bookmark.checksum].append(row.name)
        names = {name for checksum in stream.checksums() for name in self._by_checksum.get(checksum, ())}
        return sorted(filter(None, (transcripts.named(db, name) for name in names)))
