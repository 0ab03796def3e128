"""Adds an export's records to a store that may have some of them, or others. Use it inside `writing`."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.index.by_words import index_backlog
from capsulekit.ingest.read_so_far import ReadSoFar
from capsulekit.readers.reader import is_uuid
from capsulekit.sessions.summary import Summary
from capsulekit.sources import Reading
from capsulekit.store import (
    actions,
    agents,
    backlog,
    digests,
    erasure,
    memories,
    notes,
    old_records,
    passages,
    sessions,
    settings,
    tables,
    transcripts,
    wakes,
)
from capsulekit.store.backlog import Step
from capsulekit.store.database import Database
from capsulekit.store.erasure import PRUNED
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.store.passages import memory_passage
from capsulekit.store.tables import Columns
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.text.lines import one_line
from capsulekit.transfer.export import KINDS, row_of
from capsulekit.wake.deliveries import Delivery


class Ids:
    """One table's ids in the file and in the store. They stay the same unless the store has used them."""

    def __init__(self, db: Database, table: str) -> None:
        self._db, self._table = db, table
        self.in_store: dict[int, int] = {}  # 0 for a record that was skipped
        self._last = self._last_before = tables.last_id(db, table)
        self.has_moved = self.has_skipped = False

    def existing(self, row: Columns, *identity: str) -> int | None:
        where = {column: row[column] for column in identity}
        found = tables.find(self._db, self._table, "min(id + 0)", where) if self._last_before else None
        return self._pair(row["id"], found) if found and found <= self._last_before else None

    def insert(self, row: Columns) -> int:
        self._last = self._pair(row["id"], max(row["id"], self._last + 1))
        if not tables.insert(self._db, self._table, row | {"id": self._last}):
            raise BadInput("it repeats an earlier record")
        return self._last

    def skip(self, row: Columns) -> None:
        """For what the store has erased."""
        self._pair(row["id"], 0)
        self.has_skipped = True

    def __getitem__(self, in_file: int) -> int:
        if in_file not in self.in_store:
            raise BadInput(f"it refers to number {in_file} of the {self._table}, which is not above it")
        return self.in_store[in_file]

    def _pair(self, in_file: int, in_store: int) -> int:
        if in_file <= next(reversed(self.in_store), 0):
            raise BadInput("its id is not higher than the one before")
        self.in_store[in_file] = in_store
        self.has_moved |= in_file != in_store
        return in_store


@dataclass(frozen=True)
class Imported:
    new: dict[str, int]  # by type of record
    known: int  # records that the store had, or had erased
    unresolved: list[str]  # pointers of bare memories that lead to nothing stored
    warnings: list[str]


class Merge:
    """Where both have a record, the store's stands, unless the file knows of more loops, lines or actions."""

    def __init__(self, context: Context, *, may_leave_out: bool = False) -> None:
        """With `may_leave_out`, a transcript whose name another has is left out, where it would stop the import."""
        self._context, self._db, self._may_leave_out = context, context.db, may_leave_out
        self.left_out: list[str] = []
        self._ids = {kind.table: Ids(context.db, kind.table) for kind in KINDS.values() if kind.key == ("id",)}
        self._transcripts: dict[int, tuple[TranscriptRow, Columns]] = {}  # by its id in the file
        self._unindexed: defaultdict[str, dict[int, bool]] = defaultdict(dict)  # with whether it awaits distilling
        self._last_wakes: dict[str, float] = {}  # of each agent, before the merge
        self._links: dict[int, int] = {}  # by a new note's id in the store, its memory's in the file
        self._adders: dict[str, Callable[[Columns], bool]] = {  # each says whether its row was new
            "agent": self._agent,
            "loop": lambda row: self._numbered("loops", row, "agent", "began_at"),
            "note": self._note,
            "action": self._action,
            "action_event": lambda row: self._numbered("action_events", row, "key", "state", "changed_at"),
            "transcript": self._transcript,
            "message": self._message,
            "memory": self._memory,
            "handoff": self._handoff,
            "session": self._session,
            "reading": self._reading,
            "wake": self._wake,
            "setting": self._setting,
        }
        self.agents: set[str] = set()
        self.new: Counter[str] = Counter()

    def add(self, kind: str, row: Columns) -> None:
        self.agents.add(row.get("agent") or self._context.agent)
        if self._unindexed and (kind != "message" or sum(map(len, self._unindexed.values())) >= tables.PAGE):
            self._index()
        if self._adders[kind](row) if kind in self._adders else tables.insert(self._db, KINDS[kind].table, row):
            self.new[kind] += 1

    def finish(self) -> None:
        self._index()
        for table in self._ids:
            self._db.continue_ids(table)
        for note_id, in_file in self._links.items():
            if memory_id := self._ids["memories"][in_file]:
                notes.link(self._db, notes.with_ids(self._db, [note_id])[0], memory_id)
            else:  # the store has erased it
                tables.delete(self._db, "notes", {"id": note_id})
        old_records.turn_notes_into_memories(self._db)
        sessions.add_missing(self._db)

    def _numbered(self, table: str, row: Columns, *identity: str) -> bool:
        return not self._ids[table].existing(row, *identity) and bool(self._ids[table].insert(row))

    def _agent(self, row: Columns) -> bool:
        own = agents.find(self._db, row["agent"])
        if is_new := own.heartbeat_at is None or own.loop < row["loop"]:
            agents.save(self._db, row.pop("agent"), own._replace(**row))
        return is_new

    def _note(self, row: Columns) -> bool:
        identity = ("written_at", "agent", "kind", *(() if row["kind"] in notes.LASTING else ("text",)))
        is_new = self._numbered("notes", row | {"memory_id": None}, *identity)
        if is_new and row["memory_id"]:
            self._links[self._ids["notes"][row["id"]]] = row["memory_id"]
        return is_new

    def _action(self, row: Columns) -> bool:
        """The file can only bring a key nearer to done, and only with news: what we released, we released knowingly."""
        own, theirs = actions.find(self._db, row["key"]), actions.ActionRow(**row)
        if own:
            is_known = any(event.changed_at == theirs.changed_at for event in actions.events(self._db, own.key))
            if is_known or not _outranks(theirs, own):
                return False
            if own.state != "released":  # its owner can still report
                theirs = theirs._replace(token=own.token, call=own.call)
        actions.put(self._db, own, theirs)
        return True

    def _transcript(self, row: Columns) -> bool:
        if row["progress"]:
            ReadSoFar.decoded(row["progress"])
        own = transcripts.named(self._db, row["name"])
        is_one_session = is_uuid(row["session"]) and row["name"] == row["stem"]  # then its id tells it from any other
        if own and (own.agent != row["agent"] or not (own.dated == row["dated"] or is_one_session)):
            if not self._may_leave_out:
                raise BadInput(f"the store has another transcript named {row['name']}; import into a new workspace")
            self.left_out.append(row["name"])
            own = own._replace(forgotten=1)
        is_new = self._numbered("transcripts", row, "name")
        stored = own or TranscriptRow(**row)._replace(id=self._ids["transcripts"][row["id"]])
        self._transcripts[row["id"]] = stored, row
        return is_new

    def _message(self, row: Columns) -> bool:
        ids, awaits_distilling = self._ids["messages"], row.pop("awaits_distilling")
        transcript_in_file, row["transcript_id"] = row["transcript_id"], self._ids["transcripts"][row["transcript_id"]]
        row["same_as"] = row["same_as"] and ids[row["same_as"]]
        own, in_file = self._transcripts[transcript_in_file]
        mark = erasure.mark_of(row["line"], row["at"], row["uid"], row["digest"])
        is_erased = row["role"] != erasure.ERASED and erasure.erased_among(self._db, own.agent, [mark])
        if own.forgotten or is_erased or row["same_as"] == 0:
            ids.skip(row)
            return False
        if not self._numbered("messages", row, "transcript_id", "line", "role", "uid", "call_id"):
            return False
        if own.progress != in_file["progress"]:  # the file has read further, and its lines must not be read again
            transcripts.advance(self._db, own, in_file["path"], in_file["progress"])
            digests.start_over(self._db, own.agent, own.session)
            self._transcripts[transcript_in_file] = own._replace(progress=in_file["progress"]), in_file
        if not (row["same_as"] or row["rewound"] or row["role"] == "summary" or row["text"] == PRUNED):
            self._unindexed[own.agent][ids[row["id"]]] = bool(awaits_distilling)
        return True

    def _memory(self, row: Columns) -> bool:
        db, ids = self._db, self._ids["memories"]
        message_ids, tags = self._ids["messages"], row.pop("tags")
        cited = [Pointer(each.ref, each.message_id and message_ids[each.message_id]) for each in row.pop("pointers")]
        pointers = [pointer for pointer in cited if pointer.message_id != 0]
        memory, note = (MemoryRow(**row), None) if row["author"] else old_records.memory(MemoryRow(**row))
        if known := ids.existing(row, "capsule_id"):
            self._take_correction(known, memory)
            return False
        is_orphan = cited and not pointers and memory.origin in memories.FROM_A_TRANSCRIPT
        if is_orphan or memories.is_buried(db, memory.agent, memory.fingerprint):
            ids.skip(row)
        else:
            memory = self._beside_rivals(memory)
            memory = memory._replace(id=ids.insert(memory._asdict()))
            memories.attach(db, memory.id, pointers, tags)
            passages.add(db, [memory_passage(db, memory, pointers)])
        if note and (note_id := self._ids["notes"].in_store.get(note)):
            self._links[note_id] = row["id"]
        return bool(ids[row["id"]])

    def _take_correction(self, memory_id: int, theirs: MemoryRow) -> None:
        """Else both it and the memory that replaced it would be current."""
        [own] = memories.with_ids(self._db, [memory_id])
        if theirs.replaced_by and own.state != "superseded":
            memories.update(self._db, own._replace(state="superseded", replaced_by=theirs.replaced_by))
            for note in notes.of_memory(self._db, memory_id):
                notes.close(self._db, note.id)

    def _beside_rivals(self, theirs: MemoryRow) -> MemoryRow:
        """Of two current values of a key, the one written later stays so."""
        if not theirs.key or theirs.state != "current":
            return theirs
        values = memories.with_key(self._db, theirs.agent, theirs.key, float("inf"), 2)
        rivals = [rival for rival in values if rival.state == "current" and rival.shared == theirs.shared]
        if later := next((rival for rival in rivals if rival.written_at > theirs.written_at), None):
            return theirs._replace(state="superseded", replaced_by=later.capsule_id)
        for rival in rivals:
            memories.update(self._db, rival._replace(state="superseded", replaced_by=theirs.capsule_id))
        return theirs

    def _handoff(self, row: Columns) -> bool:
        msgspec.json.decode(row["summary"] or "null", type=Summary | None)
        files = transcripts.of_session(self._db, row["agent"], row["session"])
        if self._ids["messages"].has_skipped and (any(file.forgotten for file in files) or self._cites_erased(row)):
            return False
        own = digests.latest(self._db, row["agent"], 1, row["session"])
        if own and own[0].written_at < row["written_at"]:
            digests.remove(self._db, row["agent"], row["session"])
        # The running state counts by message ids; without it, it is made again from the messages.
        return tables.insert(self._db, "digests", row | {"state": None} if self._ids["messages"].has_moved else row)

    def _cites_erased(self, row: Columns) -> bool:
        """It inherits from the sessions that it continues."""
        told = f"{row['summary']} {row['state']}"
        return any(own.forgotten and f"{own.name}#line_" in told for own, _ in self._transcripts.values())

    def _session(self, row: Columns) -> bool:
        files = transcripts.of_session(self._db, row["agent"], row["session"])
        if row["session"] in self.left_out or (files and all(file.forgotten for file in files)):
            return False
        own = sessions.among(self._db, row["agent"], [row["session"]])
        if own and (own[0].ended or 0) < (row["ended"] or 0):
            sessions.remove(self._db, row["agent"], row["session"])
        return tables.insert(self._db, "sessions", row)

    def _reading(self, row: Columns) -> bool:
        msgspec.json.decode(row["reading"], type=Reading)
        return tables.insert(self._db, "readings", row)

    def _wake(self, row: Columns) -> bool:
        """Its history is in the order of the ids, so older wakes cannot follow newer ones."""
        msgspec.json.decode(row["deliveries"], type=list[Delivery])
        last = self._last_wakes.setdefault(row["agent"], wakes.last_time(self._db, row["agent"], moment=None))
        is_past = row["woken_at"] <= last
        may_quote_the_erased = any(ids.has_skipped for ids in self._ids.values())
        return not (is_past or may_quote_the_erased) and bool(self._ids["wakes"].insert(row))

    def _setting(self, row: Columns) -> bool:
        if row["agent"] is None:
            row |= old_records.setting(row["name"])
        if row["name"] not in settings.EXPORTED:
            raise BadInput(f"there is no setting {row['name'][:80]!r}")
        msgspec.json.decode(row["value"], type=settings.EXPORTED[row["name"]])
        counts_moved_ids = row["name"] == settings.NOTES_PROMOTED.name and self._ids["notes"].has_moved
        return not counts_moved_ids and tables.insert(self._db, "settings", row)

    def _index(self) -> None:
        for agent, awaits in self._unindexed.items():
            backlog.add(self._db, agent, Step.INDEX, list(awaits))
            index_backlog(self._context._replace(agent=agent))
            backlog.take(self._db, agent, Step.DISTIL, [each for each in awaits if not awaits[each]])
        self._unindexed.clear()


def _outranks(theirs: actions.ActionRow, own: actions.ActionRow) -> bool:
    if theirs.state == "done":
        return own.state != "done" or theirs.changed_at > own.changed_at
    return own.state == "released" and theirs.state != "released" and theirs.token != own.token


def merge_export(
    context: Context, lines: Iterator[tuple[int, str]], number: int, *, may_leave_out: bool = False
) -> Imported:
    """`lines` are those after the header, which is line `number`."""
    records, has_ended = 0, False
    with context.db.writing():
        merge = Merge(context, may_leave_out=may_leave_out)
        for number, line in lines:
            with blaming(number):
                kind, row = row_of(line)
                if has_ended:
                    raise BadInput("it follows the last record; import each export on its own")
                if not (has_ended := kind == "end"):
                    merge.add(kind, row)
                    records += 1
                elif row["records"] != records:
                    raise BadInput(f"it counts {row['records']:,} records, and the file has {records:,}")
        if not has_ended:
            raise BadInput(f"line {number}: the file was cut short after it")
        merge.finish()
    warnings = []
    if strangers := one_line(", ".join(sorted(merge.agents - set(context.config.agent.names))), 500):
        warnings.append(f"it holds the agents {strangers}. To use them, list them under [agent].")
    if left_out := one_line(", ".join(merge.left_out), 500):
        warnings.append(f"these transcripts were left out, since the store has others of the same name: {left_out}.")
    return Imported(dict(merge.new), records - merge.new.total(), [], warnings)


@contextmanager
def blaming(number: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise BadInput(f"line {number + error.lineno - 1}: it is not valid JSON ({error.msg})") from None
    except UnicodeError:
        raise BadInput(f"line {number}: it is not UTF-8 text") from None
    except RecursionError:
        raise BadInput(f"line {number}: it is nested too deeply") from None
    except (BadInput, ValueError) as error:
        raise BadInput(f"line {number}: {one_line(str(error), 300)}") from None
