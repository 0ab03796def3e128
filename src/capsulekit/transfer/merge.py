"""Adds an export's records to a store that may have some of them, or others. Use it inside `writing`."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
    passages,
    sessions,
    tables,
    transcripts,
    wakes,
)
from capsulekit.store.backlog import Step
from capsulekit.store.erasure import PRUNED
from capsulekit.store.memories import MemoryRow, Pointer
from capsulekit.store.passages import memory_passage
from capsulekit.store.readings import FAILING, Failing
from capsulekit.store.tables import Columns
from capsulekit.store.transcripts import TranscriptRow
from capsulekit.transfer import records
from capsulekit.transfer.ids import Ids
from capsulekit.transfer.records import TABLES, Record, row_of
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.sections.blind_spots import BlindSpots

_SETTINGS: dict[str, Any] = {
    "edge for ": BlindSpots,
    "notes promoted for ": int,
    FAILING: dict[str, Failing],
    "transcripts followed by ": dict[str, int],
}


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
        self._have_erased: set[str] = set()  # agents
        self._ids = {table: Ids(context.db, table) for table, key in TABLES.values() if key == ("id",)}
        self._transcripts: dict[int, tuple[TranscriptRow, Columns]] = {}  # by its id in the file
        self._unindexed: defaultdict[str, dict[int, bool]] = defaultdict(dict)  # with whether it awaits distilling
        self._has_wakes: dict[str, bool] = {}
        self._adders: dict[type[Record], Callable[[Any, Columns], bool]] = {
            records.Agent: self._agent,
            records.Loop: self._loop,
            records.Note: self._note,
            records.Action: self._action,
            records.ActionEvent: self._action_event,
            records.Transcript: self._transcript,
            records.Message: self._message,
            records.Memory: self._memory,
            records.Handoff: self._handoff,
            records.Session: self._session,
            records.Reading: self._reading,
            records.Wake: self._wake,
            records.Setting: self._setting,
        }
        self.agents: set[str] = set()
        self.new: Counter[str] = Counter()

    def add(self, record: Record) -> None:
        kind, row = str(record.__struct_config__.tag), row_of(record)
        self.agents.add(row.get("agent", self._context.agent))
        if self._unindexed and (kind != "message" or sum(map(len, self._unindexed.values())) >= tables.PAGE):
            self._index()
        if self._adders.get(type(record), self._if_absent)(record, row):
            self.new[kind] += 1

    def finish(self) -> None:
        self._index()
        sessions.add_missing(self._db)
        for table in self._ids:
            self._db.continue_ids(table)

    def _if_absent(self, record: Record, row: Columns) -> bool:
        return tables.insert(self._db, TABLES[type(record)][0], row)

    def _numbered(self, table: str, row: Columns, *identity: str) -> bool:
        return not self._ids[table].existing(row, *identity) and bool(self._ids[table].insert(row))

    def _agent(self, record: records.Agent, row: Columns) -> bool:
        own = agents.find(self._db, record.agent)
        if is_new := own.heartbeat_at is None or own.loop < record.loop:
            agents.save(self._db, row.pop("agent"), own._replace(**row))
        return is_new

    def _loop(self, _: records.Loop, row: Columns) -> bool:
        return self._numbered("loops", row, "agent", "began_at")

    def _note(self, _: records.Note, row: Columns) -> bool:
        return self._numbered("notes", row, "written_at", "text")

    def _action(self, record: records.Action, row: Columns) -> bool:
        """The file can only bring a key nearer to done, and only with news: what we released, we released knowingly."""
        own, theirs = actions.find(self._db, record.key), actions.ActionRow(**row)
        if own:
            is_known = any(event.changed_at == theirs.changed_at for event in actions.events(self._db, own.key))
            if is_known or not _outranks(theirs, own):
                return False
            if own.state != "released":  # its owner can still report
                theirs = theirs._replace(token=own.token, call=own.call)
        actions.put(self._db, own, theirs)
        return True

    def _action_event(self, _: records.ActionEvent, row: Columns) -> bool:
        return self._numbered("action_events", row, "key", "state", "changed_at")

    def _transcript(self, record: records.Transcript, row: Columns) -> bool:
        if row["progress"]:
            ReadSoFar.decoded(row["progress"])
        own = transcripts.named(self._db, record.name)
        is_one_session = is_uuid(record.session) and record.name == record.stem  # then its id tells it from any other
        if own and (own.agent != record.agent or not (own.dated == record.dated or is_one_session)):
            if not self._may_leave_out:
                raise BadInput(f"the store has another transcript named {record.name}; import into a new workspace")
            self.left_out.append(record.name)
            own = own._replace(forgotten=1)
        if erasure.has_erased_messages(self._db, record.agent):
            self._have_erased.add(record.agent)
        is_new = self._numbered("transcripts", row, "name")
        self._transcripts[record.id] = own or TranscriptRow(**row)._replace(id=self._ids["transcripts"][record.id]), row
        return is_new

    def _message(self, record: records.Message, row: Columns) -> bool:
        ids = self._ids["messages"]
        row |= {
            "transcript_id": self._ids["transcripts"][record.transcript_id],
            "same_as": record.same_as and ids[record.same_as],
        }
        own, in_file = self._transcripts[record.transcript_id]
        mark = erasure.mark_of(record.line, record.at, record.uid, record.digest)
        is_erased = own.agent in self._have_erased and erasure.erased_among(self._db, own.agent, [mark])
        if own.forgotten or is_erased or row["same_as"] == 0:
            ids.skip(row)
            return False
        if not self._numbered("messages", row, "transcript_id", "line", "role", "uid", "call_id"):
            return False
        if own.progress != in_file["progress"]:  # the file has read further, and its lines must not be read again
            transcripts.advance(self._db, own, in_file["path"], in_file["progress"])
            digests.start_over(self._db, own.agent, own.session)
            self._transcripts[record.transcript_id] = own._replace(progress=in_file["progress"]), in_file
        if not (record.same_as or record.rewound or record.role == "summary" or record.text == PRUNED):
            self._unindexed[own.agent][ids[record.id]] = record.awaits_distilling
        return True

    def _memory(self, record: records.Memory, row: Columns) -> bool:
        db, ids = self._db, self._ids["memories"]
        cited = [
            Pointer(each.ref, each.message_id and self._ids["messages"][each.message_id]) for each in record.pointers
        ]
        pointers = [pointer for pointer in cited if pointer.message_id != 0]
        if known := ids.existing(row, "capsule_id"):
            self._take_correction(known, record)
            return False
        is_orphan = cited and not pointers and record.origin in memories.FROM_A_TRANSCRIPT
        if is_orphan or memories.is_buried(db, record.agent, record.fingerprint):
            ids.skip(row)
            return False
        if record.origin.startswith("note "):
            note_id = self._ids["notes"].get(int(record.origin.removeprefix("note ")))
            row["origin"] = f"note {note_id}" if note_id else "imported"
        if record.key and record.state == "current":
            row |= self._beside_rivals(record, record.key)
        stored = MemoryRow(**row)._replace(id=ids.insert(row))
        memories.attach(db, stored.id, pointers, record.tags)
        passages.add(db, [memory_passage(self._context, stored, pointers)])
        return True

    def _take_correction(self, memory_id: int, record: records.Memory) -> None:
        """Else both it and the memory that replaced it would be current."""
        [own] = memories.with_ids(self._db, [memory_id])
        if record.replaced_by and own.state != "superseded":
            memories.update(self._db, own._replace(state="superseded", replaced_by=record.replaced_by))

    def _beside_rivals(self, record: records.Memory, key: str) -> Columns:
        """Of two current values of a key, the one written later stays so."""
        rivals = [
            rival
            for rival in memories.with_key(self._db, record.agent, key, float("inf"), 2)
            if rival.state == "current" and rival.shared == record.shared
        ]
        for rival in rivals:
            if rival.written_at > record.written_at:
                return {"state": "superseded", "replaced_by": rival.capsule_id}
        for rival in rivals:
            memories.update(self._db, rival._replace(state="superseded", replaced_by=record.capsule_id))
        return {}

    def _handoff(self, record: records.Handoff, row: Columns) -> bool:
        msgspec.convert(record.summary, Summary | None)
        files = transcripts.of_session(self._db, record.agent, record.session)
        if self._ids["messages"].has_skipped and (any(file.forgotten for file in files) or self._cites_erased(record)):
            return False
        own = digests.latest(self._db, record.agent, 1, record.session)
        if own and own[0].written_at < record.written_at:
            digests.remove(self._db, record.agent, record.session)
        # The running state counts by message ids; without it, it is made again from the messages.
        return self._if_absent(record, row | {"state": None} if self._ids["messages"].has_moved else row)

    def _cites_erased(self, record: records.Handoff) -> bool:
        """It inherits from the sessions that it continues."""
        told = json.dumps([record.summary, record.state], ensure_ascii=False)
        return any(own.forgotten and f"{own.name}#line_" in told for own, _ in self._transcripts.values())

    def _session(self, record: records.Session, row: Columns) -> bool:
        files = transcripts.of_session(self._db, record.agent, record.session)
        if record.session in self.left_out or (files and all(file.forgotten for file in files)):
            return False
        own = sessions.among(self._db, record.agent, [record.session])
        if own and (own[0].ended or 0) < (record.ended or 0):
            sessions.remove(self._db, record.agent, record.session)
        return self._if_absent(record, row)

    def _reading(self, record: records.Reading, row: Columns) -> bool:
        msgspec.convert(record.reading, Reading)
        return self._if_absent(record, row)

    def _wake(self, record: records.Wake, row: Columns) -> bool:
        """Its history is in the order of the ids, so older wakes cannot follow newer ones."""
        msgspec.convert(record.deliveries, list[Delivery])
        if record.agent not in self._has_wakes:
            self._has_wakes[record.agent] = bool(wakes.latest(self._db, record.agent, 1))
        is_past = self._has_wakes[record.agent] and record.woken_at <= wakes.last_time(self._db, record.agent)
        may_quote_the_erased = any(ids.has_skipped for ids in self._ids.values())
        return not (is_past or may_quote_the_erased) and bool(self._ids["wakes"].insert(row))

    def _setting(self, record: records.Setting, row: Columns) -> bool:
        shape = next((shape for start, shape in _SETTINGS.items() if record.name.startswith(start)), None)
        if shape is None:
            raise BadInput(f"there is no setting {record.name[:80]!r}")
        msgspec.convert(record.value, shape)
        return not (shape is int and self._ids["notes"].has_moved) and self._if_absent(record, row)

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
