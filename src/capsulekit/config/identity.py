"""Which project a folder belongs to. This is decided here and nowhere else.

A project is known by the path at which it was first seen, wherever it is now. It is recognised by its git folder, or
outside git by its own, as the file system tells one folder from another. A new git folder is the same project if it
stands where that project stood and has its origin or its history. Nothing is written into the project.
"""

import json
import zlib
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from capsulekit.config import user_data
from capsulekit.config.user_data import data_folder, key_of
from capsulekit.errors import CapsuleError
from capsulekit.system import worktrees
from capsulekit.system.files import birth_of, replace, user_path

_REMEMBERED = 8  # projects at one path


class Identity(NamedTuple):
    main: Path  # where the folder is now, in the main worktree
    known_as: Path  # what all that is kept of it is filed under
    perhaps: Path | None  # the same for an earlier project at this path, which it may or may not be


class _Sighting(NamedTuple):
    root: str
    known_as: str
    perhaps: str
    stamp: str  # of its git folder, else of the folder itself
    folder_stamp: str
    origin: int  # a checksum, since the address may hold a password
    commit: str
    witness: str  # quick to read, and while it stays the same so does all else


def home_folder() -> Path:
    return user_path("~").resolve()


def repository_of(folder: Path) -> Path | None:
    """The top of its worktree. A repository of the whole home folder does not make all of it one project."""
    top = worktrees.checkout_of(folder)
    return None if top is None or top == home_folder() else top


def top_of(folder: Path) -> Path:
    """The top of its project's worktree, which for a submodule is further up. Outside git, the folder itself."""
    top = repository_of(folder)
    outer = top and repository_of(top.parent)
    return top_of(outer) if top and outer and worktrees.is_submodule(top, outer) else top or folder


def root_of(folder: Path) -> Path:
    """The one folder that stands for a repository with all its worktrees and submodules."""
    return worktrees.in_main_worktree(top_of(folder))


def identify(folder: Path) -> Identity:
    top = repository_of(folder) or folder
    seen, below = _sighting(top), folder.relative_to(top)
    return Identity(
        Path(seen.root, below), Path(seen.known_as, below), Path(seen.perhaps, below) if seen.perhaps else None
    )


def may_have_a_workspace(folder: Path) -> bool:
    """Outside git, most folders are no project, and looking at one must not make it one."""
    if repository_of(folder) or _seen_at(folder):
        return True
    was_moved_here = folder.is_dir() and _read(str(folder.stat().st_ino))
    return bool(was_moved_here or user_data.personal_workspace(folder) or user_data.approved_workspace(folder))


def known_at(folder: Path) -> list[Path]:
    """What each project that has stood there is known as, the latest first."""
    return [Path(seen.known_as) for seen in _seen_at(folder)] or [folder]


def _sighting(top: Path) -> _Sighting:
    root, git = worktrees.in_main_worktree(top), worktrees.common_folder(top)
    if git is None and (left := worktrees.lost_main_worktree(top)) and (earlier := _seen_at(left)):
        moved = _latest(earlier[0]).root
        return earlier[0]._replace(root=moved if Path(moved).is_dir() else str(top))
    if not (git or root).exists():  # it is about to be made
        return _Sighting(str(root), str(root), "", "", "", 0, "", "")
    commit = worktrees.first_commit(git) if git else ""
    status = (git / "config" if git and (git / "config").exists() else git or root).stat()
    witness, here = f"{status.st_ino} {status.st_ctime_ns} {commit}", _seen_at(root)
    if here and (here[0].root, here[0].witness) == (str(root), witness):
        return here[0]
    if not (data_folder() / "seen").exists():
        _take_over_from_0_2()
        here = _seen_at(root)
    origin = zlib.crc32(worktrees.origin_of(git).encode()) if git else 0
    stamps = _stamp(git or root, commit), _stamp(root, commit) if root.exists() else ""
    new = _Sighting(str(root), str(root), "", *stamps, origin, commit or worktrees.commit_of(top) or "", witness)
    seen = _recognised(new, here, git)
    with suppress(CapsuleError):  # without a data folder, a project is known by its path
        for key in filter(None, (key_of(root), _inode(seen), _history(seen))):
            _write(key, seen)
    return seen


def _take_over_from_0_2() -> None:
    """That release knew projects by their paths. All are looked at now, before any of them moves."""
    with suppress(OSError):
        (data_folder() / "seen").mkdir()
        approved = (home for _, home in user_data.approved_workspaces())
        for folder in (*map(user_data.project_of, user_data.personal_workspaces()), *approved):
            if folder and folder.is_dir():
                identify(folder)


def _recognised(new: _Sighting, here: list[_Sighting], git: Path | None) -> _Sighting:
    itself = (seen for seen in (*_read(_inode(new)), *here) if seen.stamp == new.stamp)
    if same := next(itself, None):
        # With a separate git folder, the worktrees cannot tell which is the main one. The first that was seen stays so.
        stays = git and (Path(same.root).is_relative_to(git) or worktrees.common_folder(Path(same.root)) == git)
        return _continued(same, new._replace(root=same.root) if stays else new)
    verdicts = {seen: _is_renewed(seen, new, git) for seen in here}
    alike = (seen for seen in map(_latest, _read(_history(new))) if _history(seen) == _history(new))
    from_another_disk = (seen for seen in alike if not Path(seen.root).exists())
    if same := next(filter(verdicts.get, here), None) or next(from_another_disk, None):
        return _continued(same, new)
    perhaps = next((seen.known_as for seen in here if verdicts[seen] is None), "")
    return new._replace(known_as=f"{new.root}@{new.stamp}", perhaps=perhaps) if here else new


def _is_renewed(old: _Sighting, new: _Sighting, git: Path | None) -> bool | None:
    """Whether it is a new clone, or the same folder after git came or went. None if that is unclear."""
    is_same_folder = old.folder_stamp == new.folder_stamp != ""
    if old.origin and old.origin == new.origin:
        return True
    if (now := _latest(old)).root != old.root and Path(now.root).exists():  # it lives on there, and this is a sibling
        return False
    if git and old.commit and new.commit:
        shares_history = worktrees.has_commit(git, old.commit)
        return None if is_same_folder and not shares_history else shares_history
    if is_same_folder:
        return True
    return False if old.commit and git else None


def _latest(seen: _Sighting) -> _Sighting:
    """Of the same folder, which may have moved or got another origin since."""
    return next((later for later in _read(_inode(seen)) if later.stamp == seen.stamp), seen)


def _continued(old: _Sighting, new: _Sighting) -> _Sighting:
    if new.root != old.root and Path(old.root) in user_data.excluded():
        user_data.set_excluded([*user_data.excluded(), Path(new.root)])
    origin, commit = new.origin or old.origin, new.commit or old.commit
    return new._replace(known_as=old.known_as, perhaps=old.perhaps, origin=origin, commit=commit)


def _stamp(folder: Path, commit: str) -> str:
    """An inode's number is soon used again. Where the time of its birth is not kept, it counts only in its place."""
    return f"{folder.stat().st_ino}-{birth_of(folder) or zlib.crc32(bytes(folder / commit))}"


def _inode(seen: _Sighting) -> str:
    return seen.stamp.partition("-")[0]


def _history(seen: _Sighting) -> str:
    return seen.commit and f"{seen.commit}-{seen.origin}"


def _seen_at(folder: Path) -> list[_Sighting]:
    return _read(key_of(folder))


def _read(key: str) -> list[_Sighting]:
    """The sightings are filed under each thing that they are looked up by: path, inode and history."""
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError, ValueError, TypeError):
        return [_Sighting(*fields) for fields in json.loads((data_folder() / "seen" / key).read_bytes())]
    return []


def _write(key: str, seen: _Sighting) -> None:
    before = _read(key)
    if before[:1] != [seen] and data_folder().is_absolute():
        others = [each for each in before if each.known_as != seen.known_as]
        replace(data_folder() / "seen" / key, json.dumps([seen, *others][:_REMEMBERED]))
