"""Faults that a hook could not report without breaking its client: logged, and said at the next wake."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from capsulekit.errors import CapsuleError, StoreError
from capsulekit.system.clock import DAY, iso
from capsulekit.system.files import make_private_folder
from capsulekit.text.lines import one_line

LOG = "faults.log"
_UNSAID = "faults.unsaid"  # a line for each fault since the last wake, which the log may have outgrown
_LOG_BYTES = 2**16


def log(state: Path, fault: str) -> None:
    line = f"{iso(time.time())} {one_line(fault, 400)}\n".encode()
    with suppress(OSError, StoreError):  # there is nowhere left to tell of it
        path = make_private_folder(state) / LOG
        with path.with_name(_UNSAID).open("ab") as tally:
            tally.write(b"\n")
        if path.exists() and path.stat().st_size > _LOG_BYTES:
            path.write_bytes(path.read_bytes()[-_LOG_BYTES // 2 :].partition(b"\n")[2])
        with path.open("ab") as file:
            file.write(line)


def logged(state: Path) -> list[str]:
    """Each starts with its time."""
    path = state / LOG
    return path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []


def of_the_last_day(state: Path) -> list[str]:
    return [line for line in logged(state) if line > iso(time.time() - DAY)]


def unsaid(state: Path) -> tuple[int, list[str]]:
    """How many there were since the last wake, and those of them that the log still has."""
    path = state / _UNSAID
    number = path.read_bytes().count(b"\n") if path.is_file() else 0
    return number, logged(state)[-number:] if number else []


def mark_said(state: Path) -> None:
    with suppress(OSError):  # then they are said once more
        (state / _UNSAID).unlink()


@contextmanager
def logging(state: Path, lead_in: str = "") -> Iterator[None]:
    try:
        yield
    except (CapsuleError, OSError) as error:
        log(state, f"{lead_in}{error}")
