"""Where a transcript is: in a file of its own, or in a client's database, which is written DATABASE/SESSION."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from capsulekit.readers import Record

_LOOK_AHEAD = 2**25


def file_of(transcript: Path) -> Path:
    return transcript.parent if transcript.parent.is_file() else transcript


def exists(transcript: Path) -> bool:
    return file_of(transcript).is_file()


def length(transcript: Path) -> int:
    """In bytes; none for a session in a database."""
    return transcript.stat().st_size if transcript.is_file() else 0


def version(transcript: Path) -> int:
    """A number that changes whenever it grows."""
    file = file_of(transcript)
    if file == transcript:
        return length(transcript)
    return max(each.stat().st_mtime_ns for each in (file, Path(f"{file}-wal")) if each.exists())


def records_with(text: str, transcript: Path, start: int) -> Iterator[Record]:
    """Those of a JSON Lines file, from the byte `start` on, without reading all of it."""
    with transcript.open("rb") as file:
        file.seek(start)
        lines = file.read(_LOOK_AHEAD).split(b"\n")
    for line in lines:
        if text.encode() in line:
            with suppress(ValueError):  # the first and the last may be parts of lines
                yield json.loads(line)
