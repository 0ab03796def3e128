"""Where a transcript is, and how it is opened: a file of its own, or DATABASE/SESSION in a client's database."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import IO, Any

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


def zstandard() -> Any:
    """Codex keeps old rollouts in it, and OpenClaw large entries."""
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def opened_file(path: Path) -> IO[bytes]:
    """Unpacked, if it is in Zstandard."""
    return io.BufferedReader(zstandard().ZstdFile(path), 2**16) if is_packed(path) else path.open("rb")


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x28\xb5\x2f\xfd"
