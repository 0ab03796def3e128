"""The ledger: each key's present state, every change of it, and a count for each state."""

from collections.abc import Sequence
from typing import NamedTuple

from capsulekit.store.database import Database, holding
from capsulekit.store.tables import Table, add_to_total, total


class ActionRow(NamedTuple):
    key: str
    state: str
    agent: str
    changed_at: float
    detail: str  # the result, or why it is in doubt or released
    token: str
    host: str | None
    pid: int | None
    lease_until: float
    call: str | None = None  # the client's tool call that a guard let through

    @property
    def has_lapsed(self) -> bool:
        """It fell into doubt as its lease ended, and not through word of a failure."""
        return self.state == "in_doubt" and self.changed_at == self.lease_until


class Event(NamedTuple):
    state: str
    agent: str
    changed_at: float
    detail: str


_ACTIONS = Table("actions", ActionRow, "key")
_EVENTS = Table("action_events", Event)


def find(db: Database, key: str) -> ActionRow | None:
    return _ACTIONS.first(db, "key = ?", key)


def change(db: Database, old: ActionRow | None, new: ActionRow) -> ActionRow:
    """Call it inside `writing`, with `old` read there."""
    put(db, old, new)
    add_event(db, new.key, Event(new.state, new.agent, new.changed_at, new.detail))
    return new


def put(db: Database, old: ActionRow | None, new: ActionRow) -> None:
    """The same without an event."""
    _ACTIONS.save(db, new)
    add_to_total(db, f"actions {new.state}", 1)
    if old:
        add_to_total(db, f"actions {old.state}", -1)


def add_event(db: Database, key: str, event: Event) -> None:
    _EVENTS.add(db, event, key=key)


def events(db: Database, key: str) -> list[Event]:
    return _EVENTS.where(db, "key = ? ORDER BY id", key)


def latest(db: Database, state: str, limit: int, prefix: str = "") -> list[ActionRow]:
    condition = "state = ? AND substr(key, 1, ?) = ? ORDER BY changed_at DESC LIMIT ?"
    return _ACTIONS.where(db, condition, state, len(prefix), prefix, limit)


def count(db: Database, state: str, prefix: str = "") -> int:
    if not prefix:
        return total(db, f"actions {state}")
    query = "SELECT count(*) FROM actions WHERE state = ? AND substr(key, 1, ?) = ?"
    return int(db.run(query, state, len(prefix), prefix)[0][0])


def containing(db: Database, needle: str) -> list[ActionRow]:
    text = "lower(key || ' ' || detail)"
    return _ACTIONS.where(db, f"replace({text}, ?, '') <> {text} LIMIT 100", needle)


def of_calls(db: Database) -> list[ActionRow]:
    return _ACTIONS.where(db, "call IS NOT NULL AND state <> 'running'")


def attach_call(db: Database, key: str, call: str, lease_until: float) -> None:
    db.run("UPDATE actions SET call = ?, lease_until = ? WHERE key = ?", call, lease_until, key)


def changes_after(db: Database, event_id: int) -> list[tuple[int, Event, ActionRow]]:
    """The next events, each with its id and with its key's present row."""
    columns = ", ".join([*(f"e.{name}" for name in Event._fields), *(f"a.{name}" for name in ActionRow._fields)])
    query = f"SELECT e.id, {columns} FROM action_events e JOIN actions a USING (key) WHERE e.id > ? ORDER BY e.id"
    return [(row[0], Event(*row[1:5]), ActionRow(*row[5:])) for row in db.run(f"{query} LIMIT 2000", event_id)]


def has_key_from(db: Database, start: str) -> bool:
    return bool(db.run("SELECT 1 FROM actions WHERE key >= ? AND key < ? LIMIT 1", start, start + "~"))


def with_key_holding(db: Database, needle: str) -> list[ActionRow]:
    """The shortest keys first, since a longer one may hold a longer number."""
    keys = "SELECT key FROM actions WHERE lower(key) LIKE ? ESCAPE '!' ORDER BY length(key) LIMIT 50"
    return _ACTIONS.where(db, f"key IN ({keys})", holding(needle))


def latest_holding(db: Database, needles: Sequence[str]) -> list[ActionRow]:
    """Among those of the last 5,000 changes."""
    test = " OR ".join(["lower(key || ' ' || detail) LIKE ? ESCAPE '!'"] * len(needles)) or "1 = 0"
    recent = "id > (SELECT max(id) FROM action_events) - 5000"
    keys = f"SELECT key FROM action_events WHERE {recent} AND ({test}) ORDER BY id DESC LIMIT 50"
    return _ACTIONS.where(db, f"key IN ({keys})", *map(holding, needles))
