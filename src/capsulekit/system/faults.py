"""Faults that a hook could not report without breaking its client: logged, and said at the next wake."""

import time
from contextlib import suppress
from pathlib import Path

from capsulekit.errors import StoreError
from capsulekit.store.sqlite import STATE_FOLDER, make_state_folder
from capsulekit.system.clock import iso
from capsulekit.text.lines import one_line

_LOG, _UNSAID = "faults.log", "faults.unsaid"
_LOG_BYTES = 2**16


def log(home: Path, fault: str) -> None:
    line = f"{iso(time.time())} {one_line(fault, 400)}\n".encode()
    with suppress(OSError, StoreError):  # there is nowhere left to tell of it
        path = make_state_folder(home) / _LOG
        if path.exists() and path.stat().st_size > _LOG_BYTES:
            path.write_bytes(path.read_bytes()[-_LOG_BYTES // 2 :].partition(b"\n")[2])
        with path.open("ab") as file:
            file.write(line)
        path.with_name(_UNSAID).write_bytes(line)


def logged(home: Path, name: str = _LOG) -> list[str]:
    """Each starts with its time."""
    path = home / STATE_FOLDER / name
    return path.read_text(encoding="utf-8", errors="replace").splitlines() if path.is_file() else []


def unsaid(home: Path) -> str | None:
    return next(iter(logged(home, _UNSAID)), None)


def mark_said(home: Path) -> None:
    with suppress(OSError):  # then it is said once more
        (home / STATE_FOLDER / _UNSAID).unlink()
