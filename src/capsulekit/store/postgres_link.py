"""Reaching a PostgreSQL server: every wait is bounded, and no message holds the password."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from queue import Empty, LifoQueue
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL

from capsulekit.errors import BadInput, StoreError
from capsulekit.store.database import Row
from capsulekit.text.lines import one_line

STATEMENT_SECONDS = 120
MOST_LINKS = 10  # of one process
_CONNECT_SECONDS = 5
_DEFAULTS = {
    "application_name": "capsule",
    "tcp_user_timeout": 15_000,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
_SETTINGS = {
    "statement_timeout": f"{STATEMENT_SECONDS}s",
    "idle_in_transaction_session_timeout": "20s",  # a host that freezes must not keep the workspace's lock
    "jit": "off",  # with the next two: our statements are short, and are written for their indexes
    "max_parallel_workers_per_gather": "0",
    "random_page_cost": "1.1",
    "extra_float_digits": "1",
    "hnsw.ef_search": "330",
    "hnsw.iterative_scan": "relaxed_order",
}
_REMEDIES = {
    "55P03": "Another process holds the workspace's lock. Try again.",
    "08P01": "If a pooler is in between, have it pool sessions or transactions, not statements.",
    "53100": "Free some disk space on the server; nothing stored before is lost.",
    "53300": "Raise the server's max_connections, or run fewer agents at once.",
    "42501": "Have a superuser run CREATE EXTENSION vector, and GRANT CREATE ON DATABASE to this user.",
    "0A000": "Install pgvector 0.8 or later on the server.",
}
_BAD_URL = (
    "the store's URL cannot be read. Write it as postgresql://USER@HOST/DATABASE, "
    "with the password in ~/.pgpass or percent-encoded."
)


class Link(psycopg.Connection[Row]):
    longest_wait: float = STATEMENT_SECONDS + 5
    local_settings = ""  # behind a pooler, the statement that has to open each transaction

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        """A server that is frozen keeps its sockets open, and enforces none of its own time-outs."""
        try:
            return super().wait(gen, interval, timeout or self.longest_wait)
        finally:
            if (
                self.pgconn.transaction_status == psycopg.pq.TransactionStatus.ACTIVE
                and not self.pgconn.pipeline_status
            ):
                self.close()


class Slot:
    """A place in the pool."""

    link: Link | None = None

    def close(self) -> None:
        if self.link:
            self.link.close()


class Server:
    def __init__(self, url: str, schema: str, patience: float) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):  # its message quotes the part that it could not read
            raise BadInput(_BAD_URL) from None
        host, port, database = (str(given.get(name, "")) for name in ("host", "port", "dbname"))
        if "@" in host + port + database:  # part of a password has spilled into them
            raise BadInput(_BAD_URL)
        self.address = f"postgresql://{host}{':' if port else ''}{port}/{database}"
        self._options: dict[str, Any] = {"connect_timeout": math.ceil(min(patience, _CONNECT_SECONDS))}
        self._options |= _DEFAULTS | given | {"client_encoding": "UTF8"}
        self._settings = _SETTINGS | {"lock_timeout": f"{math.ceil(patience * 1000)}ms"}
        self._schema, self._longest_wait = schema, min(4 * patience, STATEMENT_SECONDS) + 5
        self._failure: tuple[float, psycopg.Error] | None = None
        self._patience = patience
        self._pools: dict[int, LifoQueue[Slot]] = {}  # by process, since a child must not use its parent's links

    @contextmanager
    def lend(self, *, wait: bool = True) -> Iterator[Slot]:
        if os.getpid() not in self._pools:
            new = LifoQueue[Slot]()
            new.queue += [Slot() for _ in range(MOST_LINKS)]
            self._pools.setdefault(os.getpid(), new)
        pool = self._pools[os.getpid()]
        try:
            slot = pool.get(wait, self._patience)
        except Empty:
            raise StoreError(f"all {MOST_LINKS} connections to {self.address} stay busy. Try again.") from None
        try:
            yield slot
        finally:
            pool.put(slot)

    def close_idle(self) -> None:
        with ExitStack() as idle, suppress(StoreError):
            while True:
                idle.enter_context(self.lend(wait=False)).close()

    def connect(self) -> Link:
        """After a slow failure, the next tries fail at once for as long, so that one command waits only once."""
        started = time.monotonic()
        if self._failure and started < self._failure[0]:
            raise self._failure[1]
        try:
            link = Link.connect(
                autocommit=True, prepare_threshold=None, cursor_factory=psycopg.RawCursor, **self._options
            )
        except psycopg.Error as error:
            self._failure = 2 * time.monotonic() - started, error
            raise
        link.longest_wait = self._longest_wait
        try:
            self._prepare(link)
        except BaseException:
            link.close()
            raise
        return link

    def explained(self, error: psycopg.Error) -> StoreError:
        cause = one_line(str(error).partition("\n")[0], 250).rstrip(".")
        remedy = _REMEDIES.get(error.sqlstate or "", "Check that the server runs and the URL is right, then try again.")
        return StoreError(f"cannot use the store {self.address}: {cause}. {remedy}")

    def _prepare(self, link: Link) -> None:
        if link.info.parameter_status("server_encoding") != "UTF8":
            raise StoreError(f"the database {self.address} is not in UTF-8. Use one made with `createdb -E UTF8`.")
        find = (
            "SELECT (SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'vector'), "
            "EXISTS (SELECT FROM pg_namespace WHERE nspname = $1), current_setting('synchronous_commit'), "
            "pg_backend_pid()"
        )
        pgvector, has_schema, syncing, backend = link.execute(find, [self._schema]).fetchall()[0]
        if not (pgvector and has_schema):
            link.execute(  # racing creations fail despite IF NOT EXISTS
                f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({0xCA96}, 0); "
                f"CREATE EXTENSION IF NOT EXISTS vector; CREATE SCHEMA IF NOT EXISTS {self._schema}; COMMIT".encode()
            )
            pgvector = link.execute(find, [self._schema]).fetchall()[0][0]
        settings = self._settings | {
            "search_path": f"{self._schema}, {pgvector}",
            "synchronous_commit": "on" if syncing == "off" else syncing,
        }
        # A pooler gives out a process id of its own, and may lend each transaction another session.
        is_pooled = backend != link.info.backend_pid
        calls = (SQL("set_config({}, {}, {})").format(name, value, is_pooled) for name, value in settings.items())
        statement = "SELECT " + SQL(", ").join(calls).as_string(link)
        if is_pooled:
            link.local_settings = f"; {statement}"
            for probe in ("BEGIN", "COMMIT"):  # one that pools single statements refuses here
                link.execute(probe)
        else:
            link.execute(statement.encode())
