"""The embedding of each passage, all by one model. A vector is signed bytes, and `words` is packed sign bits."""

from collections.abc import Collection, Mapping

from capsulekit.store.database import Database, marks
from capsulekit.store.passages import EMBEDDED, NOT_EMBEDDED
from capsulekit.store.settings import EMBEDDING_MODEL


def model(db: Database) -> str | None:
    return EMBEDDING_MODEL.get(db)


def use_model(db: Database, identity: str) -> None:
    """Drops every vector that another model made."""
    if model(db) != identity:
        with db.writing():
            if model(db) != identity:
                db.run("DELETE FROM vectors")
                db.run(f"UPDATE passages SET embedded = {NOT_EMBEDDED} WHERE embedded = {EMBEDDED}")
                EMBEDDING_MODEL.put(db, identity)


def add(db: Database, identity: str, embedded: Mapping[int, tuple[bytes, bytes]]) -> int:
    """Stores those whose passage still waits, and returns how many that were."""
    with db.writing():
        if model(db) != identity:
            return 0
        waiting = f"embedded + 0 = {NOT_EMBEDDED} AND id IN ({marks(embedded)})"
        marked = db.run(f"UPDATE passages SET embedded = {EMBEDDED} WHERE {waiting} RETURNING id", *embedded)
        rows = [(passage_id, *embedded[passage_id]) for (passage_id,) in marked]
        db.run_many("INSERT INTO vectors (passage_id, vector, words) VALUES (?, ?, ?)", rows)
    return len(rows)


def of(db: Database, passage_ids: Collection[int]) -> dict[int, tuple[bytes, bytes]]:
    query = f"SELECT passage_id, vector, words FROM vectors WHERE passage_id IN ({marks(passage_ids)})"
    return {row[0]: (row[1], row[2]) for row in db.run(query, *passage_ids)}


def whole(db: Database, passage_ids: Collection[int]) -> list[tuple[int, bytes]]:
    """Without the words' vectors."""
    return db.run(f"SELECT passage_id, vector FROM vectors WHERE passage_id IN ({marks(passage_ids)})", *passage_ids)


def after(db: Database, number: int, limit: int) -> list[tuple[int, int, bytes]]:
    """In the order of their making: each one's number, its passage and the vector."""
    return db.run("SELECT id, passage_id, vector FROM vectors WHERE id > ? ORDER BY id LIMIT ?", number, limit)


def of_newest_memories(db: Database, agent: str, limit: int) -> list[tuple[int, bytes]]:
    """Each passage with its vector."""
    own = "p.memory_id IS NOT NULL AND (p.agent = ? OR p.agent IS NULL) AND v.passage_id = p.id"
    query = f"SELECT p.id, v.vector FROM passages p CROSS JOIN vectors v WHERE {own} ORDER BY p.memory_id DESC LIMIT ?"
    return db.run(query, agent, limit)
