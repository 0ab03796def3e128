"""Transcripts that a client keeps in SQLite. They are opened read-only, and the client may be writing."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, ClassVar

from capsulekit.errors import BadInput, BrokenRecord, NoTranscript
from capsulekit.readers import MISSHAPEN, Origin, Record
from capsulekit.readers.reader import Reader
from capsulekit.readers.streams import Bookmark
from capsulekit.system.files import read_only_uri


class TableReader(Reader):
    tables: ClassVar[frozenset[str]]  # by which its database is known

    @staticmethod
    def origin(record: Any, path: Path) -> Origin | None:
        return None

    @staticmethod
    def sessions(db: sqlite3.Connection) -> dict[str, str]:
        """The folder of each, by its id."""
        raise NotImplementedError

    @staticmethod
    def origin_of(db: sqlite3.Connection, session: str) -> Origin:
        return Origin(session, session)

    @staticmethod
    def rows(db: sqlite3.Connection, session: str, start: int) -> Iterator[tuple[int, Any]]:
        """The finished ones from position `start` on, each with its position, which several may share."""
        raise NotImplementedError

    @staticmethod
    def record(row: Any) -> Record:
        raise NotImplementedError


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(read_only_uri(path, traceless=True), uri=True, timeout=3)) as db:
            db.execute("BEGIN")
            yield db
    except sqlite3.Error as error:
        raise BadInput(f"the database cannot be read ({error}). Try again, or check that it is whole.") from None


def reader_for(db: sqlite3.Connection, readers: list[type[Reader]]) -> type[TableReader]:
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    for reader in readers:
        if issubclass(reader, TableReader) and reader.tables <= tables:
            return reader
    raise NoTranscript("it is a SQLite database, and holds the sessions of no client that we know.")


class Rows:
    """One session's records, numbered when first seen. A bookmark has a position, and how many there are read."""

    def __init__(self, path: Path, reader: type[TableReader]) -> None:
        self._path, self._reader, self._read = path, reader, Bookmark()

    def continues(self, bookmark: Bookmark) -> bool:
        return True

    def records(self, bookmark: Bookmark) -> Iterator[tuple[int, Any]]:
        self._read = bookmark
        with opened(self._path.parent) as db:
            for number, (position, row) in enumerate(self._reader.rows(db, self._path.name, bookmark.offset)):
                if not isinstance(position, int):
                    raise BadInput(f"a row has {position!r:.40} for its place in the session. Repair the database.")
                if position == bookmark.offset and number < bookmark.edges:
                    continue
                there = self._read.edges + 1 if position == self._read.offset else 1
                self._read = Bookmark(position, self._read.lines + 1, edges=there)
                yield self._read.lines, self._parsed(row)

    def bookmark(self) -> Bookmark:
        return self._read

    def checksums(self) -> Iterator[int]:
        return iter([0])

    def _parsed(self, row: Any) -> Record | BrokenRecord:
        try:
            return self._reader.record(row)
        except BrokenRecord as error:
            return error
        except MISSHAPEN as error:
            return BrokenRecord(f"its row cannot be read ({error!r:.80})")
