"""`forget` and `redact`: erasing a memory, a transcript or a secret for good."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.config.paths import CAPSULE_FILE, HANDOFF_FILE, STORE_FILE
from capsulekit.errors import BadInput, LedgerIncomplete
from capsulekit.ingest.read_so_far import ReadSoFar
from capsulekit.ledger.gaps import Cause, explained, gap_in
from capsulekit.ledger.keys import masked_key
from capsulekit.memory.records import Memory, complete, with_id
from capsulekit.memory.writing import reword
from capsulekit.sessions.from_transcript import refresh
from capsulekit.store import backlog, digests, erasure, memories, passages, sessions, tables, transcripts, wakes
from capsulekit.store.memories import MemoryRow
from capsulekit.store.sqlite import SQLite
from capsulekit.store.tables import Columns
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.system import faults
from capsulekit.system.worktrees import in_linked_worktrees
from capsulekit.text.redact import MASK, redact, within


@dataclass(frozen=True)
class Forgotten:
    memories: list[Memory]  # the one that was named
    transcripts: list[str]
    messages: int
    distilled: int  # memories that went with the transcripts


def forget(context: Context, target: str) -> Forgotten:
    db = context.db
    with db.writing():
        transcript = transcripts.named(db, target)
        wakes.clear(db)  # any of them may quote it
        if transcript and transcript.agent == context.agent:
            forgotten = _forget_transcript(context, transcript)
        elif memory := with_id(context, target):
            forgotten = _forget_memory(context, memory)
        else:
            raise BadInput(
                f"{target[:100]!r} names no memory or transcript of {context.agent}, so nothing was erased. "
                "Give a memory's id, or the part of a pointer before the #."
            )
    context.scrub()
    if any(memory.shared for memory in forgotten.memories):
        for agent in set(context.config.agent.names) - {context.agent}:
            context._replace(agent=agent).generated(CAPSULE_FILE).unlink(missing_ok=True)  # made anew at its next wake
    return forgotten


def _forget_memory(context: Context, row: MemoryRow) -> Forgotten:
    shown = complete(context.db, [row])
    erasure.memories(context.db, [row.id])
    memories.bury(context.db, row.agent, row.fingerprint)
    return Forgotten(shown, [], 0, 0)


def _forget_transcript(context: Context, row: TranscriptRow) -> Forgotten:
    """A session goes with its sub-agents and rewind files, and a file with its other versions."""
    session = transcripts.of_session(context.db, row.agent, row.session) if row.name == row.session else []
    versions = [each for each in transcripts.with_stem(context.db, row.agent, row.stem) if each.path == row.path]
    family = sorted({*session, *versions})
    messages = distilled = 0
    for each in family:
        its_messages, its_memories = erasure.transcript(context.db, each.id)
        messages += its_messages
        distilled += its_memories
        progress = ReadSoFar.decoded(each.progress).without_text().encoded() if each.progress else ""
        transcripts.mark_forgotten(context.db, each.id, progress)
    _hand_off_anew(context, row.session)
    return Forgotten([], [each.name for each in family], messages, distilled)


def _hand_off_anew(context: Context, session: str) -> None:
    """The handoffs of the sessions that continued it have its words too."""
    db, agent = context.db, context.agent
    thread = sessions.of_thread(db, agent, sessions.find(db, agent, session).thread)
    if all(file.forgotten for file in transcripts.of_session(db, agent, session)):
        sessions.remove(db, agent, session)
    heirs = [row for row in thread if row.continues and row.session != session]
    for row in heirs:
        digests.remove(db, agent, row.session)
    for row in heirs:
        if row.handed_off_at:
            refresh(context, row.session)
            sessions.save(db, row)  # it is no more recent than it was


_SHORTEST = 4

Clean = Callable[[str], str]


@dataclass(frozen=True)
class Redacted:
    changed: dict[str, int]  # how many records, by kind
    warnings: list[str]  # files that may still hold it


class _Place(NamedTuple):
    kind: str
    table: str
    key: tuple[str, ...]
    texts: tuple[str, ...]
    json: tuple[str, ...] = ()
    is_dropped: bool = False  # in place of being changed, since its text is part of its primary key


_NO_TEXT = ("origin", "author", "pinned_by", "state", "replaced_by", "capsule_id", "agent", "fingerprint")
_TEXTS_OF_A_MEMORY = tuple(
    name for name, kind in MemoryRow.__annotations__.items() if kind in (str, str | None) and name not in _NO_TEXT
)
_PLACES = (
    _Place("message", "messages", ("id",), ("text", "speaker")),
    _Place("note", "notes", ("id",), ("text", "why")),
    _Place("action", "actions", ("key",), ("key", "detail")),
    _Place("action_event", "action_events", ("id",), ("key", "detail")),
    _Place("memory", "memories", ("id",), _TEXTS_OF_A_MEMORY, ("context",)),
    _Place("tag", "tags", ("memory_id", "tag"), ("tag",), is_dropped=True),
    _Place("transcript", "transcripts", ("id",), ("title",), ("progress",)),
    _Place("handoff", "digests", ("agent", "session"), (), ("summary",)),
    _Place("session", "sessions", ("agent", "session"), ("branch", "earlier_branches", "head", "folder", "worktree")),
    _Place("reading", "readings", ("agent", "section"), (), ("reading",)),
    _Place("incident", "incidents", ("agent", "location", "lost"), ("lost", "fact", "place"), is_dropped=True),
    _Place("agent", "agents", ("agent",), ("failure",)),
    _Place("loop", "loops", ("id",), ("failure", "errors")),
    _Place("alert", "alerts", ("channel", "problem"), ("text",)),
    _Place("setting", "settings", ("name", "agent"), (), ("value",)),
)


def erase_secret(stores: Sequence[Context], secret: str | None) -> Redacted:
    """With no `secret`, all that today's rules take for one. It covers every agent."""
    clean = _cleaner(secret)
    changed = sum((_erase_from(context, clean) for context in stores), Counter[str]())
    unused = (path for context in stores for path in _unused(context))
    return Redacted(dict(changed), [f"{path} is not in use and was not changed. Delete it." for path in unused])


def _erase_from(context: Context, clean: Clean) -> Counter[str]:
    if (gap := gap_in(context)) and gap.cause is Cause.VANISHED:
        raise LedgerIncomplete(f"nothing was changed, since the copies would keep it. {explained(context, gap)}")
    db, changed = context.db, Counter[str]()
    for place in _PLACES:
        for page in tables.pages(
            db, place.table, list(dict.fromkeys((*place.key, *place.texts, *place.json))), place.key
        ):
            for row in page:
                if _changes(place, row, clean):
                    with db.writing():
                        _rewrite(context, place, {name: row[name] for name in place.key}, clean)
                    changed[place.kind] += 1
    with db.writing():
        wakes.clear(db)
        digests.start_all_over(db)  # they hold words cut and lowered, and are made again from the messages
    _clean_files(context, clean)
    context.scrub()
    return changed


def _cleaner(secret: str | None) -> Clean:
    if secret is None:
        return redact
    if len(secret.strip()) < _SHORTEST or secret.strip().upper() in MASK:
        raise BadInput(f"give the whole secret, of {_SHORTEST} characters or more. Nothing was changed.")
    pattern = re.compile(r"\s+".join(map(re.escape, secret.split())), re.IGNORECASE)
    return lambda text: pattern.sub(MASK, text)


def _changes(place: _Place, row: Columns, clean: Clean) -> Columns:
    new = {name: clean(row[name]) for name in place.texts if row[name]}
    if place.table in ("actions", "action_events") and new["key"] != row["key"]:
        new["key"] = row["key"] if MASK in row["key"] else masked_key(row["key"])  # which still stops a repeat
    for name in place.json:
        value = json.loads(row[name] or "null")
        if (cleaned := within(value, clean)) != value:
            new[name] = json.dumps(cleaned, ensure_ascii=False)
    return {name: value for name, value in new.items() if value != row[name]}


def _rewrite(context: Context, place: _Place, where: Columns, clean: Clean) -> None:
    """It reads the row again, since another writer may have changed it."""
    db = context.db
    row = {name: tables.find(db, place.table, name, where) for name in (*place.texts, *place.json)}
    if place.is_dropped:
        tables.delete(db, place.table, where)
    elif changes := _changes(place, row, clean):
        tables.update(db, place.table, changes, where)
        if place.table == "messages":
            _index_message_again(context, where["id"])
        elif place.table == "memories":
            [memory] = memories.with_ids(db, [where["id"]])
            reword(context, memory, memory.essence)


def _index_message_again(context: Context, message_id: int) -> None:
    db = context.db
    if passage := passages.first_of(db, message_id):
        assert passage.agent
        passages.remove(db, "message_id = ? AND memory_id IS NULL", message_id)
        backlog.take(db, passage.agent, backlog.Step.DISTIL, [message_id])
        backlog.add(db, passage.agent, backlog.Step.INDEX, [message_id])


def _clean_files(context: Context, clean: Clean) -> None:
    paths = context.paths
    folders = {
        paths.home,
        paths.main,
        paths.state,
        *in_linked_worktrees(paths.project),
        *paths.state.glob("agents/*"),
    }
    for folder in folders:
        generated = [folder / CAPSULE_FILE, folder / HANDOFF_FILE]
        copies = [copy for file in generated for copy in folder.glob(f"{file.name}.*.bak")]
        own = [folder / faults.LOG, folder / "noted.json"] if folder.is_relative_to(paths.state) else []
        for file in filter(Path.is_file, (*generated, *copies, *own)):
            text = file.read_text("utf-8", errors="replace")
            if (cleaned := clean(text)) == text:
                continue
            if file in generated:
                file.unlink()  # the next wake makes it anew
            else:
                file.write_text(cleaned, "utf-8")


def _unused(context: Context) -> Iterator[Path]:
    paths = context.paths
    yield from sorted(paths.state.glob(f"set-aside/*/{STORE_FILE}"))
    if not isinstance(context.db, SQLite) and (paths.state / STORE_FILE).exists():
        yield paths.state / STORE_FILE
