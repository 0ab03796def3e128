"""Live queries that feed the boot capsule: one small file for each kind, behind the `Source` protocol."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from msgspec import Struct

from capsulekit.system import class_at
from capsulekit.system.files import user_path

LATEST_CLOSED = 3
# By the name that a `[[section]]` gives them.
SOURCES = {
    "command": "capsulekit.sources.command:CommandSource",
    "file": "capsulekit.sources.file:FileSource",
    "folder": "capsulekit.sources.folder:FolderSource",
    "git": "capsulekit.sources.git:GitSource",
    "http": "capsulekit.sources.http:HttpSource",
    "imap": "capsulekit.sources.imap:ImapSource",
    "port": "capsulekit.sources.port:PortSource",
    "process": "capsulekit.sources.process:ProcessSource",
    "python": "capsulekit.sources.python:PythonSource",
    "records": "capsulekit.sources.records:RecordsSource",
    "sql": "capsulekit.sources.sql:SqlSource",
}


@dataclass(frozen=True)
class Request:
    """What a source is asked. Items past `limit` are counted, not shown; after `timeout` seconds it is unknown."""

    home: Path
    agent: str
    limit: int
    timeout: float
    is_audit: bool = False  # then leave no trace, not even a lock file

    def path(self, written: str) -> Path:
        return self.home / user_path(written)


@dataclass(frozen=True)
class Reading:
    """What a source found. Every string in it is outside text, and is printed as one redacted line."""

    items: Sequence[str] = ()
    summary: str = ""  # stands above the items, and stays when they are cut
    total: int | None = None  # how many there are, if more than `items` holds
    exact: bool = True  # False if counting stopped early, which makes `total` a floor
    newest_last: bool = False  # cut from the top, as a log is
    up: bool | None = None  # for a service: its entry in the handoff's status line
    touched: Sequence[str] = ()  # what was read, where only the reading tells: "table.column"
    closed: Sequence[int] = ()  # the places in `items` of those that are dealt with; they give way to open ones
    waiting: int | None = None  # how many are open in all, if it can tell


@dataclass(frozen=True)
class Scope:
    """A source's declaration of what it can see."""

    reads: Sequence[str]
    window: str
    limit: int = 10
    code: str = ""  # the query or command that it runs, in which the audit looks for names
    is_age_only: bool = False  # it tells when something changed, and nothing of what


class Traits(NamedTuple):
    """What a kind of source says of itself, in a class attribute `traits`. Saying nothing is the cautious choice."""

    needs_approval: bool = True  # before a hook or the MCP server may run it
    runs_code: bool = False  # the user's own, so nobody knows what it reads
    is_service: bool = False  # it has an entry in the handoff's status line, even while it fails
    is_run_by_audits: bool = False  # it only reads local state; of the others, an audit takes the last value


class LocalState(Struct):
    """The base of a source that only reads files and databases."""

    traits: ClassVar = Traits(needs_approval=False, is_run_by_audits=True)


class Service(Struct):
    """The base of a source that tells whether something is up."""

    traits: ClassVar = Traits(needs_approval=False, is_service=True)


class Source(Protocol):
    @property
    def scope(self) -> Scope: ...

    def __call__(self, request: Request) -> Reading:
        """Reads the state, or raises: a source never answers "nothing" for "I could not look"."""


def queue_reading(limit: int, closed: Sequence[str], waiting: Sequence[str], all_waiting: int, summary: str) -> Reading:
    """The open entries, and in what room they leave, the latest closed ones."""
    shown = closed[: max(limit - all_waiting, 0)]
    lines = [*shown, *waiting[:limit]]
    return Reading(lines, summary, len(closed) + all_waiting, closed=list(range(len(shown))), waiting=all_waiting)


def traits_of(source: str | None) -> Traits:
    """Hand-written text, and what wake takes from our own store, are no sources of this kind and need no approval."""
    if source not in SOURCES:
        return Traits(needs_approval=False)
    return getattr(class_at(SOURCES[source]), "traits", Traits())
