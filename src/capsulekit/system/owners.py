"""Who holds a claim, and whether any of its processes still lives."""

import fcntl
import os
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from capsulekit.errors import StoreError
from capsulekit.system.files import make_private_folder
from capsulekit.system.processes import FAMILY_PREFIX, environments, is_alive

_START_TIME_ERROR = 1  # Linux counts from a boot time in whole seconds


class Owner(NamedTuple):
    token: str
    host: str | None = None  # None for a claim that never had a process
    pid: int | None = None  # None once the process has let go


def new_token() -> str:
    return os.urandom(8).hex()


def this_host() -> str:
    """With a mark of its process table, since containers and cloned machines may share a name."""
    with suppress(OSError):
        table = Path("/proc/sys/kernel/random/boot_id").read_text() + str(Path("/proc/self/ns/pid").readlink())
        return f"{os.uname().nodename}/{zlib.crc32(table.encode()):08x}"
    return os.uname().nodename


class Presence:
    """A locked file that stands for this process. The kernel unlocks it when all who inherited it are dead."""

    def __init__(self, state: Path) -> None:
        self.owner = Owner(new_token(), this_host(), os.getpid())
        self._path = _lock_path(state, self.owner)
        try:
            (make_private_folder(state) / "owners").mkdir(exist_ok=True)
            self.descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError as error:
            raise StoreError(f"cannot create {self._path}: {error.strerror}. Check permissions and space.") from None
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        os.close(self.descriptor)
        if not isinstance(error, StoreError):  # else the store may still name us, and the unlocked file says we left
            _remove_if_unlocked(self._path)


class Owners:
    """One look at this machine's processes."""

    def __init__(self, state: Path) -> None:
        self._state = state

    def holds(self, owner: Owner) -> bool | None:
        """Whether the owner's own process lives. None if it has none on this machine, so that only a lease can tell."""
        if owner.host is None:
            return None
        locked = _is_locked(_lock_path(self._state, owner))
        if locked is not None or owner.host != this_host():
            return locked
        return False if owner.pid is None else _exists(owner.pid)

    def lives(self, owner: Owner) -> bool | None:
        """The same for the owner with all that it started. None if some of those may be out of our sight."""
        holds = self.holds(owner)
        if holds is not False:
            return holds
        import psutil

        marks, latest_hidden = self._census
        if FAMILY_PREFIX + owner.token in marks:
            return True
        try:
            claimed_at = _lock_path(self._state, owner).stat().st_mtime
        except FileNotFoundError:  # it left in good order
            return False
        if owner.host != this_host():  # another process table shares this folder, unless the machine has restarted
            return None if claimed_at > psutil.boot_time() else False
        return None if latest_hidden >= claimed_at else False

    def bury(self, owner: Owner) -> None:
        """Clears away the file of an owner that was killed."""
        if owner.host:
            _remove_if_unlocked(_lock_path(self._state, owner))

    @cached_property
    def _census(self) -> tuple[set[str], float]:
        """The marks in all environments, and when the last of this user's processes started that hides its own."""
        import psutil

        marks, latest_hidden = set[str](), 0.0
        for process, environment in environments():
            marks.update(environment or ())
            if environment is None or (not environment and psutil.MACOS):  # it hides that of its own programs
                with suppress(psutil.Error):
                    if process.uids().real == os.getuid() and is_alive(process):
                        latest_hidden = max(latest_hidden, process.create_time() + _START_TIME_ERROR)
        return marks, latest_hidden


def _lock_path(state: Path, owner: Owner) -> Path:
    return state / "owners" / Path(owner.token).name


def _is_locked(path: Path) -> bool | None:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return None
    return False


def _remove_if_unlocked(path: Path) -> None:
    if _is_locked(path) is False:
        path.unlink(missing_ok=True)


def _exists(pid: int) -> bool | None:
    import psutil

    try:
        return is_alive(psutil.Process(pid))
    except psutil.NoSuchProcess:
        return False
    except psutil.AccessDenied:
        return None
