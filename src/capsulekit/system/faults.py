"""Faults that a hook could not report without breaking its client: logged, and said at the next wake."""

import time
from contextlib import suppress
from pathlib import Path

from capsulekit.errors import StoreError
from capsulekit.system.clock import iso
from capsulekit.system.files import make_private_folder
from capsulekit.text.lines import one_line

LOG, _UNSAID = "faults.log", "faults.unsaid"
_LOG_BYTES = 2**16


def log(state: Path, fault: str) -> None:
    line = f"{iso(time.time())} {one_line(fault, 400)}\n".encode()
    with suppress(OSError, StoreError):  # there is nowhere left to tell of it
        path = make_private_folder(state) / LOG
        if path.exists() and path.stat().st_size > _LOG_BYTES:
            path.write_bytes(path.read_bytes()[-_LOG_BYTES // 2 :].partition(b"\n")[2])
        with path.open("ab") as file:
            file.write(line)
        path.with_name(_UNSAID).write_bytes(line)


def logged(state: Path, name: str = LOG) -> list[str]:
    """Each starts with its time."""
    path = state / name
    return path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []


def unsaid(state: Path) -> str | None:
    lines = logged(state, _UNSAID)
    return lines[0] if lines else None


def mark_said(state: Path) -> None:
    with suppress(OSError):  # then it is said once more
        (state / _UNSAID).unlink()
