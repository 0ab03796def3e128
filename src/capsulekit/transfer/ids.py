"""The ids of an export's records, and of the same records in the store."""

from array import array
from bisect import bisect_left

from capsulekit.errors import BadInput
from capsulekit.store import tables
from capsulekit.store.database import Database
from capsulekit.store.tables import Columns


class Ids:
    """One table's ids in the file and in the store. They stay the same unless the store has used them."""

    def __init__(self, db: Database, table: str) -> None:
        self._db, self._table = db, table
        self._in_file, self._in_store = array("q"), array("q")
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

    def get(self, in_file: int) -> int | None:
        """0 for a record that was skipped."""
        place = bisect_left(self._in_file, in_file)
        return self._in_store[place] if self._in_file[place : place + 1].tolist() == [in_file] else None

    def __getitem__(self, in_file: int) -> int:
        if (in_store := self.get(in_file)) is None:
            raise BadInput(f"it refers to number {in_file} of the {self._table}, which is not above it")
        return in_store

    def _pair(self, in_file: int, in_store: int) -> int:
        if self._in_file and in_file <= self._in_file[-1]:
            raise BadInput("its id is not higher than the one before")
        self._in_file.append(in_file)
        self._in_store.append(in_store)
        self.has_moved |= in_file != in_store
        return in_store
