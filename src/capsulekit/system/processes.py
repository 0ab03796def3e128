"""Processes: those that a command has started, and those above this one, among which is the client."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import subprocess

    import psutil


DISTILLING = "CAPSULE_DISTILLING"  # set for the command that distils, whose sessions are none of our business
FAMILY_PREFIX = "CAPSULE_FAMILY_"
_SHELLS = ("sh", "bash", "dash", "zsh", "fish", "ksh", "ash")
_PROC = Path("/proc")


def start_no_blas_threads() -> None:
    """Importing numpy starts them, which takes a tenth of one search. Only for a process that is ours and soon ends."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


class Family:
    """A command and all that it starts, known by a mark in their environment even after they leave its group."""

    def __init__(self, token: str | None = None) -> None:
        self._mark = FAMILY_PREFIX + (token or os.urandom(8).hex())

    def environment(self) -> dict[str, str]:
        return {**os.environ, self._mark: "1"}

    def includes_this_process(self) -> bool:
        return self._mark in os.environ

    def members(self) -> "set[psutil.Process]":
        """Those with the mark, and their descendants, which may have cleared it."""
        import psutil

        members = {process for process, environment in environments() if self._mark in (environment or ())}
        for process in list(members):
            with suppress(psutil.NoSuchProcess):
                members.update(process.children(recursive=True))
        return {process for process in members if process.pid != os.getpid()}

    def end(self, grace: float, leader: "subprocess.Popen[bytes] | None" = None) -> None:
        """Asks all members and the process group of `leader` to end, and kills those left after `grace` seconds."""
        members = self.members()
        if grace:
            _signal_all(members, leader, signal.SIGTERM)
            deadline = time.monotonic() + grace
            while any(map(is_alive, members)) and time.monotonic() < deadline:
                time.sleep(0.01)
        for _ in range(100):  # a member may start another while we kill
            _signal_all(members, leader, signal.SIGKILL)
            if not members or not (members := self.members()):
                break
        if leader:
            leader.wait()


def is_alive(process: "psutil.Process") -> bool:
    import psutil

    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def ending(status: int) -> str:
    """Words for a `returncode`."""
    return f"was killed by signal {-status}" if status < 0 else f"ended with exit status {status}"


def environments() -> "Iterator[tuple[psutil.Process, dict[str, str] | None]]":
    import psutil

    return ((process, process.info["environ"]) for process in psutil.process_iter(["environ"]))


def _signal_all(members: "set[psutil.Process]", leader: "subprocess.Popen[bytes] | None", number: int) -> None:
    for member in filter(is_alive, members):
        with suppress(ProcessLookupError, PermissionError):
            if not leader or os.getpgid(member.pid) != leader.pid:
                os.kill(member.pid, number)
    if leader:
        signal_group(leader.pid, number)


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses to signal a group of zombies
        os.killpg(leader, number)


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
        import psutil

        with suppress(psutil.Error):
            found = psutil.Process(pid)
            return Process(pid, found.name(), found.ppid(), str(found.create_time()), tuple(found.cmdline()))
    with suppress(OSError):
        head, _, tail = (_PROC / f"{pid}/stat").read_text("utf-8", errors="replace").rpartition(") ")
        arguments = os.fsdecode((_PROC / f"{pid}/cmdline").read_bytes()).split("\0")
        fields = tail.split()
        return Process(pid, head.partition("(")[2], int(fields[1]), fields[19], tuple(arguments))
    return Process(pid)
