"""The one way in which a workspace's configuration is read and its store is opened."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from capsulekit.config.essentials import Essentials, last_valid, obeyed, texts_of
from capsulekit.config.paths import URL_VARIABLE, Paths, no_workspace
from capsulekit.config.user_data import everywhere_folder
from capsulekit.errors import BadInput, StoreError, unknown
from capsulekit.system.files import make_private_folder

if TYPE_CHECKING:  # a tool hook that has nothing to do loads none of these
    from capsulekit.config.context import Context
    from capsulekit.config.schema import Config
    from capsulekit.store.database import Database


class Opener:
    """Gives a fresh `Context` for each verb. It follows edits to `capsule.toml`, and keeps its connections."""

    def __init__(
        self,
        paths: Paths,
        agent: str | None,
        patience: float,
        *,
        approved_only: bool = False,
        on_upgrade: "Callable[[Context], None]" = lambda _: None,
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

    def context(self) -> "Context":
        config, unapproved = self._obeyed()
        return self._context(Essentials.of(config, unapproved), lambda: config)

    def last_valid_context(self, *, logs_a_fault: bool = True) -> "Context":
        """It parses nothing, and so reaches the ledger also while `capsule.toml` is broken."""
        return self._context(last_valid(self.paths, logs_a_fault=logs_a_fault), self.config)

    def for_all_projects(self) -> "Context":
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

    def _context(self, essentials: Essentials, read_config: "Callable[[], Config]") -> "Context":
        from capsulekit.config.context import Context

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

    def _store(self, url: str | None, workspace: str | None, on_upgrade: Callable[[], None]) -> "Database":
        from capsulekit.store.sqlite import SQLite

        was_remote = self.paths.state / "remote"
        if not url and workspace and (was_remote.exists() or self.paths.is_an_audiences):
            raise BadInput(  # an empty ledger would let every action run again
                f"this workspace is on PostgreSQL, and no URL is given. Set {URL_VARIABLE} or [store] url; "
                "or, to use SQLite, remove [store] from capsule.toml."
            )
        if not url:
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
