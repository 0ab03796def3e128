"""Running totals, so that nothing on the wake path has to count a large table."""

from capsulekit.store.database import Database


def add(db: Database, name: str, amount: int) -> None:
    upsert = (
        "INSERT INTO counters VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = counters.value + excluded.value"
    )
    db.run(upsert, name, amount)


def value(db: Database, name: str) -> int:
    rows = db.run("SELECT value FROM counters WHERE name = ?", name)
    return int(rows[0][0]) if rows else 0
