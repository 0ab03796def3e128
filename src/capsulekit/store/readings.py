"""The last good value of each source, as JSON, for the day when the source fails; and which are failing."""

from collections.abc import Collection, Mapping

from capsulekit.store.database import Database, marks
from capsulekit.store.settings import FAILING_SOURCES, Failing


def last_good(db: Database, agent: str) -> dict[str, tuple[float, str]]:
    rows = db.run("SELECT section, read_at, reading FROM readings WHERE agent = ?", agent)
    return {section: (read_at, reading) for section, read_at, reading in rows}


def save(db: Database, agent: str, fresh: Mapping[str, str], in_use: Collection[str]) -> None:
    """Those of sections that are no longer in use go. Call it inside `writing`."""
    kept = set(in_use) - fresh.keys()
    db.run(f"DELETE FROM readings WHERE agent = ? AND (section IN ({marks(kept)})) IS NOT TRUE", agent, *kept)
    now = db.now()
    db.run_many("INSERT INTO readings VALUES (?, ?, ?, ?)", [(agent, key, now, fresh[key]) for key in fresh])


def failing(db: Database, agent: str) -> dict[str, Failing]:
    return FAILING_SOURCES.get(db, agent)


def count_failures(db: Database, agent: str, failures: Mapping[str, tuple[str, str]]) -> None:
    """`failures` has the title and the cause of every source that has just failed."""
    before = failing(db, agent)
    if failures or before:
        times = {key: before[key].times + 1 if key in before else 1 for key in failures}
        FAILING_SOURCES.put(db, {key: Failing(*failures[key], times[key]) for key in times}, agent)
