"""Messages that are stored, and not yet indexed or not yet distilled. A message leaves only with its work committed."""

from collections.abc import Sequence
from enum import IntEnum

from capsulekit.store.database import Database, marks


class Step(IntEnum):
    INDEX = 0
    DISTIL = 1


def add_after(db: Database, agent: str, message_id: int) -> None:
    new = "FROM messages WHERE id > ? AND same_as IS NULL AND role <> 'summary'"
    db.run(f"INSERT INTO backlog SELECT id, ?, ? {new}", agent, int(Step.INDEX), message_id)


def add(db: Database, agent: str, step: Step, ids: Sequence[int]) -> None:
    db.run_many(
        "INSERT INTO backlog VALUES (?, ?, ?) ON CONFLICT DO NOTHING", [(each, agent, int(step)) for each in ids]
    )


def waiting(db: Database, agent: str, step: Step, limit: int, after: int = 0) -> list[int]:
    query = "SELECT message_id FROM backlog WHERE agent = ? AND step = ? AND message_id > ? ORDER BY message_id LIMIT ?"
    return [row[0] for row in db.run(query, agent, int(step), after, limit)]


def newest(db: Database, agent: str, step: Step, limit: int) -> list[int]:
    query = "SELECT message_id FROM backlog WHERE agent = ? AND step = ? ORDER BY message_id DESC LIMIT ?"
    return [row[0] for row in db.run(query, agent, int(step), limit)]


def newest_talk(db: Database, agent: str, among: int, limit: int) -> list[int]:
    """What the user and the agent said, among so many newest messages that wait to be indexed."""
    newest = "SELECT message_id FROM backlog WHERE agent = ? AND step = ? ORDER BY message_id DESC LIMIT ?"
    query = f"SELECT id FROM messages WHERE id IN ({newest}) AND role IN ('user', 'assistant') ORDER BY id DESC LIMIT ?"
    return [row[0] for row in db.run(query, agent, int(Step.INDEX), among, limit)]


def count(db: Database, agent: str, step: Step) -> int:
    return int(db.run("SELECT count(*) FROM backlog WHERE agent = ? AND step = ?", agent, int(step))[0][0])


def take(db: Database, agent: str, step: Step, ids: Sequence[int]) -> set[int]:
    """Removes them, and returns those that no other process had taken."""
    delete = f"DELETE FROM backlog WHERE agent = ? AND step = ? AND message_id IN ({marks(ids)}) RETURNING message_id"
    return {row[0] for row in db.run(delete, agent, int(step), *ids)} if ids else set()


def among(db: Database, ids: Sequence[int]) -> set[int]:
    return {row[0] for row in db.run(f"SELECT message_id FROM backlog WHERE message_id IN ({marks(ids)})", *ids)}
