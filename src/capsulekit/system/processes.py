"""Finding and ending all the processes that a command has started."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import subprocess

    import psutil


class Family:
    """A command and all that it starts, known by a mark in their environment even after they leave its group."""

    _PREFIX = "CAPSULE_FAMILY_"

    def __init__(self, token: str | None = None) -> None:
        self._mark = self._PREFIX + (token or os.urandom(8).hex())

    @classmethod
    def living(cls) -> set[str]:
        """The token of every family that has a process."""
        names = (name for _, environment in _environments() for name in environment)
        return {name.removeprefix(cls._PREFIX) for name in names if name.startswith(cls._PREFIX)}

    def environment(self) -> dict[str, str]:
        return {**os.environ, self._mark: "1"}

    def includes_this_process(self) -> bool:
        return self._mark in os.environ

    def members(self) -> "set[psutil.Process]":
        """Those with the mark, and their descendants, which may have cleared it."""
        import psutil

        members = {process for process, environment in _environments() if self._mark in environment}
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


def _environments() -> "Iterator[tuple[psutil.Process, dict[str, str]]]":
    import psutil

    return ((process, process.info["environ"] or {}) for process in psutil.process_iter(["environ"]))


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
