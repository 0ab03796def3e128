"""The stored transcripts of one name that a file may continue, found without looking at each of them."""

from collections import defaultdict

from capsulekit.config.context import Context
from capsulekit.ingest.read_so_far import ReadSoFar
from capsulekit.readers.streams import Stream
from capsulekit.store import transcripts
from capsulekit.store.transcripts import TranscriptRow

FEW = 8  # so many are quicker to try one by one


class Namesakes:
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
