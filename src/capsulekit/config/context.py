"""One agent in one workspace, with its store: what every verb starts from."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capsulekit.config.paths import Paths
from capsulekit.errors import StoreError
from capsulekit.store.database import Database
from capsulekit.store.migrations import born
from capsulekit.system.files import user_path

if TYPE_CHECKING:
    from capsulekit.config.schema import Config


class Context(NamedTuple):
    paths: Paths
    agent: str
    first_agent: str
    db: Database
    read_config: "Callable[[], Config]"  # called on demand, since a guarded call has no time to parse it
    approved_only: bool = False  # run no source that needs approval and lacks it
    unapproved: Sequence[str] = ()  # the tables of `capsule.toml` that have changed, and are obeyed as they were
    names_a_server: bool = False  # it has a `[store] workspace`
    everywhere: "Callable[[], Context | None]" = lambda: None  # the user's memories for all projects

    @property
    def config(self) -> "Config":
        return self.read_config()

    @property
    def agent_folder(self) -> Path:
        return self.paths.agent_state(self.agent, self.first_agent)

    @property
    def agent_option(self) -> tuple[str, ...]:
        """What a command line needs in order to act for this agent."""
        return () if self.agent == self.first_agent else ("--agent", self.agent)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """A transaction that changes the ledger, notes or memories. The journal then gets a copy."""
        from capsulekit.store import journal  # a tool hook seldom writes

        with self.db.writing():
            yield
        journal.keep(self.db, self.paths)

    def scrub(self) -> None:
        """After text was erased, so that no cache, copy or free page keeps it."""
        from capsulekit.store import snapshots

        for path in self.paths.cache.glob("vectors-*"):
            path.unlink(missing_ok=True)
        try:
            self.db.scrub()  # first, since the word index keeps deleted terms until then
        finally:
            snapshots.renew(self.db, self.paths)

    def is_in_loop(self) -> bool:
        """Whether the agent's runner started this process."""
        from capsulekit.store import agents

        return agents.find(self.db, self.agent).has_started_this_process

    def and_everywhere(self) -> "list[Context]":
        """Without the store for all projects while that is damaged, which wake tells of."""
        try:
            return [self, *(other for other in [self.everywhere()] if other and born(other.db))]
        except StoreError:
            return [self]

    def with_config(self, config: "Config") -> "Context":
        return self._replace(read_config=lambda: config)

    def generated(self, name: str) -> Path:
        return self.paths.generated(name, self.agent, self.first_agent)

    def path(self, written: str) -> Path:
        """A path as `capsule.toml` means it."""
        paths = self.paths
        return (paths.config.resolve().parent if paths.is_an_audiences else paths.project) / user_path(written)

    def command(self, *words: str) -> str:
        """A `capsule` command line that acts for this agent, ready to paste."""
        return shlex.join(("capsule", *self.agent_option, *words))
