"""The files and identifiers that memories name, and that have left the code since."""

from collections.abc import Collection
from typing import NamedTuple

from capsulekit.store.database import Database, marks
from capsulekit.store.tables import Table

EVERY_BRANCH = ""


class Change(NamedTuple):
    memory_id: int
    branch: str  # on which it happened
    name: str
    commit_id: str
    new_name: str | None  # of a file that was renamed
    noted_at: float


CHANGES = Table("code_changes", Change, key="memory_id, branch, name")


def of(db: Database, memory_ids: Collection[int], branch: str) -> list[Change]:
    where = f"memory_id IN ({marks(memory_ids)}) AND branch IN (?, ?) ORDER BY name"
    return CHANGES.where(db, where, *memory_ids, branch, EVERY_BRANCH)
