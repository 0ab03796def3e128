"""One agent in one workspace: what every verb starts from."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capsulekit.store.database import Database
from capsulekit.store.sqlite import STATE_FOLDER
from capsulekit.system.files import user_path

if TYPE_CHECKING:
    from capsulekit.config.schema import Config

CAPSULE_FILE = ".capsule.md"
HANDOFF_FILE = ".loop-handoff.md"


class Context(NamedTuple):
    home: Path
    config: "Config"
    agent: str
    db: Database
    approved_only: bool = False  # run no command or Python source that `connect` has not approved
    program: str | None = None  # the path of `capsule`, if the agent needs to be told

    @property
    def is_first_agent(self) -> bool:
        return self.agent == self.config.agent.name

    @property
    def state_folder(self) -> Path:
        return self.home / STATE_FOLDER

    @property
    def agent_folder(self) -> Path:
        return self.state_folder if self.is_first_agent else self.state_folder / "agents" / self.agent

    def generated(self, name: str) -> Path:
        return (self.home if self.is_first_agent else self.agent_folder) / name

    def path(self, written: str) -> Path:
        """A path as `capsule.toml` means it."""
        return self.home / user_path(written)

    def command(self, *words: str) -> str:
        """A `capsule` command line that acts for this agent, ready to paste."""
        return shlex.join(("capsule", *(() if self.is_first_agent else ("--agent", self.agent)), *words))
