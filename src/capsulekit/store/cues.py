"""The index from cues to written memories. It holds checksums, so no text rests here, and it can be made again."""

from collections import defaultdict
from collections.abc import Iterable
from zlib import crc32

from capsulekit.store.database import Database, batches, marks

_INDEXED = 0  # a row that every memory here has


def add(db: Database, memory_id: int, cues: Iterable[str]) -> None:
    rows = [(each, memory_id) for each in {_INDEXED, *map(_checksum, cues)}]
    db.run_many("INSERT INTO cues VALUES (?, ?) ON CONFLICT DO NOTHING", rows)


def holders(db: Database, cues: Iterable[str]) -> dict[str, list[int]]:
    """The ids of the memories that have each cue, the latest first, whatever their state or agent."""
    asked, found = {_checksum(cue): cue for cue in cues}, defaultdict(list)
    for some in batches(list(asked)):
        for checksum, memory_id in db.run(f"SELECT cue, memory_id FROM cues WHERE cue IN ({marks(some)})", *some):
            found[asked[checksum]].append(memory_id)
    return {cue: sorted(ids, reverse=True) for cue, ids in found.items()}


def stated(db: Database) -> list[tuple[int, str]]:
    """Those that writers chose, each after its memory's id."""
    return db.run("SELECT id, cue FROM memories WHERE cue IS NOT NULL ORDER BY id")


def sharing_most(db: Database, cues: Iterable[str], least: float, limit: int) -> list[int]:
    asked = [_checksum(cue) for cue in cues]
    order = "GROUP BY memory_id HAVING count(*) >= ? ORDER BY count(*) DESC, memory_id DESC LIMIT ?"
    rows = db.run(f"SELECT memory_id FROM cues WHERE cue IN ({marks(asked)}) {order}", *asked, float(least), limit)
    return [row[0] for row in rows]


def not_indexed(db: Database, agent: str, limit: int) -> list[int]:
    """Written memories that an import, an upgrade or a restore has brought."""
    indexed = f"SELECT 1 FROM cues WHERE cue = {_INDEXED} AND memory_id = id"
    query = f"SELECT id FROM memories WHERE author <> 'distiller' AND agent = ? AND NOT EXISTS ({indexed})"
    return [row[0] for row in db.run(f"{query} ORDER BY id LIMIT ?", agent, limit)]


def _checksum(cue: str) -> int:
    encoded = cue.encode(errors="replace")
    return crc32(encoded) << 31 ^ crc32(encoded[::-1])
