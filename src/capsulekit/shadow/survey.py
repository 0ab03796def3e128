"""Finds the state around the agent: databases, state files and queue folders. It only reads, and it keeps to a time."""

import os
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.paths import CAPSULE_FILE, CONFIG_FILE, HANDOFF_FILE
from capsulekit.errors import SourceError
from capsulekit.shadow import databases, state_files
from capsulekit.shadow.user_stores import Store
from capsulekit.sources.sql import is_postgres
from capsulekit.system.files import is_sqlite, walk
from capsulekit.text.lines import count, one_line
from capsulekit.text.redact import redact

MOST_FILES_READ = 300
_SECONDS_FOR_DATABASES, _SECONDS_FOR_FILES = 8, 1.5
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".db3")
_OURS = (CONFIG_FILE, CAPSULE_FILE, HANDOFF_FILE)


@dataclass(frozen=True)
class NotSurveyed:
    location: str
    reason: str


class File(NamedTuple):
    path: str
    size: int
    changed_at: float


class Places:
    """Where state could be, from one walk. `files` holds those with a name that state files have."""

    def __init__(self, context: Context, named: Sequence[str] = ()) -> None:
        self.home = context.paths.project
        self.databases: dict[str, Path | None] = {}
        self.files: list[File] = []
        self.folders: dict[Path, list[File]] = {}
        self.not_surveyed: list[NotSurveyed] = []
        self._seen: set[tuple[int, int]] = set()
        sections = [section.options for section in context.config.section]
        read = [
            str(options[key])
            for options in sections
            for key in ("database", "path")
            if key in options and options[key] != "."
        ]
        for place in (".", *context.config.shadow.places, *named):
            self._add(place, context.path(place))
        for place in read:
            if is_postgres(place) or context.path(place).is_file():
                self._add(place, context.path(place))

    def name(self, path: Path | str) -> str:
        """As `capsule.toml` would name it."""
        relative = os.path.relpath(path, self.home)
        return str(path) if relative.startswith("../../") else relative

    def skip(self, location: str, reason: object) -> None:
        cause = "it took too long" if isinstance(reason, TimeoutError) else getattr(reason, "strerror", None) or reason
        self.not_surveyed.append(NotSurveyed(one_line(location, 300), one_line(str(cause), 200)))

    def _add(self, place: str, path: Path) -> None:
        if is_postgres(place):
            self.databases[place] = None
        elif path.is_dir():
            for folder, entries in walk(
                Path(os.path.normpath(path)), lambda error: self.skip(self.name(error.filename), error)
            ):
                self.folders.setdefault(folder, [file for entry in entries if (file := self._file(entry.path))])
        else:
            self._file(os.path.normpath(path))

    def _file(self, path: str) -> File | None:
        if not path.isprintable():
            self.skip(self.name(path), "its name is not printable UTF-8; rename it")
            return None
        try:
            status = os.stat(path)  # noqa: PTH116 - a Path for each of 50,000 files costs more than the rest of the survey
            if (status.st_dev, status.st_ino) in self._seen or not S_ISREG(status.st_mode):
                if S_ISDIR(status.st_mode) and not Path(path).resolve().is_relative_to(self.home):
                    self.skip(self.name(path), "it is a link to a folder elsewhere; name that in [shadow] places")
                elif S_ISDIR(status.st_mode) and Path(path).parent.resolve().is_relative_to(Path(path).resolve()):
                    self.skip(self.name(path), "it is a link that loops back to a folder above it")
                return None
            self._seen.add((status.st_dev, status.st_ino))
            file, lowered = File(path, status.st_size, status.st_mtime), path.lower()
            could_be_database = lowered.endswith(_DATABASE_SUFFIXES) or not status.st_size % 512
            if status.st_size and could_be_database and is_sqlite(Path(path)):
                self.databases[self.name(path)] = Path(path)
            elif status.st_size and lowered.endswith(_DATABASE_SUFFIXES):
                self.skip(self.name(path), "it is encrypted, damaged, or not SQLite")
            elif status.st_size and lowered.endswith(state_files.SUFFIXES) and not path.endswith(_OURS):
                self.files.append(file)
        except OSError as error:
            self.skip(self.name(path), error)
            return None
        return file


def survey(places: Places, now: float) -> list[Store]:
    queues = queues_in(places)
    inside = {str(folder) for store in queues for folder in state_files.folders_of(store, places.home)}
    files = [file for file in places.files if file.path.rpartition(os.sep)[0] not in inside]
    return [*_tables(places, now), *queues, *_files(places, files, now)]


def queues_in(places: Places) -> list[Store]:
    return [store for folder in places.folders if (store := _queue(places, folder))]


def store_at(context: Context, place: str, table: str | None) -> Store | None:
    """One store again, without a walk. None if it is gone."""
    path, now = None if is_postgres(place) else context.path(place), time.time()
    if path and not path.exists():
        return None
    if table is not None:
        with databases.opened(place, path) as database:
            names = dict(database.table_names())
            return databases.surveyed(database, database.describe(table, names[table]), now) if table in names else None
    assert path
    return state_files.queue(place, path) if path.is_dir() else state_files.file_store(place, path)


def _tables(places: Places, now: float) -> Iterable[Store]:
    deadline = time.monotonic() + _SECONDS_FOR_DATABASES
    for place, path in places.databases.items():
        try:
            if time.monotonic() > deadline:
                raise SourceError("the time for databases ran out")
            with databases.opened(place, path) as database:
                yield from _tables_of(places, database, now, deadline)
        except (SourceError, OSError) as error:
            places.skip(redact(place), error)


def _tables_of(places: Places, database: databases.UserDatabase, now: float, deadline: float) -> Iterable[Store]:
    names = database.table_names()
    for number, (name, sql) in enumerate(names):
        if time.monotonic() > deadline:
            raise SourceError(f"the time ran out before its last {count(len(names) - number, 'table')}")
        try:
            store = databases.surveyed(database, database.describe(name, sql), now)
        except (SourceError, TimeoutError) as error:
            places.skip(database.location(name), error)
            continue
        if store.is_estimate and store.open_count < 10_000:
            places.skip(store.location, "it is too large to count; only its oldest and newest rows were read")
        yield store


def _queue(places: Places, folder: Path) -> Store | None:
    files = places.folders[folder]
    if (
        folder == places.home
        or not files
        or not state_files.is_queue(folder, [file.path for file in files[:200]], places.folders)
    ):
        return None
    try:
        return state_files.queue(places.name(folder), folder)
    except (SourceError, OSError) as error:
        places.skip(places.name(folder), error)
        return None


def _files(places: Places, files: list[File], now: float) -> Iterable[Store]:
    """The likeliest first. A file among hundreds like it is data, not state."""
    deadline = time.monotonic() + _SECONDS_FOR_FILES
    crowds = {str(folder): len(each) for folder, each in places.folders.items()}
    start = len(str(places.home))
    promise = {
        file: state_files.promise(
            file.path[start:], now - file.changed_at, crowds.get(file.path.rpartition(os.sep)[0], 1)
        )
        for file in files
    }
    ranked = sorted((file for file in files if promise[file] > 0), key=lambda file: -promise[file])
    for number, file in enumerate(ranked):
        if number == MOST_FILES_READ or time.monotonic() > deadline:
            bound = "the time for files ran out" if number < MOST_FILES_READ else f"only {MOST_FILES_READ} are read"
            places.skip(count(len(ranked) - number, "more file"), f"{bound}, and these look least like state")
            return
        try:
            yield state_files.file_store(places.name(file.path), Path(file.path))
        except (SourceError, OSError) as error:
            places.skip(places.name(file.path), error)
