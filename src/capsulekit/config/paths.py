"""Where a workspace keeps things."""

import os
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.identity import Identity, identify, root_of, top_of
from capsulekit.config.user_data import data_folder, everywhere_folder, key_of, user_state_folder
from capsulekit.errors import NoWorkspace
from capsulekit.system.files import replace, user_path
from capsulekit.system.worktrees import checkout_of, in_main_worktree

CONFIG_FILE = "capsule.toml"
STATE_FOLDER = ".capsule"
CAPSULE_FILE = ".capsule.md"
AUDIENCES = "audiences"  # in the state folder, a workspace for each group and each other person
STORE_FILE = "store.db"
HANDOFF_FILE = ".loop-handoff.md"
URL_VARIABLE = "CAPSULE_STORE_URL"

StrPath = str | os.PathLike[str]


class Paths(NamedTuple):
    project: Path  # the folder that the agent works in: sources read it, and the generated files go there
    config: Path  # `capsule.toml`
    state: Path  # the store, and all else that must last; the worktrees of a repository share it
    cache: Path  # what can be deleted at any time
    known_as: Path  # what its approval and its copies are filed under, wherever it moves
    safe: Path | None = None  # for copies that outlast the project's own files
    is_personal: bool = False  # all of it is in the user's data folder, and nothing is written into the project
    waiting: Path | None = None  # the project's own `capsule.toml`, if that is not approved
    is_apart: bool = False  # it is no project's own, so the environment says nothing of it
    is_held: bool = False  # what runs code, reads outside or sends text away is obeyed only as it was approved

    @classmethod
    def in_folder(cls, folder: Path) -> "Paths":
        return cls.of(folder, identify(folder))

    @classmethod
    def of(cls, folder: Path, identity: Identity) -> "Paths":
        main, known_as, _ = identity
        config, state = folder / CONFIG_FILE, main / STATE_FOLDER
        if not config.exists() and (main / CONFIG_FILE).exists():  # it is not committed, or not on this branch
            config = main / CONFIG_FILE
        paths = cls(folder, config, state, state / "cache", known_as)
        return paths if paths.is_an_audiences else paths._replace(safe=_safe_folder(known_as))  # erasing must find all

    @classmethod
    def personal(cls, workspace: Path, project: Path) -> "Paths":
        state = workspace / STATE_FOLDER
        return cls(project, workspace / CONFIG_FILE, state, state / "cache", workspace, _safe_folder(workspace), True)

    @classmethod
    def apart(cls, project: Path, scratch: Path) -> "Paths":
        """For a project with everything of ours somewhere else."""
        state = scratch / STATE_FOLDER
        return cls(project, scratch / CONFIG_FILE, state, state / "cache", scratch, is_apart=True)

    @classmethod
    def for_all_projects(cls) -> "Paths":
        """Of the memories that the user keeps for all projects. The first call makes their workspace."""
        paths = cls.apart(everywhere_folder(), everywhere_folder())
        if not paths.config.exists():
            replace(paths.config, "")
        return paths

    @property
    def home(self) -> Path:
        """What `--home` takes for it."""
        return self.main if self.is_personal else self.project

    @property
    def main(self) -> Path:
        """The workspace's folder: the project's in the main worktree, or the personal one."""
        return self.state.parent

    @property
    def store(self) -> Path:
        return self.state / STORE_FILE

    @property
    def is_an_audiences(self) -> bool:
        return self.main.parent.parts[-2:] == (STATE_FOLDER, AUDIENCES)

    def of_audience(self, name: str) -> "Paths":
        folder = self.state / AUDIENCES / name
        return Paths.apart(folder, folder)

    @property
    def approved_config(self) -> Path:
        """A copy of `capsule.toml` as it was approved."""
        return data_folder() / "approved" / f"{key_of(self.known_as)}.toml"

    @property
    def approved_sources(self) -> Path:
        """It is there once `connect` has run for this workspace."""
        from hashlib import sha256

        return user_state_folder() / "approved" / sha256(os.fsencode(self.known_as)).hexdigest()[:32]

    @property
    def records(self) -> list[Path]:
        """All that is filed under what it is known as."""
        return [self.approved_config, self.approved_sources, *filter(None, [self.safe])]

    def seen_from(self, folder: Path) -> "Paths":
        """For an agent that works in `folder`, which may be in another worktree than the one that was named."""
        top = checkout_of(folder.resolve())
        if self.is_personal:
            return self._replace(project=top_of(top)) if top and root_of(top) == root_of(self.project) else self
        if top is None or not self.main.is_relative_to(main_top := in_main_worktree(top)):
            return self
        project = top / self.main.relative_to(main_top)
        return self._replace(project=project) if project.is_dir() and in_main_worktree(project) == self.main else self

    def agent_state(self, agent: str, first_agent: str) -> Path:
        return self.state if agent == first_agent else self.state / "agents" / agent

    def generated(self, name: str, agent: str, first_agent: str) -> Path:
        folder = self.home if agent == first_agent else self.agent_state(agent, first_agent)
        return folder / name


def starting_folder(named: StrPath | None = None, start: StrPath = ".") -> Path:
    """Where the search for a workspace begins, and so where a new one goes."""
    return user_path(named or os.environ.get("CAPSULE_HOME") or start).resolve()


def no_workspace(where: str) -> NoWorkspace:
    return NoWorkspace(
        f"there is no {CONFIG_FILE} {where}. Run `capsule init` there, or name a workspace with --home. "
        "`capsule connect CLIENT --user` gives every project one."
    )


def _safe_folder(known_as: Path) -> Path | None:
    folder = user_state_folder()
    return folder / "copies" / key_of(known_as) if folder.is_absolute() else None  # else the user has no home
