"""The last good value of each source, as JSON, for the day when the source fails; and which are failing."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from capsulekit.store import settings
from capsulekit.store.database import Database

FAILING = "sources failing for "


class Failing(NamedTuple):
    title: str
    cause: str
    times: int  # in a row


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


def failing(db: Database, agent: str) -> dict[str, Failing]:
    """By section."""
    return {key: Failing(*each) for key, each in json.loads(settings.get(db, f"{FAILING}{agent}") or "{}").items()}


def count_failures(db: Database, agent: str, failures: Mapping[str, tuple[str, str]]) -> None:
    """`failures` has the title and the cause of every source that has just failed."""
    before = failing(db, agent)
    if failures or before:
        times = {key: before[key].times + 1 if key in before else 1 for key in failures}
        settings.put(db, f"{FAILING}{agent}", json.dumps({key: Failing(*failures[key], times[key]) for key in times}))
