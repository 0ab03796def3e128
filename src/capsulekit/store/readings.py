"""The last good value of each source, as JSON, for the day when the source fails."""

from collections.abc import Collection, Mapping

from capsulekit.store.database import Database


def last_good(db: Database, agent: str) -> dict[str, tuple[float, str]]:
    rows = db.run("SELECT section, read_at, reading FROM readings WHERE agent = ?", agent)
    return {section: (read_at, reading) for section, read_at, reading in rows}


def save(db: Database, agent: str, fresh: Mapping[str, str], obsolete: Collection[str]) -> None:
    with db.writing():
        now = db.now()
        db.run_many(
            "DELETE FROM readings WHERE agent = ? AND section = ?", [(agent, key) for key in (*fresh, *obsolete)]
        )
        db.run_many("INSERT INTO readings VALUES (?, ?, ?, ?)", [(agent, key, now, fresh[key]) for key in fresh])
