"""Running a program for its output, so that it neither outlives its time nor floods us."""

import atexit
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from capsulekit.system.processes import Family, signal_group

MAX_OUTPUT_BYTES = 2**20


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


def capture(
    command: Sequence[str], folder: Path, timeout: float, *, given: str = "", environment: Mapping[str, str] = {}
) -> Captured:
    """Runs a command for its output, then ends all that it started. Raises `TimeoutError` when time runs out."""
    family = Family()
    with (
        _input(given) as stdin,
        subprocess.Popen(
            command,
            cwd=folder,
            env={**family.environment(), **environment},
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process,
    ):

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


@contextmanager
def _input(text: str) -> Iterator[int]:
    """A file, since a pipe could fill while the command waits for us to read."""
    if not text:
        yield subprocess.DEVNULL
        return
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield file.fileno()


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
