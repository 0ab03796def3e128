"""From the store to JSON Lines. The index is left out, since it is made from the rest."""

from collections.abc import Iterator
from contextlib import closing

import msgspec

from capsulekit.errors import StoreError
from capsulekit.readers import SPOKEN
from capsulekit.store import backlog, memories, notes, tables
from capsulekit.store.database import Database
from capsulekit.store.settings import EXPORTED
from capsulekit.store.tables import Columns
from capsulekit.text.lines import escaped_json
from capsulekit.transfer.records import FORMAT, KINDS, NOT_COLUMNS, VERSION, End, record_of


def export(db: Database) -> Iterator[str]:
    """It takes over `db`, since the caller may write between two lines."""
    with closing(db), db.reading():
        records, count = _records(db), 0
        yield _line({"format": FORMAT, "version": VERSION})
        for record in records:
            count += 1
            yield _line(record)
        yield _line(End(count))


def _records(db: Database) -> Iterator[msgspec.Struct]:
    for kind, (table, key, shapes, _) in KINDS.items():
        columns = [name for name in shapes if name not in NOT_COLUMNS]
        for page in tables.pages(db, table, columns, key):
            for row in _completed(db, kind, page):
                try:
                    yield record_of(kind, row)
                except ValueError as error:
                    which = ", ".join(str(row[column]) for column in key)
                    raise StoreError(f"the row {which} of {table} is damaged ({error}). Repair or delete it.") from None


def _completed(db: Database, kind: str, page: list[Columns]) -> list[Columns]:
    if kind == "message":
        waiting = backlog.among(db, [row["id"] for row in page if row["role"] in SPOKEN])
        return [row | {"awaits_distilling": row["id"] in waiting} for row in page]
    if kind == "memory":
        by_id: dict[int, Columns] = {row["id"]: row | {"pointers": [], "tags": []} for row in page}
        for memory_id, pointer in memories.pointers_of(db, by_id):
            by_id[memory_id]["pointers"].append(pointer._asdict())
        for memory_id, tag in memories.tags_of(db, by_id):
            by_id[memory_id]["tags"].append(tag)
        return list(by_id.values())
    if kind == "note":  # a rule or a decision has its text in its memory
        texts = {note.id: note.text for note in notes.with_ids(db, [row["id"] for row in page])}
        return [row | {"text": texts[row["id"]]} for row in page]
    return [row for row in page if kind != "setting" or row["name"] in EXPORTED]


def _line(record: object) -> str:
    return escaped_json(msgspec.json.encode(record).decode()) + "\n"
