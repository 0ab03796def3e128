"""The user's data folder: a workspace for each project that has none of its own, and what the user has decided.

Each hook comes through here, so a fact is a file or a link, and is read with one system call. A project's facts are
filed under what it is `known_as`.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from capsulekit.system.files import read_handwritten, replace, user_path
from capsulekit.system.worktrees import in_main_worktree

PROJECT_FILE = "project"  # in a personal workspace; it names the folder


def data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or user_path("~/.local/share"), "capsulekit")


def user_state_folder() -> Path:
    """Ours among the user's own files, beyond the reach of `git pull` and `git clean`."""
    return Path(os.environ.get("XDG_STATE_HOME") or user_path("~/.local/state")) / "capsulekit"


def everywhere_folder() -> Path:
    return data_folder() / "everywhere"


def key_of(folder: Path) -> str:
    path = os.fsencode(folder)
    return f"{folder.name[:40]}-{zlib.crc32(path):08x}{zlib.adler32(path):08x}"


def connected_clients() -> list[str]:
    """Those that `connect --user` has connected."""
    folder = data_folder() / "connected"
    return sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []


def set_connected(client: str, *, connected: bool) -> None:
    mark = data_folder() / "connected" / client
    if connected:
        replace(mark, "")
    else:
        mark.unlink(missing_ok=True)


def personal_workspace(known_as: Path) -> Path | None:
    link = _place(known_as)
    return link.resolve() if link.is_dir() else None


def personal_workspaces() -> list[Path]:
    return [link.resolve() for link in (data_folder() / "places").glob("*") if (link / "capsule.toml").is_file()]


def start_personal_workspace(known_as: Path, root: Path, config: str) -> Path:
    """Of two hooks that race, both get the workspace of the first."""
    folder, place = data_folder() / "projects" / f"{root.name[:40]}-{os.urandom(4).hex()}", _place(known_as)
    folder.mkdir(mode=0o700, parents=True)
    (folder / "capsule.toml").write_text(config, encoding="utf-8")
    (folder / PROJECT_FILE).write_bytes(os.fsencode(root))
    if place.is_symlink() and not place.exists():  # its workspace was deleted
        place.unlink(missing_ok=True)
    place.parent.mkdir(exist_ok=True)
    try:
        place.symlink_to(Path("..", "projects", folder.name))  # so that a copy of the data folder stands alone
    except FileExistsError:
        for file in folder.iterdir():
            file.unlink()
        folder.rmdir()
    return place.resolve()


def project_of(workspace: Path) -> Path | None:
    """None unless it is a personal workspace."""
    is_personal = workspace.parent == (data_folder() / "projects").resolve() and (workspace / PROJECT_FILE).is_file()
    return Path(os.fsdecode((workspace / PROJECT_FILE).read_bytes())) if is_personal else None


def set_project(workspace: Path, root: Path) -> None:
    with suppress(OSError):  # a sandbox may only read it
        (workspace / PROJECT_FILE).write_bytes(os.fsencode(root))


def move_place(old: Path, new: Path) -> None:
    _place(old).replace(_place(new))


def forget_place(known_as: Path) -> None:
    _place(known_as).unlink(missing_ok=True)


def approval_of(known_as: Path) -> Path:
    """A link to the workspace, which is there while its `capsule.toml` is approved."""
    return data_folder() / "approved" / key_of(known_as)


def approved_workspace(known_as: Path) -> Path | None:
    """Where it was last seen."""
    link = approval_of(known_as)
    return link.readlink() if link.is_symlink() else None


def approved_workspaces() -> list[tuple[str, Path]]:
    """Each with its key, if there is still a folder where it was last seen."""
    return [(link.name, link.resolve()) for link in (data_folder() / "approved").glob("*") if link.is_dir()]


def approved_and_gone(top: Path) -> list[Path]:
    """The workspaces below it whose folder is no longer there."""
    places = (link.readlink() for link in (data_folder() / "approved").glob("*") if link.is_symlink())
    return [place for place in places if place.is_relative_to(top) and not place.exists()]


def link_approved(known_as: Path, main: Path) -> None:
    link = approval_of(known_as)
    draft = link.with_name(f".{os.urandom(4).hex()}")
    link.parent.mkdir(parents=True, exist_ok=True)
    draft.symlink_to(main)
    draft.replace(link)


def excluded() -> list[Path]:
    file = data_folder() / "excluded"
    lines = read_handwritten(file).splitlines() if file.exists() else []
    return [user_path(line.strip()) for line in lines if line.strip()]


def set_excluded(folders: list[Path]) -> None:
    replace(data_folder() / "excluded", "".join(f"{folder}\n" for folder in dict.fromkeys(folders)))


def is_excluded(folder: Path) -> bool:
    folders = excluded()
    places = (folder, in_main_worktree(folder)) if folders else ()
    return any(place.is_relative_to(each) for each in folders for place in places)


def has_left_for_an_excluded_folder(started_in: Path, now_in: Path) -> bool:
    return now_in != started_in and is_excluded(now_in) and not is_excluded(started_in)


def _place(known_as: Path) -> Path:
    return data_folder() / "places" / key_of(known_as)
