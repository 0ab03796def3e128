"""What every verb starts from: one agent in one workspace, with its store. Nothing else opens that store."""

import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from capsulekit.config.essentials import Essentials, last_valid, obeyed, texts_of
from capsulekit.config.paths import URL_VARIABLE, Paths, no_workspace
from capsulekit.config.user_data import everywhere_folder
from capsulekit.errors import BadInput, StoreError, unknown
from capsulekit.store.database import Database
from capsulekit.store.migrations import born
from capsulekit.system.files import make_private_folder, user_path

if TYPE_CHECKING:
    from capsulekit.config.schema import Config


class Context(NamedTuple):
    paths: Paths
    agent: str
    first_agent: str
    db: Database
    read_config: Callable[[], "Config"]  # called on demand, since a guarded call has no time to parse it
    approved_only: bool = False  # run no source that needs approval and lacks it
    unapproved: Sequence[str] = ()  # the tables of `capsule.toml` that have changed, and are obeyed as they were
    names_a_server: bool = False  # it has a `[store] workspace`
    everywhere: Callable[[], "Context | None"] = lambda: None  # the user's memories for all projects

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
        home = ("--home", str(self.paths.main)) if self.paths.is_an_audiences else ()
        return shlex.join(("capsule", *home, *self.agent_option, *words))


class Opener:
    """Gives a fresh `Context` for each verb. It follows edits to `capsule.toml`, and keeps its connections."""

    def __init__(
        self,
        paths: Paths,
        agent: str | None,
        patience: float,
        *,
        approved_only: bool = False,
        on_upgrade: Callable[[Context], None] = lambda _: None,
    ) -> None:
        environment = {} if paths.is_apart else os.environ
        self.paths, self.agent = paths, agent or environment.get("CAPSULE_AGENT")
        self._url = None if paths.is_personal else environment.get(URL_VARIABLE)
        self._patience, self._approved_only, self._on_upgrade = patience, approved_only, on_upgrade
        self._parsed: tuple[tuple[str, str], Config, list[str]] | None = None  # what `obeyed` took and gave
        self._stores: dict[tuple[str | None, str | None], Database] = {}  # by URL and `[store] workspace`
        self._for_all_projects: Opener | None = None

    def config(self) -> "Config":
        return self._obeyed()[0]

    def context(self) -> Context:
        config, unapproved = self._obeyed()
        return self._context(Essentials.of(config, unapproved), lambda: config)

    def last_valid_context(self, *, logs_a_fault: bool = True) -> Context:
        """It parses nothing, and so reaches the ledger also while `capsule.toml` is broken."""
        return self._context(last_valid(self.paths, logs_a_fault=logs_a_fault), self.config)

    def require_the_user(self) -> None:
        if self.paths.is_an_audiences:
            raise BadInput("`everywhere` is for the user's projects, and a person has no part in those. Leave it out.")

    def for_all_projects(self) -> Context:
        self.require_the_user()
        self._for_all_projects = self._for_all_projects or Opener(Paths.for_all_projects(), None, self._patience)
        return self._for_all_projects.last_valid_context()

    def apart(self) -> "Opener":
        """With connections of its own."""
        other = Opener(self.paths, self.agent, self._patience, on_upgrade=self._on_upgrade)
        other._url = self._url
        return other

    def close(self) -> None:
        for db in list(self._stores.values()):
            db.close()
        if self._for_all_projects:
            self._for_all_projects.close()

    def _obeyed(self) -> "tuple[Config, list[str]]":
        if not self.paths.config.exists():
            raise no_workspace(f"in {self.paths.config.parent}")
        texts, parsed = texts_of(self.paths), self._parsed
        if parsed is None or parsed[0] != texts:
            parsed = self._parsed = texts, *obeyed(*texts)
        return parsed[1:]

    def _context(self, essentials: Essentials, read_config: Callable[[], "Config"]) -> Context:
        agent = self.agent or essentials.first_agent
        if agent not in essentials.agents:
            raise BadInput(f"{unknown('agent', agent, essentials.agents)} To add one, list it in [agent] others.")
        url = self._url or (read_config().store.url if essentials.has_store_url else None)
        address = url, essentials.store_workspace
        if address not in self._stores:
            self._stores[address] = self._store(*address, lambda: self._on_upgrade(context))
        db = self._stores[address]
        db.follow_file()
        # A store on a server may have other readers, who must not see the user's own memories in a wake's history.
        has_everywhere = not url and self.paths.project != everywhere_folder() and not self.paths.is_an_audiences
        context = Context(
            self.paths,
            agent,
            essentials.first_agent,
            db,
            read_config,
            self._approved_only,
            unapproved=essentials.unapproved,
            names_a_server=essentials.store_workspace is not None,
            everywhere=lambda: self.for_all_projects() if has_everywhere and everywhere_folder().is_dir() else None,
        )
        return context

    def _store(self, url: str | None, workspace: str | None, on_upgrade: Callable[[], None]) -> Database:
        was_remote = self.paths.state / "remote"
        if not url and workspace and (was_remote.exists() or self.paths.is_an_audiences):
            raise BadInput(  # an empty ledger would let every action run again
                f"this workspace is on PostgreSQL, and no URL is given. Set {URL_VARIABLE} or [store] url; "
                "or, to use SQLite, remove [store] from capsule.toml."
            )
        if not url:
            from capsulekit.store.sqlite import SQLite  # a prompt with no subject opens no store

            return SQLite(self.paths.store, self._patience, on_upgrade)
        scheme, _, rest = url.strip().partition("://")
        if scheme.lower() not in ("postgresql", "postgres"):
            raise BadInput(
                f"the store's URL ([store] url, or {URL_VARIABLE}) must start with postgresql://. Correct it."
            )
        if not workspace:
            raise BadInput(
                'a store URL needs a name that ties the hosts together. Add [store] workspace = "NAME" to capsule.toml.'
            )
        try:
            from capsulekit.store.postgres import PersonInPostgres, Postgres
        except ImportError:
            raise BadInput("a PostgreSQL store needs the extra. Install capsulekit[postgres].") from None
        if self.paths.is_an_audiences:
            return PersonInPostgres(f"postgresql://{rest}", workspace, self.paths.main.name, self._patience)
        with suppress(OSError, StoreError):  # a read-only folder can still use the server
            make_private_folder(self.paths.state)
            was_remote.touch()
        return Postgres(f"postgresql://{rest}", workspace, self._patience)
