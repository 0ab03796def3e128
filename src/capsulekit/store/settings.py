"""Named values that the store keeps about itself."""

from capsulekit.store.database import Database


def get(db: Database, name: str) -> str | None:
    rows = db.run("SELECT value FROM settings WHERE name = ?", name)
    return rows[0][0] if rows else None


def put(db: Database, name: str, value: str) -> None:
    db.run("INSERT INTO settings VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value", name, value)
