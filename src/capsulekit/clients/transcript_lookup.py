"""Finds a call's records in a transcript, or its folder, without reading all of it."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO, Any

from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import Message
from capsulekit.readers.reader import Reader

_LOOK_BACK, _LOOK_AHEAD = 2**18, 2**25


def endings_by_id(call: Call, reader: Reader) -> list[Ending]:
    """The results that the reader finds in the records that name the call."""
    return endings_in(records_with(call.id, Path(call.transcript), max(call.offset - _LOOK_BACK, 0)), call, reader)


def endings_in(records: Iterable[Any], call: Call, reader: Reader) -> list[Ending]:
    endings = []
    for record in records:
        for entry in reader.read(0, record):
            if not isinstance(entry, Message) or entry.call_id != call.id:
                continue
            if entry.role == "result" and entry.kind != "started":
                endings.append(Ending(entry.kind or "error", entry.text))
    return endings


def records_with(text: str, transcript: Path, start: int) -> Iterator[Any]:
    with transcript.open("rb") as file:
        file.seek(start)
        lines = file.read(_LOOK_AHEAD).split(b"\n")
    for line in lines:
        if text.encode() in line:
            with suppress(ValueError):  # the first and the last may be parts of lines
                yield json.loads(line)


def with_folders(files: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    """Each JSON Lines file that names a `cwd` near its start."""
    for path in sorted(filter(Path.is_file, files)):
        with _opened(path) as file, suppress(ValueError):
            for line in islice(file, 30):
                if found := re.search(rb'"cwd": ?("(?:[^"\\]|\\.){1,2000}+")', line):
                    yield path, json.loads(found[1])
                    break


def in_databases(files: Iterable[Path]) -> Iterator[tuple[Path, str]]:
    from capsulekit.readers.recognising import Sessions, recognise

    for found in map(recognise, sorted(filter(Path.is_file, files))):
        yield from found.folders.items() if isinstance(found, Sessions) else ()


def _opened(path: Path) -> IO[bytes]:
    if path.suffix != ".zst":
        return path.open("rb")
    from capsulekit.readers.compressed import unpacking

    return unpacking(path)
