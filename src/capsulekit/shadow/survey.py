"""Finds the state around the agent: databases, state files and queue folders. It only reads, and it keeps to a time."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.paths import CAPSULE_FILE, CONFIG_FILE, HANDOFF_FILE
from capsulekit.errors import SourceError
from capsulekit.shadow.databases import MOST_COUNTED, UserTable, opened
from capsulekit.shadow.results import NotSurveyed
from capsulekit.shadow.user_stores import AFTER_A_QUEUE, QUEUE, WORK, Store, file_store, queue_store
from capsulekit.sources.obligations import has_word
from capsulekit.sources.sql import is_postgres
from capsulekit.sources.tables import SUFFIXES
from capsulekit.system.clock import DAY
from capsulekit.system.files import is_sqlite, walk
from capsulekit.text.lines import count, one_line
from capsulekit.text.redact import redact

_MOST_FILES_READ = 300
_SECONDS_FOR_A_QUERY, _SECONDS_FOR_DATABASES, _SECONDS_FOR_FILES = 0.4, 8, 1.5
_DATABASE_SUFFIXES = (".db", ".sqlite", ".sqlite3", ".db3")
_CODE_SUFFIXES = (".py", ".js", ".ts", ".tsx", ".go", ".rs", ".java", ".rb", ".c", ".h", ".html", ".css", ".php")
_OURS = (CONFIG_FILE, CAPSULE_FILE, HANDOFF_FILE)
_LIKE_STATE = re.compile(f"{WORK}|notes|data")
_NOT_STATE = re.compile(
    r"/(?:readme|licen[cs]e|changelog|contributing|code_of_conduct|security|requirements|robots|package|composer|tsconfig"
    r"|jsconfig|docker-compose|compose|mkdocs|openapi|manifest|pull_request_template|\.)[^/]*$|lock\.\w+$|/\.(?:github|claude|codex|gemini)/"
)


class File(NamedTuple):
    path: str  # a Path for each of 50,000 files would cost more than the rest of the survey
    folder: str
    changed_at: float


class Places:
    """Where state could be, from one walk. `files` holds those with a name that state files have."""

    def __init__(self, context: Context, named: Sequence[str] = ()) -> None:
        self.home = context.paths.project
        self.databases: dict[str, Path | None] = {}
        self.files: list[File] = []
        self.folders: dict[str, list[File]] = {}
        self.not_surveyed: list[NotSurveyed] = []
        self._seen: set[tuple[int, int]] = set()
        read = [str(each.options.get(key, ".")) for each in context.config.section for key in ("database", "path")]
        read = [place for place in read if is_postgres(place) or context.path(place).is_file()]
        for place in (".", *context.config.shadow.places, *named, *read):
            self._add(place, Path(os.path.normpath(context.path(place))))

    def name(self, path: Path | str) -> str:
        """As `capsule.toml` would name it."""
        relative = os.path.relpath(path, self.home)
        return str(path) if relative.startswith("../../") else relative

    def skip(self, location: str, reason: object) -> None:
        cause = "it took too long" if isinstance(reason, TimeoutError) else getattr(reason, "strerror", None) or reason
        self.not_surveyed.append(NotSurveyed(one_line(location, 300), one_line(str(cause), 200)))

    @contextmanager
    def skipping(self, location: str) -> Iterator[None]:
        """A place that cannot be read is listed, and the rest goes on."""
        try:
            yield
        except (SourceError, OSError) as error:
            self.skip(location, error)

    def tables(self, deadline: float, seconds_for_a_query: float) -> Iterator[UserTable]:
        for place, path in self.databases.items():
            if time.monotonic() > deadline:
                self.skip(redact(place), "the time for databases ran out")
                continue
            with self.skipping(redact(place)), opened(place, path, seconds_for_a_query) as database:
                names = database.table_names()
                for number, (name, sql) in enumerate(names.items()):
                    if time.monotonic() > deadline:
                        raise SourceError(f"the time ran out before its last {count(len(names) - number, 'table')}")
                    with self.skipping(redact(f"{place}:{name}")):
                        yield UserTable(database, name, sql)

    def in_time(self, files: Sequence[File], deadline: float, rest: str) -> Iterator[File]:
        """`rest` says which files come last."""
        for number, file in enumerate(files):
            if time.monotonic() > deadline:
                self.skip(count(len(files) - number, "more file"), f"the time for files ran out, and {rest}")
                return
            yield file

    @cached_property
    def queues(self) -> list[Store]:
        found = []
        for folder, files in self.folders.items():
            if files and Path(folder) != self.home and self._is_queue(Path(folder), files[:200]):
                with self.skipping(self.name(folder)):
                    found.append(queue_store(self.name(folder), Path(folder)))
        return found

    @cached_property
    def queue_of(self) -> dict[str, Store]:
        """By the folder of its open files, and by that of its closed ones."""
        sides = ((store, store.section.get(key)) for store in self.queues for key in ("path", "done"))
        return {str((self.home / str(folder)).resolve()): store for store, folder in sides if folder}

    def _is_queue(self, folder: Path, files: Sequence[File]) -> bool:
        if any(file.path.endswith(_CODE_SUFFIXES) for file in files) or has_word(folder.name, AFTER_A_QUEUE):
            return False
        suffixes = {Path(file.path).suffix for file in files}
        if has_word(folder.name, QUEUE):
            return len(files) > 1 or not suffixes & {".db", ".sqlite", ".jsonl", ".csv"}
        return len(suffixes) == 1 and (
            ".eml" in suffixes
            or (has_word(folder.name, "job|task|request|ticket|order|mail") and len(files) > 1)
            or any(str(folder / name) in self.folders for name in ("done", "processed", "sent"))
        )

    def _add(self, place: str, path: Path) -> None:
        if is_postgres(place):
            self.databases[place] = None
        elif path.is_dir():
            for folder, entries in walk(path, lambda error: self.skip(self.name(error.filename), error)):
                self.folders.setdefault(str(folder), [file for entry in entries if (file := self._file(entry.path))])
        else:
            self._file(str(path))

    def _file(self, path: str) -> File | None:
        try:
            if not path.isprintable():
                raise SourceError("its name is not printable UTF-8; rename it")
            status = os.stat(path)  # noqa: PTH116
            if S_ISDIR(status.st_mode) and not Path(path).resolve().is_relative_to(self.home):
                raise SourceError("it is a link to a folder elsewhere; name that in [shadow] places")
            if S_ISDIR(status.st_mode) and Path(path).parent.resolve().is_relative_to(Path(path).resolve()):
                raise SourceError("it is a link that loops back to a folder above it")
            if (status.st_dev, status.st_ino) in self._seen or not S_ISREG(status.st_mode):
                return None
            self._seen.add((status.st_dev, status.st_ino))
            file = File(path, path.rpartition(os.sep)[0], status.st_mtime)
            if status.st_size:
                self._sort(file, status.st_size)
        except (SourceError, OSError) as error:
            self.skip(self.name(path), error)
            return None
        return file

    def _sort(self, file: File, size: int) -> None:
        is_named_as_database = file.path.lower().endswith(_DATABASE_SUFFIXES)
        if (is_named_as_database or not size % 512) and is_sqlite(Path(file.path)):
            self.databases[self.name(file.path)] = Path(file.path)
        elif is_named_as_database:
            self.skip(self.name(file.path), "it is encrypted, damaged, or not SQLite")
        elif file.path.lower().endswith((*SUFFIXES, ".log")) and not file.path.endswith(_OURS):
            self.files.append(file)


def survey(places: Places) -> list[Store]:
    return [*_tables(places), *places.queues, *_files(places)]


def store_at(context: Context, place: str, table: str | None) -> Store:
    """One store again, without a walk."""
    path = context.path(place)
    if table is None and path.exists():
        return queue_store(place, path) if path.is_dir() else file_store(place, path)
    if is_postgres(place) or path.exists():
        with opened(place, None if is_postgres(place) else path, _SECONDS_FOR_A_QUERY) as database:
            if table is not None and (sql := database.table_names().get(table)):
                return UserTable(database, table, sql).store()
    raise SourceError("it no longer exists")


def _tables(places: Places) -> Iterator[Store]:
    for table in places.tables(time.monotonic() + _SECONDS_FOR_DATABASES, _SECONDS_FOR_A_QUERY):
        with places.skipping(table.location):
            yield (store := table.store())
            if store.is_estimate and store.open_count < MOST_COUNTED:
                raise SourceError("it is too large to count; only its oldest and newest rows were read")


def _files(places: Places) -> Iterator[Store]:
    deadline, rest = time.monotonic() + _SECONDS_FOR_FILES, "these look least like state"
    promise = {file: _promise(places, file) for file in places.files if file.folder not in places.queue_of}
    ranked = sorted(filter(promise.get, promise), key=lambda file: -promise[file])
    for file in places.in_time(ranked[:_MOST_FILES_READ], deadline, rest):
        with places.skipping(places.name(file.path)):
            yield file_store(places.name(file.path), Path(file.path))
    if unread := ranked[_MOST_FILES_READ:]:
        places.skip(count(len(unread), "more file"), f"only {_MOST_FILES_READ} are read, and {rest}")


def _promise(places: Places, file: File) -> float:
    """How likely it is to hold live state; zero rules it out. A file among hundreds like it is data, not state."""
    path = file.path[len(str(places.home)) :].lower()
    if _NOT_STATE.search(path) and not _LIKE_STATE.search(path.rpartition("/")[2]):
        return 0
    is_recent, neighbours = time.time() - file.changed_at < 14 * DAY, len(places.folders.get(file.folder) or [file])
    return (3 if _LIKE_STATE.search(path) else 1) * (1 + is_recent) / (path.count("/") + neighbours / 10)
