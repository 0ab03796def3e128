"""Running other programs so that none outlives its time or floods us."""

import atexit
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import psutil

MAX_OUTPUT_BYTES = 2**20


class Family:
    """A command and all that it starts, known by a mark in their environment even after they leave its group."""

    def __init__(self, token: str | None = None) -> None:
        self._mark = f"CAPSULE_FAMILY_{token or os.urandom(8).hex()}"

    def environment(self) -> dict[str, str]:
        return {**os.environ, self._mark: "1"}

    def members(self) -> "list[psutil.Process]":
        import psutil

        return [
            process for process in psutil.process_iter(["environ"]) if self._mark in (process.info["environ"] or ())
        ]

    def signal(self, number: int, leader: int | None = None) -> None:
        """Signals every member once, and the whole process group of `leader`."""
        for member in self.members():
            with suppress(ProcessLookupError, PermissionError):
                if os.getpgid(member.pid) != leader:
                    os.kill(member.pid, number)
        if leader:
            signal_group(leader, number)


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
                family.signal(signal.SIGKILL)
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
