"""The files that wait in a queue folder, and the latest that have left it."""

import os
import time
from pathlib import Path

from capsulekit.errors import SourceError
from capsulekit.sources import LATEST_CLOSED, LocalState, Reading, Request, Scope, queue_reading
from capsulekit.system.clock import ago


class FolderSource(LocalState):
    path: str
    done: str = ""  # the folder that files move to
    closed: int = LATEST_CLOSED

    @property
    def scope(self) -> Scope:
        return Scope([self.path, self.done] if self.done else [self.path], "the names and ages of its files", limit=12)

    def __call__(self, request: Request) -> Reading:
        now, waiting = time.time(), files_by_age(request.path(self.path))
        left = files_by_age(request.path(self.done))[::-1][: max(self.closed, 0)] if self.done else []
        return queue_reading(
            request.limit,
            [f"{self.done}/{name}, {ago(changed, now)}" for changed, name in left],
            [f"{self.path}/{name}, {ago(changed, now)}" for changed, name in waiting[: request.limit]],
            len(waiting),
            f"{len(waiting)} in {self.path}.",
        )


def files_by_age(folder: Path) -> list[tuple[float, str]]:
    """The oldest first."""
    if not folder.is_dir():
        raise SourceError(f"{folder} does not exist or is not a folder")
    with os.scandir(folder) as entries:
        return sorted((each.stat().st_mtime, each.name) for each in entries if each.is_file() and each.name[0] != ".")
