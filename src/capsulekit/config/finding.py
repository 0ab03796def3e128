"""The one way in which a workspace is found."""

import os
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from capsulekit.config import user_data
from capsulekit.config.identity import Identity, home_folder, identify, may_have_a_workspace, repository_of, top_of
from capsulekit.config.paths import CONFIG_FILE, Paths, StrPath, no_workspace, starting_folder
from capsulekit.system.files import birth_of, read_handwritten
from capsulekit.system.worktrees import in_main_worktree, submodules_of

_MADE_TOGETHER = 10**9  # nanoseconds between a folder's birth and its git folder's, as in a clone


class Seeker(Enum):
    PROGRAM = auto()  # it obeys any `capsule.toml`, since its author chose where it runs
    COMMAND = auto()  # so does this, until `connect` has approved the file or connected a client for the whole user
    CLIENT = auto()  # a hook or the MCP server, which runs in any folder and obeys only what is approved


def find_paths(named: StrPath | None = None, start: StrPath = ".", seeker: Seeker = Seeker.COMMAND) -> Paths:
    """The workspace in `named`, else in `CAPSULE_HOME`, else the nearest one upward, else the personal one."""
    folder = starting_folder(named, start)
    paths = named_paths(folder) if named or os.environ.get("CAPSULE_HOME") else _nearest(folder, seeker)
    if seeker is Seeker.COMMAND and paths.is_held:  # `init` approves too, and that alone holds no command back
        return paths._replace(is_held=bool(user_data.connected_clients()) or paths.approved_sources.exists())
    return paths._replace(is_held=False) if seeker is Seeker.PROGRAM else paths


def named_paths(folder: Path) -> Paths:
    if project := user_data.project_of(folder):
        return Paths.personal(folder, project)
    paths = _own(folder)
    if paths.config.exists() or paths.state.exists():  # its guards outlast a deleted `capsule.toml`
        return paths
    if personal := _personal(top_of(folder)):
        return personal
    raise no_workspace(f"in {folder}")


def known_workspaces() -> list[Path]:
    """Of each project: the personal ones, and the approved ones that are still there."""
    linked = ((key, Paths.in_folder(home)) for key, home in user_data.approved_workspaces())
    still_there = (paths for key, paths in linked if key == user_data.key_of(paths.known_as))
    approved = (paths.project for paths in still_there if paths.config.exists() or paths.approved_config.exists())
    return sorted({*user_data.personal_workspaces(), *approved})


def all_workspaces() -> list[Paths]:
    """This user's: those of the projects, personal ones that no project has now, and the one for all projects."""
    personal = (file.parent for file in (user_data.data_folder() / "projects").resolve().glob(f"*/{CONFIG_FILE}"))
    found = [named_paths(home)._replace(is_apart=True) for home in sorted({*known_workspaces(), *personal})]
    return [*found, Paths.for_all_projects()] if user_data.everywhere_folder().is_dir() else found


def rivals_of(paths: Paths) -> Iterator[Paths]:
    """The other workspaces that this project's actions may have been recorded in."""
    if paths.is_apart:
        return
    top = top_of(paths.project)
    project = _project(top)
    names = [project.known_as, project.perhaps, *(identify(inner).known_as for inner in submodules_of(top))]
    if in_main_worktree(top) != project.main:  # it has a separate git folder
        names.append(in_main_worktree(top))
    homes = filter(None, (user_data.personal_workspace(name) for name in names if name))
    yield from (Paths.personal(home, top) for home in (*homes, *_before_git_came(top)) if home != paths.main)
    folder = paths.waiting.parent if paths.waiting else paths.project
    own = identify(folder)
    if paths.is_personal or in_main_worktree(folder) != own.main:
        yield Paths.of(folder, own._replace(main=in_main_worktree(folder)))
    if own.perhaps and repository_of(folder):
        yield Paths.of(folder, own._replace(known_as=own.perhaps))


def _before_git_came(top: Path) -> Iterator[Path]:
    """The personal workspaces that served its folders until `git init`: those inside it, and those around it."""
    for home in user_data.personal_workspaces() if (top / ".git").is_dir() else ():
        if (folder := user_data.project_of(home)) is None or folder == top or folder == home_folder():
            continue
        is_inside = folder.is_relative_to(top) and folder.is_dir() and repository_of(folder) == top
        is_around = top.is_relative_to(folder) and not repository_of(folder)
        if is_inside or (is_around and birth_of(top / ".git") - birth_of(top) > _MADE_TOGETHER):
            yield home


def _nearest(folder: Path, seeker: Seeker) -> Paths:
    home, waiting = home_folder(), None
    upward = [folder, *(above for above in folder.parents if above != home)]
    for each in upward:
        if (each / CONFIG_FILE).exists() or may_have_a_workspace(each):
            found = named_paths(each) if user_data.project_of(each) else _own(each)
            if found.config.exists() and _is_obeyed(found, folder, seeker):
                return found._replace(waiting=waiting)
            waiting = waiting or (found.config if found.config.exists() else None)
    if not user_data.is_excluded(folder):
        if paths := _nearest_personal(folder):
            return paths._replace(waiting=waiting)
        if seeker is Seeker.CLIENT or ((waiting or repository_of(folder)) and user_data.connected_clients()):
            return _started(top_of(folder))._replace(waiting=waiting)
    raise no_workspace(f"in {folder} or above it")


def _own(folder: Path) -> Paths:
    """While git has taken an approved `capsule.toml` away, the approved copy stands in."""
    paths = Paths.in_folder(folder)
    linked = user_data.approved_workspace(paths.known_as) or _moved_within_its_repository(paths)
    if linked and linked != paths.main and not (linked.is_dir() and identify(linked).known_as == paths.known_as):
        with suppress(OSError):  # it has moved, and a sandbox may not record that
            user_data.link_approved(paths.known_as, paths.config.parent)
    is_away = linked and not paths.config.exists() and paths.approved_config.exists()
    return paths._replace(config=paths.approved_config if is_away else paths.config, is_held=bool(linked))


def _moved_within_its_repository(paths: Paths) -> Path | None:
    """Gives it the approval and the copies of a vanished folder that had the same `capsule.toml`."""
    top = paths.store.is_file() and paths.config.is_file() and repository_of(paths.main)
    for old in map(Paths.in_folder, user_data.approved_and_gone(top) if top else ()):
        with suppress(OSError):  # a sandbox may not record that
            if old.approved_config.read_bytes() == read_handwritten(paths.config).encode():
                user_data.link_approved(paths.known_as, paths.main)
                for before, now in zip(old.records, paths.records, strict=True):
                    if before.exists():
                        before.rename(now)
                user_data.approval_of(old.known_as).unlink()
                return paths.main
    return None


def _is_obeyed(found: Paths, folder: Path, seeker: Seeker) -> bool:
    if seeker is Seeker.PROGRAM or found.is_personal or user_data.approved_workspace(found.known_as):
        return True
    if seeker is Seeker.CLIENT:
        return False
    has_been_used = found.safe and found.safe.exists()  # its ledger must not change under the scripts that rely on it
    has_a_stand_in = user_data.connected_clients() or _nearest_personal(folder)
    return bool(has_been_used or not has_a_stand_in or user_data.is_excluded(folder))


def _nearest_personal(folder: Path) -> Paths | None:
    """Outside git, a project is the nearest folder that has a workspace, short of the home folder."""
    if repository_of(folder):
        return _personal(top_of(folder))
    tops = [folder, *(above for above in folder.parents if not home_folder().is_relative_to(above))]
    return next(filter(None, map(_personal, filter(may_have_a_workspace, tops))), None)


def _personal(top: Path) -> Paths | None:
    project = _project(top)
    if not (workspace := user_data.personal_workspace(project.known_as)):
        return None
    if user_data.project_of(workspace) != project.main:
        user_data.set_project(workspace, project.main)
    return Paths.personal(workspace, top)


def _project(top: Path) -> Identity:
    """A worktree of a submodule leads back into the submodule's project."""
    project = identify(top)
    outer = top_of(project.main) if project.main != top and (project.main / ".git").is_file() else project.main
    return project if outer == project.main else identify(outer)


def _started(top: Path) -> Paths:
    from capsulekit.config.defaults import personal_config

    project, config = _project(top), personal_config(in_git=(top / ".git").exists())
    return Paths.personal(user_data.start_personal_workspace(project.known_as, project.main, config), top)
