"""The last lines of a file, and how long ago it changed."""

import time
from pathlib import Path

from capsulekit.errors import SourceError
from capsulekit.sources import LocalState, Reading, Request, Scope
from capsulekit.system.clock import ago, seconds
from capsulekit.text.redact import redact

_TAIL_BYTES = 2**18


class FileSource(LocalState):
    path: str
    tail: bool = True
    stale_after: str | float | None = None

    def __post_init__(self) -> None:
        if self.stale_after is not None:
            seconds(self.stale_after)

    @property
    def scope(self) -> Scope:
        window = "its age and its last lines" if self.tail else "its age only"
        return Scope([self.path], window, limit=5, is_age_only=not self.tail)

    def __call__(self, request: Request) -> Reading:
        path, now = request.path(self.path), time.time()
        if not path.is_file():
            raise SourceError(f"{self.path} does not exist or is not a regular file")
        status = path.stat()
        fresh = None if self.stale_after is None else now - status.st_mtime <= seconds(self.stale_after)
        summary = f"{'STALE: ' if fresh is False else ''}{self.path} changed {ago(status.st_mtime, now)}."
        if not self.tail:
            return Reading(summary=summary, up=fresh)
        text, is_whole = tail_of(path, _TAIL_BYTES)
        lines = [line for line in redact(text).splitlines()[0 if is_whole else 1 :] if line.strip()]
        return Reading(lines, summary, exact=is_whole, newest_last=True, up=fresh)


def tail_of(path: Path, most_bytes: int) -> tuple[str, bool]:
    """With whether that is all of the file."""
    with path.open("rb") as file:
        start = file.seek(max(path.stat().st_size - most_bytes, 0))
        return file.read(most_bytes).decode("utf-8-sig", errors="replace"), not start
