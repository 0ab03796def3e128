"""Numbered records from a file or a client's database, from a bookmark on, within the limits that keep memory flat."""

import json
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from capsulekit.errors import BadInput, BrokenRecord
from capsulekit.readers import MISSHAPEN, Record
from capsulekit.readers.places import opened_file
from capsulekit.readers.reader import TableReader, opened_database

MAX_RECORD_BYTES = 32 * 2**20
MAX_DEPTH = 200
_EDGE_BYTES = 2**16
_TOO_LONG = f"it is over the limit of {MAX_RECORD_BYTES // 2**20} MiB"


class Bookmark(NamedTuple):
    """How far a file has been read, and enough to know it again."""

    offset: int = 0
    lines: int = 0
    checksum: int = 0  # of all that was read
    edges: int = 0  # of its first and last bytes
    modified: float = 0


class Stream:
    is_half_written = False  # its last line waits for its end

    def __init__(self, path: Path) -> None:
        self._path, self._read = path, Bookmark()

    def records(self, bookmark: Bookmark) -> Iterator[tuple[int, Any]]:
        """Each new record with its number. A `BrokenRecord` stands for one that cannot be read."""
        raise NotImplementedError

    def bookmark(self) -> Bookmark:
        """Just after the last record given out."""
        return self._read

    def checksums(self) -> Iterator[int]:
        """Each that a bookmark in this file can have."""
        yield 0

    def continues(self, bookmark: Bookmark) -> bool:
        """Whether the file still starts with what was read."""
        return bookmark.checksum in self.checksums()


class Lines(Stream):
    """The physical lines of a text or JSON Lines file, which may be packed."""

    def __init__(self, path: Path, *, as_json: bool) -> None:
        super().__init__(path)
        self._as_json, self._modified = as_json, path.stat().st_mtime

    def continues(self, bookmark: Bookmark) -> bool:
        with opened_file(self._path) as file:
            size = file.seek(0, os.SEEK_END)
            if size < bookmark.offset or self._edges(bookmark.offset) != bookmark.edges:
                return False
            file.seek(0)
            if size == bookmark.offset and self._modified != bookmark.modified:  # not grown, yet changed: look closely
                checksum = 0
                while chunk := file.read(2**20):
                    checksum = zlib.crc32(chunk, checksum)
                return checksum == bookmark.checksum
            file.seek(max(bookmark.offset - 1, 0))
            seam = file.read(2)
        # A last line of text with no line end was taken as whole. If it has grown, it was not.
        return self._as_json or not bookmark.offset or len(seam) < 2 or b"\n" in seam or b"\r" in seam

    def records(self, bookmark: Bookmark) -> Iterator[tuple[int, Any]]:
        self._read = bookmark
        with opened_file(self._path) as file:
            file.seek(bookmark.offset)
            while raw := file.readline(MAX_RECORD_BYTES + 1):
                is_too_long = len(raw) > MAX_RECORD_BYTES
                record = BrokenRecord(_TOO_LONG) if is_too_long else self._parsed(raw)
                checksum = zlib.crc32(raw, self._read.checksum)
                while raw[-1:] != b"\n" and len(raw) > MAX_RECORD_BYTES:
                    raw = file.readline(MAX_RECORD_BYTES + 1)
                    checksum = zlib.crc32(raw, checksum)
                number, is_ended = self._read.lines + 1, raw.endswith(b"\n")
                if not is_ended and isinstance(record, BrokenRecord) and not is_too_long:
                    self.is_half_written = True
                    return
                self._read = Bookmark(file.tell(), self._read.lines + is_ended, checksum)
                if record != "":
                    yield number, record
                if not is_ended:
                    return

    def bookmark(self) -> Bookmark:
        return self._read._replace(edges=self._edges(self._read.offset), modified=self._modified)

    def checksums(self) -> Iterator[int]:
        checksum = 0
        with opened_file(self._path) as file:
            while raw := file.readline(MAX_RECORD_BYTES):
                yield zlib.crc32(raw.rstrip(b"\r\n"), checksum)  # it was the last line, and had no end yet
                checksum = zlib.crc32(raw, checksum)
                yield checksum

    def _parsed(self, raw: bytes) -> Any:
        try:
            text = raw.decode().removeprefix("\ufeff").strip()
            return _object(json.loads(text)) if self._as_json and text else text
        except UnicodeDecodeError:
            return BrokenRecord("it is not UTF-8 text; save the file as UTF-8")
        except ValueError as error:
            return BrokenRecord(f"it is not JSON ({getattr(error, 'msg', error)})")
        except RecursionError:
            return BrokenRecord("it is nested too deeply")

    def _edges(self, offset: int) -> int:
        with opened_file(self._path) as file:
            head = file.read(min(offset, _EDGE_BYTES))
            file.seek(max(offset - _EDGE_BYTES, 0))
            return zlib.crc32(file.read(min(offset, _EDGE_BYTES)), zlib.crc32(head))


class Items(Stream):
    """The entries of a JSON array, numbered from 1 as if each stood on a line."""

    def records(self, bookmark: Bookmark) -> Iterator[tuple[int, Any]]:
        self._read = bookmark
        for read, entry in self._entries():
            if read.lines > bookmark.lines:
                self._read = read
                yield read.lines, _object(entry)

    def checksums(self) -> Iterator[int]:
        return (read.checksum for read, _ in self._entries())

    def _entries(self) -> Iterator[tuple[Bookmark, Any]]:
        checksum = 0
        with self._path.open("rb") as file:
            for number, entry in enumerate(JsonDocument(file).entries(), 1):
                checksum = zlib.crc32(json.dumps(entry, sort_keys=True).encode(), checksum)
                yield Bookmark(file.tell(), number, checksum), entry


class JsonDocument:
    """A JSON array, or an object with a list of `messages`, read an entry at a time."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._entry_bytes = 0
        self.header: dict[str, Any] = {}  # of an object: its other keys, as far as it has been read

    def read(self, size: int) -> bytes:
        self._entry_bytes += size
        if self._entry_bytes > MAX_RECORD_BYTES:
            raise BadInput(f"one of its entries is too large: {_TOO_LONG}. Remove or split that entry.")
        return self._file.read(size).removeprefix(b"\xef\xbb\xbf" if self._entry_bytes == size else b"")

    def entries(self) -> Iterator[Any]:
        import ijson

        events = ijson.basic_parse(self, use_float=True)
        try:
            opening, _ = next(events)
            if opening == "start_array":
                yield from self._array(events)
            while opening == "start_map" and (key := next(events))[0] == "map_key":
                event = next(events)
                if key[1].lower() == "messages" and event[0] == "start_array":
                    yield from self._array(events)
                else:
                    self.header[key[1]] = _value(event, events)
            next(events, None)
        except (ijson.JSONError, UnicodeError, OverflowError) as error:
            cause = str(error).partition("\n")[0][:100]
            raise BadInput(f"it is not valid JSON to its end ({cause}). Repair it or export it again.") from None

    def _array(self, events: Iterator[tuple[str, Any]]) -> Iterator[Any]:
        while (event := next(events))[0] != "end_array":
            yield _value(event, events)
            self._entry_bytes = 1


def _value(first: tuple[str, Any], events: Iterator[tuple[str, Any]], depth: int = 0) -> Any:
    """Built here and not by ijson, whose own builder has no limit on depth."""
    kind, value = first
    if depth > MAX_DEPTH:
        raise BadInput(f"it is nested over {MAX_DEPTH} levels deep, which no transcript is.")
    if kind == "start_map":
        value = {}
        while (event := next(events))[0] != "end_map":
            value[event[1]] = _value(next(events), events, depth + 1)
    elif kind == "start_array":
        value = []
        while (event := next(events))[0] != "end_array":
            value.append(_value(event, events, depth + 1))
    return value


def _object(value: object) -> object:
    return value if isinstance(value, dict) else BrokenRecord("it is not a JSON object")


class Rows(Stream):
    """One session's records, numbered when first seen. A bookmark has a position, and how many there are read."""

    def __init__(self, path: Path, reader: type[TableReader]) -> None:
        super().__init__(path)
        self._reader = reader

    def records(self, bookmark: Bookmark) -> Iterator[tuple[int, Any]]:
        self._read = bookmark
        with opened_database(self._path.parent) as db:
            for number, (position, row) in enumerate(self._reader.rows(db, self._path.name, bookmark.offset)):
                if not isinstance(position, int):
                    raise BadInput(f"a row has {position!r:.40} for its place in the session. Repair the database.")
                if position == bookmark.offset and number < bookmark.edges:
                    continue
                there = self._read.edges + 1 if position == self._read.offset else 1
                self._read = Bookmark(position, self._read.lines + 1, edges=there)
                yield self._read.lines, self._parsed(row)

    def _parsed(self, row: Any) -> Record | BrokenRecord:
        try:
            return self._reader.record(row)
        except MISSHAPEN as error:
            return BrokenRecord(f"its row cannot be read ({error!r:.80})")
