"""Reading the files that people write, replacing the ones we write, telling SQLite's, and walking a folder."""

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from stat import S_ISREG

from capsulekit.errors import BadInput, CapsuleError, StoreError

MAX_HANDWRITTEN_BYTES = 2**21
_NOT_STATE = frozenset(
    (
        *(".git", ".hg", ".svn", ".capsule", ".idea", ".vscode", ".terraform"),
        *("node_modules", "bower_components", "vendor", "site-packages", "venv", ".venv", ".tox", ".nox", ".cargo"),
        *("__pycache__", ".cache", ".hypothesis", ".gradle", ".next", ".npm", ".yarn", "target", "dist", "build"),
    )
)


def user_path(written: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(written))  # noqa: PTH111 - Path's own raises on a name such as ~notes.md


def read_handwritten(path: Path) -> str:
    """The text of a file that a person keeps, whatever its line ends and with or without a BOM."""
    try:
        status = path.stat()
        if not S_ISREG(status.st_mode):
            raise BadInput(f"{path} is not a regular file. Name a text file.")
        if status.st_size > MAX_HANDWRITTEN_BYTES:
            raise BadInput(f"{path} is over the limit of 2 MiB. Keep the part that matters in a smaller file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def replace(path: Path, text: str, mode: int | None = None, *, provided: Callable[[], bool] = lambda: True) -> None:
    """Writes the file so that a reader sees the old text or the new, never a part. `provided` has the last word."""
    draft = path.with_name(f"{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(text.encode())
            if mode or path.exists():
                draft.chmod(mode or path.stat().st_mode)
            if provided():
                draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise CapsuleError(
            f"cannot write {path}: {error.strerror}. Check the folder's permissions and space."
        ) from None


def remove(path: Path) -> None:
    """With each draft of it that a killed `replace` has left."""
    for file in (path, *path.parent.glob(f"{path.name}.{'[0-9a-f]' * 8}.tmp")):
        file.unlink(missing_ok=True)


def birth_of(path: Path) -> int:
    """When it was made, in nanoseconds, which no renaming changes. 0 if the file system does not keep that."""
    if sys.platform != "linux":
        return int(path.stat().st_birthtime * 1e9)
    import ctypes  # Python has no statx(2)

    status, here, birth = (ctypes.c_uint32 * 64)(), -100, 0x800  # struct statx, AT_FDCWD and STATX_BTIME
    statx = getattr(ctypes.CDLL(None), "statx", None)
    is_known = statx and statx(here, bytes(path), 0, birth, status) == 0 and status[0] & birth
    return int(status[20] * 10**9 + status[22]) if is_known else 0


def is_sqlite(path: Path) -> bool:
    return _header(path).startswith(b"SQLite format 3\0")


def read_only_uri(database: Path, *, traceless: bool) -> str:
    """Even a reader creates the side files of a WAL database. With none there, nobody has it open, so it needs none."""
    is_in_use = any(Path(f"{database.resolve()}-{side}").exists() for side in ("wal", "journal"))
    is_at_rest = traceless and not is_in_use and _header(database)[18:] == b"\2"
    return f"{database.absolute().as_uri()}?mode=ro&immutable={int(is_at_rest)}"


def _header(database: Path) -> bytes:
    with database.open("rb") as file:
        return file.read(19)


def make_private_folder(folder: Path) -> Path:
    """A folder of ours, which only the user can read and git ignores."""
    ignore = folder / ".gitignore"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not ignore.exists() or not ignore.stat().st_size:
            ignore.write_text("*\n")
    except OSError as error:
        raise StoreError(f"cannot create {folder}: {error.strerror}. Check the permissions and free space.") from None
    return folder


def walk(
    root: Path, unreadable: Callable[[OSError], None], left_out: Callable[[Path], None] = lambda _: None
) -> Iterator[tuple[Path, list[os.DirEntry[str]]]]:
    """Each folder with its files and links, nearest first. Leaves out dependencies and caches, and follows no link."""
    folders = [root]
    for folder in folders:
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            unreadable(error)
            continue
        if folder != root and any(entry.name in ("pyvenv.cfg", "CACHEDIR.TAG", "conda-meta") for entry in entries):
            continue
        inner = {entry.name for entry in entries if entry.is_dir(follow_symlinks=False)}
        for name in sorted(inner):
            if name in _NOT_STATE or name.endswith("_cache"):
                left_out(folder / name)
            else:
                folders.append(folder / name)
        yield folder, [entry for entry in entries if entry.name not in inner]
