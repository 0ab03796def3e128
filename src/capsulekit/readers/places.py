"""Where a transcript is: in a file of its own, or in a client's database, which is written DATABASE/SESSION."""

from pathlib import Path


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
