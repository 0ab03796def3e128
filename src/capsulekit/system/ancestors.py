"""The processes above this one, by which a hook or a command knows the client that started it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_SHELLS = ("sh", "bash", "dash", "zsh", "fish", "ksh", "ash")
_PROC = Path("/proc")


class Process(NamedTuple):
    pid: int
    name: str = ""
    parent: int = 0
    started: str = ""  # which tells it from a later process with the same number
    arguments: tuple[str, ...] = ()

    @property
    def identity(self) -> str:
        return f"{os.uname().nodename}:{self.pid}:{self.started}"


def ancestors() -> Iterator[Process]:
    """The nearest first, without the shells among them."""
    pid = os.getppid()
    while pid > 0:
        found = process(pid)
        if found.name not in _SHELLS:
            yield found
        pid = found.parent


def process(pid: int) -> Process:
    """One that is gone or hidden has only its number. Linux is read directly, since psutil is slow to load."""
    if not (_PROC / "self").exists():
        return _by_psutil(pid)
    with suppress(OSError):
        head, _, tail = (_PROC / f"{pid}/stat").read_text("utf-8", errors="replace").rpartition(") ")
        arguments = os.fsdecode((_PROC / f"{pid}/cmdline").read_bytes()).split("\0")
        fields = tail.split()
        return Process(pid, head.partition("(")[2], int(fields[1]), fields[19], tuple(arguments))
    return Process(pid)


def _by_psutil(pid: int) -> Process:
    import psutil

    with suppress(psutil.Error):
        found = psutil.Process(pid)
        return Process(pid, found.name(), found.ppid(), str(found.create_time()), tuple(found.cmdline()))
    return Process(pid)
