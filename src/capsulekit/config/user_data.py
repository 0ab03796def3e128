"""The user's data folder: a workspace for each project that has none of its own, and what the user has decided.

Each hook comes through here, so a fact is a file or a link, and is read with one system call.
"""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from capsulekit.system.files import read_handwritten, replace, user_path
from capsulekit.system.worktrees import checkout_of, in_main_worktree

PROJECT_FILE = "project"  # in a personal workspace; it names the folder


def data_folder() -> Path:
    return Path(os.environ.get("XDG_DATA_HOME") or user_path("~/.local/share")) / "capsulekit"


def user_state_folder() -> Path:
    """Ours among the user's own files, beyond the reach of `git pull` and `git clean`."""
    return Path(os.environ.get("XDG_STATE_HOME") or user_path("~/.local/state")) / "capsulekit"


def everywhere_folder() -> Path:
    return data_folder() / "everywhere"


def key_of(folder: Path) -> str:
    path = os.fsencode(folder)
    return f"{folder.name[:40]}-{zlib.crc32(path):08x}{zlib.adler32(path):08x}"


def top_of(folder: Path) -> Path:
    """The top of its worktree, or itself. A repository of the whole home folder does not make all of it one project."""
    top = checkout_of(folder)
    return top if top and top != user_path("~").resolve() else folder


def root_of(folder: Path) -> Path:
    """The one folder that stands for a repository with all its worktrees."""
    return in_main_worktree(top_of(folder))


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


def personal_workspace(root: Path) -> Path | None:
    link = _place(root)
    return link.resolve() if link.is_dir() else None


def start_personal_workspace(root: Path, files: dict[str, str]) -> Path:
    """Of two hooks that race, both get the workspace of the first."""
    folder = data_folder() / "projects" / f"{root.name[:40]}-{os.urandom(4).hex()}"
    folder.mkdir(mode=0o700, parents=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    (folder / PROJECT_FILE).write_bytes(os.fsencode(root))
    if _place(root).is_symlink() and not _place(root).exists():  # its workspace was deleted
        forget_place(root)
    if not _link(_place(root), folder):
        for file in folder.iterdir():
            file.unlink()
        folder.rmdir()
    return _place(root).resolve()


def project_of(workspace: Path) -> Path | None:
    """None unless it is a personal workspace."""
    is_personal = workspace.parent == (data_folder() / "projects").resolve() and (workspace / PROJECT_FILE).is_file()
    return Path(os.fsdecode((workspace / PROJECT_FILE).read_bytes())) if is_personal else None


def move_place(old: Path, new: Path) -> None:
    workspace = _place(old).resolve()
    (workspace / PROJECT_FILE).write_bytes(os.fsencode(new))
    forget_place(new)
    _place(old).rename(_place(new))


def forget_place(root: Path) -> None:
    _place(root).unlink(missing_ok=True)


def approve_config(main: Path) -> None:
    _link(data_folder() / "approved" / key_of(main), main)


def is_config_approved(main: Path) -> bool:
    return (data_folder() / "approved" / key_of(main)).is_symlink()


def approved_sources_file(folder: Path) -> Path:
    from hashlib import sha256

    return user_state_folder() / "approved" / sha256(os.fsencode(folder)).hexdigest()[:32]


def known_workspaces() -> list[Path]:
    """The personal ones, and the approved ones that are still there."""
    links = (link for name in ("places", "approved") for link in (data_folder() / name).glob("*"))
    return sorted({link.resolve() for link in links if (link / "capsule.toml").is_file()})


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


def _place(root: Path) -> Path:
    return data_folder() / "places" / key_of(root)


def _link(link: Path, target: Path) -> bool:
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(target)
        return True
    return False
