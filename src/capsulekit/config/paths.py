"""Where a workspace keeps things, and the one way in which it is found."""

import os
from pathlib import Path
from typing import NamedTuple

from capsulekit.errors import NoWorkspace
from capsulekit.system.files import user_path

CONFIG_FILE = "capsule.toml"
STATE_FOLDER = ".capsule"
CAPSULE_FILE = ".capsule.md"
HANDOFF_FILE = ".loop-handoff.md"
URL_VARIABLE = "CAPSULE_STORE_URL"

StrPath = str | os.PathLike[str]


class Paths(NamedTuple):
    project: Path  # the folder that the agent works in: sources read it, and the generated files go there
    config: Path  # `capsule.toml`
    state: Path  # the store, and all else that must last
    cache: Path  # what can be deleted at any time

    @classmethod
    def in_folder(cls, folder: Path) -> "Paths":
        return cls(folder, folder / CONFIG_FILE, folder / STATE_FOLDER, folder / STATE_FOLDER / "cache")

    def kept_in(self, scratch: Path) -> "Paths":
        """The same project, with everything of ours somewhere else."""
        return Paths.in_folder(scratch)._replace(project=self.project)

    def agent_state(self, agent: str, first_agent: str) -> Path:
        return self.state if agent == first_agent else self.state / "agents" / agent

    def generated(self, name: str, agent: str, first_agent: str) -> Path:
        folder = self.project if agent == first_agent else self.agent_state(agent, first_agent)
        return folder / name


def find_paths(named: StrPath | None = None, start: StrPath = ".") -> Paths:
    """The workspace in `named`, else in `CAPSULE_HOME`, else the nearest one upward from `start`."""
    folder = starting_folder(named, start)
    if named or os.environ.get("CAPSULE_HOME"):
        paths = Paths.in_folder(folder)
        if paths.config.exists() or paths.state.exists():  # its guards outlast a deleted `capsule.toml`
            return paths
        raise no_workspace(f"in {folder}")
    for each in (folder, *folder.parents):
        if (each / CONFIG_FILE).exists():
            return Paths.in_folder(each)
    raise no_workspace(f"in {folder} or above it")


def starting_folder(named: StrPath | None = None, start: StrPath = ".") -> Path:
    """Where the search for a workspace begins, and so where a new one goes."""
    return user_path(named or os.environ.get("CAPSULE_HOME") or start).resolve()


def no_workspace(where: str) -> NoWorkspace:
    return NoWorkspace(f"there is no {CONFIG_FILE} {where}. Run `capsule init` there, or name a workspace with --home.")


def user_state_folder() -> Path:
    """Ours among the user's own files, beyond the reach of `git pull` and `git clean`."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "capsulekit"
