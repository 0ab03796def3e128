"""From files and folders to stored messages, in short transactions that leave other writers room."""

import math
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from capsulekit.config.context import Context
from capsulekit.config.user_data import has_left_for_an_excluded_folder
from capsulekit.errors import BadInput, BrokenRecord, NoTranscript
from capsulekit.ingest.read_so_far import Namesakes, ReadSoFar
from capsulekit.ingest.writer import Tally, Writer, path_text, prepared, stem_of
from capsulekit.readers import MISSHAPEN, About, Entry, Message, PartlyRead
from capsulekit.readers.chat_exports import conversation
from capsulekit.readers.places import file_of, length
from capsulekit.readers.reader import readers
from capsulekit.readers.recognising import Export, Log, Sessions, recognise
from capsulekit.readers.streams import Bookmark
from capsulekit.store import messages, transcripts
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.system.clock import Progress
from capsulekit.system.files import walk
from capsulekit.text.markers import DISTILLER_TITLE
from capsulekit.text.redact import redact

_BATCH_MESSAGES, _BATCH_CHARACTERS = 400, 2**19
_PROBLEMS_NAMED = 100


@dataclass(frozen=True)
class Problem:
    path: str
    line: int | None
    cause: str
    refused: bool = False  # the file is or may be a transcript, and was not read to its end

    def __str__(self) -> str:
        return f"{self.path}{f', line {self.line}' if self.line else ''}: {self.cause}"


class Ingest:
    def __init__(
        self,
        context: Context,
        day_first: bool | None = None,
        progress: Progress | None = None,
        seconds: float = math.inf,
    ) -> None:
        """After `seconds` of work it stops, and a later one goes on from there."""
        self._deadline, self.has_stopped = time.thread_time() + seconds, False
        self._context, self._day_first, self._progress = context, day_first, progress
        self._bytes_done = self._bytes_in_all = 0
        self._namesakes: dict[str, Namesakes] = {}
        self._prepared = partial(prepared, outside_calls=set())
        self.tally = Tally(context)
        self.problems: list[Problem] = []
        self.as_plain_lines: list[str] = []
        self.skipped_lines = 0
        self.first_skipped: Problem | None = None

    def paths(self, paths: Sequence[Path]) -> None:
        for path in paths:
            if not file_of(path).exists():
                raise BadInput(f"{path} does not exist, so nothing was read. Check the path.")
        files = [file for path in paths for file in (self._files_in(path) if path.is_dir() else [path])]
        any_read = self._files(files, named=set(paths))
        if self.problems and not any_read and not self.tally.messages:
            raise BadInput("nothing could be read.\n" + "\n".join(map(str, self.problems[:_PROBLEMS_NAMED])))

    def _files(self, files: Sequence[Path], named: Collection[Path] = ()) -> bool:
        """Returns whether any could be read. One that the user has `named` has to be a transcript."""
        sizes = [length(file) for file in files]
        self._bytes_in_all, any_read = sum(sizes), False
        for file, size in zip(files, sizes, strict=True):
            if self.has_stopped:
                break
            try:
                self.file(file)
                any_read = True
            except (BadInput, OSError) as error:
                refused = file in named or not isinstance(error, NoTranscript)
                self.problems.append(Problem(path_text(file), None, redact(str(error)), refused))
            self._bytes_done += size
            self._report(0)
        return any_read

    def file(self, path: Path) -> TranscriptRow | None:
        """Stores what is new in one file. Returns its transcript; of an export, the last."""
        found = recognise(path)
        if isinstance(found, Export):
            return self._export(path, found)
        if isinstance(found, Sessions):
            return [None, *map(self.file, found.folders)][-1]
        while not (writer := self._log(path, found)):
            found = recognise(path)  # another process read on meanwhile: go on from where it is
            assert isinstance(found, Log)
        return writer.row

    def sub_agents_of(self, row: TranscriptRow, path: Path) -> None:
        """Stores what is new in the transcripts of the sub-agents of `row`, which was read from `path`."""
        if row.progress:
            self._files(ReadSoFar.decoded(row.progress).reader.sub_agent_files(path, row.session))

    def _files_in(self, path: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            self.problems.append(Problem(redact(str(error.filename)), None, f"{error.strerror}.", refused=True))

        def passed_over(folder: Path) -> None:
            if folder.name[0] not in "._":
                self._note(folder, None, "it is a link or looks generated; name it to have it read.")

        for folder, entries in walk(path, unreadable, passed_over):
            for link in (Path(entry) for entry in entries if entry.is_dir()):
                passed_over(link)
            if not any(folder.name in reader.side_folders for reader in readers().values()):
                yield from (Path(entry) for entry in entries if entry.is_file() and not _is_hidden(entry.name))

    def _log(self, path: Path, log: Log) -> Writer | None:
        db = self._context.db
        stem = stem_of(log.origin)
        namesakes = self._namesakes.setdefault(stem, Namesakes(self._context, stem))
        known, stored = namesakes.count(), self.tally.messages
        writer, reading = self._resumed(path, log, namesakes)
        if writer.row and writer.row.forgotten:
            return writer
        if self._day_first is not None and hasattr(reading.reader, "dates"):
            reading.reader.dates.day_first = self._day_first
        for entries in self._batches(path, log.stream.records(reading.bookmark), reading):
            before, reading.bookmark = reading.bookmark, log.stream.bookmark()
            is_news = (entries or before != reading.bookmark) if writer.row else _starts_a_transcript(entries)
            if not is_news:
                continue
            progress = reading.encoded()
            with db.writing():
                if writer.row:
                    writer.row = transcripts.advance(db, writer.row, path_text(path), progress)
                elif namesakes.count() == known:
                    writer.open(progress)
                if not writer.row:
                    return None
                writer.write(entries, reading.reader.client)
                writer.apply_rewind_files()
            self._report(reading.bookmark.offset)
        if self.tally.messages > stored and not getattr(reading.reader, "has_structure", True):
            self.as_plain_lines.append(path_text(path))
        if log.stream.is_half_written:
            self._note(path, reading.bookmark.lines + 1, "it is unfinished, and waits for its end.")
        return writer

    def _resumed(self, path: Path, log: Log, namesakes: Namesakes) -> tuple[Writer, ReadSoFar]:
        """Goes on with the transcript that the file continues, wherever the file has moved; else starts a new one."""
        writer = Writer(self._context, self.tally, log.origin, path, None)
        written = path_text(path)
        near = namesakes.at(written)
        here = [row for row in near if row.path == written]

        def candidates() -> Iterator[TranscriptRow]:
            yield from reversed(here)
            yield from sorted({*near, *namesakes.like(log.stream)} - set(here), reverse=True)

        for row in candidates():
            if row.forgotten and (log.origin.session or not row.progress):
                writer.row = row
            elif row.progress:
                reading = ReadSoFar.decoded(row.progress)
                may_go_on = log.reader.grows or reading.bookmark.offset == path.stat().st_size
                if may_go_on and type(reading.reader) is type(log.reader) and log.stream.continues(reading.bookmark):
                    writer.row = row
                    return writer, reading
        if not writer.row and any(row.forgotten for row in here):
            raise BadInput("it was erased with `capsule forget`. To store it all the same, give it another name.")
        writer.earlier_version = here[-1] if here else None
        return writer, ReadSoFar(Bookmark(), log.reader)

    def _batches(self, path: Path, records: Iterable[tuple[int, Any]], reading: ReadSoFar) -> Iterator[list[Entry]]:
        batch: list[Entry] = []
        characters, reader = 0, reading.reader
        is_private = cache(lambda folder: has_left_for_an_excluded_folder(self._context.paths.project, Path(folder)))
        for line, record in records:
            try:
                if isinstance(record, BrokenRecord):
                    raise record
                if folder := reader.folder_in(record):
                    reader.is_away = is_private(folder)
                for entry in () if reader.is_away else map(self._prepared, reader.read(line, record)):
                    batch.append(entry)
                    characters += len(entry.text) if isinstance(entry, Message) else 0
            except BadInput as error:
                raise BadInput(f"on line {line}, {error}") from None
            except (BrokenRecord, *MISSHAPEN) as error:
                self._skip(path, line, error)
            if time.thread_time() > self._deadline:
                self.has_stopped = True
                break
            if len(batch) >= _BATCH_MESSAGES or characters > _BATCH_CHARACTERS:
                yield batch
                batch, characters = [], 0
        yield batch if self.has_stopped else [*batch, *map(self._prepared, reader.flush())]

    def _export(self, path: Path, export: Export) -> TranscriptRow | None:
        db, row = self._context.db, None
        for number, record in enumerate(export.records, 1):
            try:
                origin, title, thread = conversation(record)
                ready = [each for each in map(self._prepared, thread) if isinstance(each, Message) and each.text]
            except (BrokenRecord, *MISSHAPEN) as error:
                self._skip(path, None, error, f"conversation {number}")
                continue
            with db.writing():
                stored = transcripts.with_stem(db, self._context.agent, stem_of(origin))
                known = stored[0] if stored else None
                if ready and not (known and known.forgotten):
                    writer = Writer(self._context, self.tally, origin, path, known)
                    row = known or writer.open("", title)
                    self._renumber(writer, row, ready)
            self._report(0)
        return row

    def _renumber(self, writer: Writer, row: TranscriptRow, thread: list[Message]) -> None:
        """New messages get the next numbers. If the thread took another branch, the old one counts as rewound."""
        numbers = messages.numbers(self._context.db, row.id)
        new = [message for message in thread if message.uid not in numbers]
        if new:  # else it is this export again, or an older one
            shown = {message.uid for message in thread}
            for uid, (line, rewound) in numbers.items():
                if rewound == (uid in shown):
                    writer.rewind(row, line, line, undo=bool(rewound))
        first = max((line for line, _ in numbers.values()), default=0) + 1
        for start in range(0, len(new), _BATCH_MESSAGES):
            batch = new[start : start + _BATCH_MESSAGES]
            writer.write([message._replace(line=line) for line, message in enumerate(batch, first + start)])

    def _skip(self, path: Path, line: int | None, error: BaseException, what: str = "") -> None:
        cause = str(error) if isinstance(error, BrokenRecord) else f"its shape is unexpected ({error!r:.80})"
        if isinstance(error, PartlyRead):
            self._note(path, line, f"{cause}.")
        else:
            problem = self._note(path, line, f"{what} skipped: {cause}.".strip())
            self.skipped_lines += 1
            self.first_skipped = self.first_skipped or problem

    def _note(self, path: Path, line: int | None, cause: str) -> Problem:
        problem = Problem(path_text(path), line, redact(cause))
        if len(self.problems) < _PROBLEMS_NAMED:
            self.problems.append(problem)
        return problem

    def _report(self, offset: int) -> None:
        if self._progress:
            self._progress("Reading", min(self._bytes_done + offset, self._bytes_in_all), self._bytes_in_all)


def _is_hidden(name: str) -> bool:
    return name[0] == "." and name != ".aider.chat.history.md"


def _starts_a_transcript(entries: Sequence[Entry]) -> bool:
    """Facts about a session that has said nothing do not make one yet."""
    first = next((each for each in entries if isinstance(each, Message) and each.role == "user"), None)
    if first and first.text.startswith(f"{DISTILLER_TITLE}\n"):
        raise NoTranscript("it is a session of our own distiller, which is never stored.")
    return any(not isinstance(entry, About) for entry in entries)
