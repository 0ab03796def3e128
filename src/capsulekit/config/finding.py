"""The one way in which a workspace is found."""

import os
import stat
from enum import Enum, auto
from pathlib import Path

from capsulekit.config import user_data
from capsulekit.config.paths import CONFIG_FILE, STATE_FOLDER, Paths, StrPath, no_workspace, starting_folder
from capsulekit.system.worktrees import checkout_of


class Seeker(Enum):
    PROGRAM = auto()  # it obeys any `capsule.toml`, since its author chose where it runs
    COMMAND = auto()  # so does this, until a client is connected for the whole user
    CLIENT = auto()  # a hook or the MCP server, which runs in any folder and obeys only what is approved


def find_paths(named: StrPath | None = None, start: StrPath = ".", seeker: Seeker = Seeker.COMMAND) -> Paths:
    """The workspace in `named`, else in `CAPSULE_HOME`, else the nearest one upward, else the personal one."""
    folder = starting_folder(named, start)
    if named or os.environ.get("CAPSULE_HOME"):
        return named_paths(folder)
    found = next((paths for paths in map(Paths.in_folder, (folder, *folder.parents)) if paths.config.exists()), None)
    if found and _is_obeyed(found, folder, seeker):
        return named_paths(found.project)
    waiting = found and found.config
    if not user_data.is_excluded(folder):
        if paths := _personal(folder, seeker):
            return paths._replace(waiting=waiting)
        is_a_project = found or (user_data.top_of(folder) / ".git").exists()
        if seeker is Seeker.CLIENT or (is_a_project and user_data.connected_clients()):
            return _started(folder)._replace(waiting=waiting)
    raise no_workspace(f"in {folder} or above it")


def named_paths(folder: Path) -> Paths:
    if project := user_data.project_of(folder):
        return Paths.personal(folder, project)
    paths = Paths.in_folder(folder)
    if paths.config.exists() or paths.state.exists():  # its guards outlast a deleted `capsule.toml`
        return paths
    if personal := _personal(folder, Seeker.CLIENT):
        return personal
    raise no_workspace(f"in {folder}")


def _is_obeyed(found: Paths, folder: Path, seeker: Seeker) -> bool:
    if seeker is Seeker.PROGRAM or user_data.project_of(found.project):
        return True
    if seeker is Seeker.COMMAND and not (user_data.connected_clients() or _personal(folder, seeker)):
        return True
    if user_data.is_config_approved(found.main):
        return True
    return seeker is Seeker.COMMAND and (_is_in_use(found) or user_data.is_excluded(folder))


def _is_in_use(paths: Paths) -> bool:
    """Its ledger must not change under the scripts that rely on it. A folder that git made is not private like ours."""
    index = (checkout_of(paths.main) or paths.main) / ".git" / "index"
    is_ours = paths.state.is_dir() and stat.S_IMODE(paths.state.lstat().st_mode) == 0o700
    return is_ours and not (index.is_file() and f"{STATE_FOLDER}/".encode() in index.read_bytes())


def _personal(folder: Path, seeker: Seeker) -> Paths | None:
    """Outside git, a project is the folder in which a session started, and a command may run further down."""
    tops = [user_data.top_of(folder)]
    if seeker is not Seeker.CLIENT and not (tops[0] / ".git").exists():
        tops += [above for above in folder.parents if not Path(os.environ.get("HOME", "/")).is_relative_to(above)]
    for top in tops:
        if workspace := user_data.personal_workspace(user_data.root_of(top)):
            return Paths.personal(workspace, top)
    return None


def _started(folder: Path) -> Paths:
    from capsulekit.config.defaults import personal_config

    top = user_data.top_of(folder)
    files = {CONFIG_FILE: personal_config(in_git=(top / ".git").exists())}
    return Paths.personal(user_data.start_personal_workspace(user_data.root_of(top), files), top)
