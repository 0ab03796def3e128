"""Running other programs so that none outlives its time or floods us."""

import atexit
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import psutil

MAX_OUTPUT_BYTES = 2**20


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


class Captured(NamedTuple):
    output: str
    errors: str
    status: int
    cut_off: bool

    @property
    def complaint(self) -> str:
        """How the command failed, in its own last words."""
        last_words = (self.errors.strip() or self.output.strip()).rpartition("\n")[2]
        return f"exit status {self.status}" + (f": {last_words}" if last_words else "")


def capture(command: Sequence[str], folder: Path, timeout: float) -> Captured:
    """Runs a command for its output, then ends all that it started. Raises `TimeoutError` when time runs out."""
    family = Family()
    with subprocess.Popen(
        command,
        cwd=folder,
        env=family.environment(),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    ) as process:

        def end() -> None:
            if process.poll() is None:
                family.end(0, process)
            signal_group(process.pid, signal.SIGKILL)

        atexit.register(end)  # callers are daemon threads, whose `finally` does not run on Ctrl-C
        try:
            output, errors = _drain(process, time.monotonic() + timeout)
        finally:
            end()
            atexit.unregister(end)
    cut_off = len(output) > MAX_OUTPUT_BYTES
    return Captured(output.decode(errors="replace"), errors.decode(errors="replace"), process.returncode, cut_off)


def _drain(process: subprocess.Popen[bytes], deadline: float) -> tuple[bytearray, bytearray]:
    output, errors = bytearray(), bytearray()
    with selectors.DefaultSelector() as pipes:
        for pipe, collected in ((process.stdout, output), (process.stderr, errors)):
            assert pipe
            pipes.register(pipe, selectors.EVENT_READ, collected)
        while len(output) <= MAX_OUTPUT_BYTES:
            if time.monotonic() > deadline:
                raise TimeoutError
            # A background child may hold the pipes open for ever, so the command's own exit ends the wait.
            ended = process.poll() is not None
            ready = pipes.select(0 if ended else 0.02 if pipes.get_map() else 0.001)
            if ended and not ready:
                break
            for key, _ in ready:
                chunk = os.read(key.fd, 65536)
                key.data.extend(chunk)
                if not chunk:
                    pipes.unregister(key.fileobj)
            del errors[:-65536]
    return output, errors
