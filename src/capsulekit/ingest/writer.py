"""Writes one transcript's messages to the store: redacted, bounded, and each only once."""

import math
import re
from collections.abc import Sequence
from hashlib import sha256
from itertools import dropwhile
from pathlib import Path

from capsulekit.config.context import Context
from capsulekit.readers import About, Entry, Message, Origin, Rewind, brings_outside_text
from capsulekit.readers.places import file_of
from capsulekit.store import backlog, digests, erasure, messages, sessions, tables, transcripts
from capsulekit.store.messages import NewMessage
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.text.lines import one_line
from capsulekit.text.markers import CUT, without_private
from capsulekit.text.redact import redact

LONGEST = {"call": 4000, "result": 2000}
LONGEST_SPEECH = 200_000
_LONGEST_PAGE = 20_000  # a Remember line that repeats outside text has to be known for that
_MARGIN = 10_000  # redacted beyond each cut, so that no half of a secret is kept
_RECEIPT = r"(?m)^(?:\[[^\]\n]{1,200} [0-9a-f]{7,40}\] .{0,200}|https?://\S{1,200}/(?:pull|merge_requests)/\d+)$"


class Tally:
    """What one ingest has added."""

    def __init__(self, context: Context) -> None:
        self.last_id_before = tables.last_id(context.db, "messages")
        self.transcripts = self.messages = 0


def stem_of(origin: Origin) -> str:
    return one_line(origin.name.replace("#", "_"), 200) or "transcript"


def prepared(entry: Entry, outside_calls: set[str | None]) -> Entry:
    """Done outside the transaction, since redaction is the slow part. It adds to the ids of `outside_calls`."""
    if isinstance(entry, Rewind):
        return entry
    if isinstance(entry, About):
        branch, folder, title = (
            text and one_line(text, most) for text, most in zip(entry[:3], (200, 900, 200), strict=True)
        )
        return About(branch, folder, title, entry.is_scripted)
    line, role, text, at, uid, speaker, kind, call_id = entry
    if role == "call" and brings_outside_text(kind, text):
        outside_calls.add(call_id)
    is_outside_text = role == "result" and call_id in outside_calls
    text = _excerpt(without_private(text), _LONGEST_PAGE if is_outside_text else LONGEST.get(role, LONGEST_SPEECH))
    return Message(line, role, text, at, _label(uid), speaker and one_line(speaker, 100), kind, _label(call_id))


class Writer:
    """Its methods are called inside `writing`. `row` is None until the transcript has something of its own to store."""

    def __init__(
        self, context: Context, tally: Tally, origin: Origin, path: Path | None, row: TranscriptRow | None
    ) -> None:
        self._context, self._tally, self._origin = context, tally, origin
        self._path = path
        self.row = row
        self.earlier_version: TranscriptRow | None = None

    def open(self, progress: str, title: str | None = None) -> TranscriptRow:
        origin, stem, db = self._origin, stem_of(self._origin), self._context.db
        row = TranscriptRow(
            id=0,
            name=stem,
            agent=self._context.agent,
            stem=stem,
            session=one_line(origin.session or "", 200),
            is_helper=int(origin.is_helper),
            first_position=origin.first_position,
            title=title and one_line(title, 200),
            path=path_text(self._path) if self._path else "",
            dated=self._written_at(),
            progress=progress,
        )
        self.row = transcripts.add(db, row)
        self._tally.transcripts += 1
        return self.row

    def write(self, entries: Sequence[Entry], client: str | None = None) -> None:
        pending: list[Message] = []
        for entry in entries:
            if isinstance(entry, Message):
                pending.append(entry)
            elif isinstance(entry, Rewind):
                self._insert(pending)
                pending = []
                assert self.row
                line = entry.line or messages.line_of(self._context.db, self.row.id, _label(entry.uid) or "")
                if line:
                    self.rewind(self.row, line)
        self._insert(pending)
        self._describe_session(entries, client)

    def rewind(self, row: TranscriptRow, first: int, last: int = 2**62, *, undo: bool = False) -> None:
        if changed := messages.rewind(self._context.db, row.id, first, last, undo=undo):
            self._tally.messages -= sum(message_id > self._tally.last_id_before for message_id in changed)
            if undo:
                backlog.add(self._context.db, row.agent, backlog.Step.INDEX, changed)
            else:
                erasure.derived_from(self._context.db, changed, revive=True)
            digests.start_over(self._context.db, row.agent, row.session)

    def apply_rewind_files(self) -> None:
        """Each rewind file takes back what the files before it say from its first position on."""
        assert self.row
        of_session = transcripts.of_session(self._context.db, self.row.agent, self.row.session)
        files = [row for row in of_session if not row.is_helper]
        for later in filter(lambda row: row.first_position, files):
            for earlier in files:
                if earlier != later and (not earlier.first_position or earlier.dated <= later.dated):
                    self.rewind(earlier, max(later.first_position - earlier.first_position, 0) + 1)

    def _written_at(self) -> float:
        """It stands in for the time of a message that has none."""
        return file_of(self._path).stat().st_mtime if self._path else self._context.db.now()

    def _describe_session(self, entries: Sequence[Entry], client: str | None) -> None:
        assert self.row
        db = self._context.db
        row = sessions.find(db, self.row.agent, self.row.session)
        if said := [each for each in entries if isinstance(each, Message)]:
            times = [each.at for each in said if each.at] or [self._written_at()]
            row = row._replace(started=min(row.started or math.inf, *times), ended=max(row.ended or -math.inf, *times))
        for about in (each for each in entries if isinstance(each, About) and not self.row.is_helper):
            row = row.on_branch(about.branch or row.branch)._replace(folder=about.folder or row.folder)
            if about.is_scripted is not None:
                row = row._replace(is_scripted=int(about.is_scripted))
            if about.title:
                transcripts.set_title(db, self.row.id, about.title)
        sessions.save(db, row._replace(client=row.client or client))

    def _insert(self, batch: Sequence[Message]) -> None:
        assert self.row
        db = self._context.db
        file_time = self._written_at()
        rows = [
            NewMessage(self.row.id, *each, _digest(each), each.at or file_time)
            for each in batch
            if each.text or each.role in LONGEST
        ]
        if rows and erasure.has_erased_messages(db, self.row.agent):
            marks = [erasure.mark_of(row.line, row.at, row.uid, row.digest) for row in rows]
            erased = erasure.erased_among(db, self.row.agent, marks)
            rows = [row for row, mark in zip(rows, marks, strict=True) if mark not in erased]
            if self._path and erasure.ends_in_an_erased_turn(db, self.row.id):  # forgotten before it was over
                rows = list(dropwhile(lambda row: row.role in ("assistant", "call", "result", "summary"), rows))
        known = messages.originals_at(db, self.row.agent, {row.at for row in rows if row.uid and row.at})
        known = {key: message_id for key, message_id in known.items() if key[1]}
        if self.earlier_version:
            known |= messages.originals_in(db, self.earlier_version.id, {row.digest for row in rows if row.digest})
        originals = [known.get((row.at, row.uid, row.digest)) for row in rows]
        rows = [row._replace(text="", same_as=same) if same else row for row, same in zip(rows, originals, strict=True)]
        last_id = tables.last_id(db, "messages")
        messages.add(db, rows)
        backlog.add_after(db, self.row.agent, last_id)
        self._tally.messages += sum(row.same_as is None for row in rows)


def path_text(path: Path) -> str:
    return redact(str(path.absolute()))


def _digest(message: Message) -> str | None:
    return None if message.role in LONGEST and message.uid else sha256(message.text.encode()).hexdigest()[:16]


def _label(value: object) -> str | None:
    if value is None or (isinstance(value, str) and len(value) < 200 and value.isascii() and redact(value) == value):
        return value
    return sha256(ascii(value).encode()).hexdigest()[:32]


def _excerpt(text: str, longest: int) -> str:
    """The start and end of a long text, and from between them the lines that prove a commit or a pull request."""
    if len(text) <= longest:
        return redact(text)
    half = longest // 2
    margin = _MARGIN if "PRIVATE KEY" in text else 500
    if len(text) <= longest + 2 * margin:
        head = tail = redact(text)
        if len(head) <= longest:
            return head
    else:
        head, tail = redact(text[: half + margin]), redact(text[-half - margin :])
    receipts = re.findall(_RECEIPT, text[max(half - 500, 0) : 500 - half])[:20]
    cut = f"[… {len(text) - longest:,}{CUT}"
    return "\n".join((head[:half], cut, *map(redact, receipts), tail[-half:]))
