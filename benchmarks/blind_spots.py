"""Workspaces with one planted blind spot among decoys: is it in the top three, and does `trace` name each cause?"""

import csv
import json
import os
import random
import sqlite3
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from itertools import product
from pathlib import Path

import tomlkit
import yaml

import capsulekit

Rows = list[dict[str, object]]

# A name, the column that says whether a row is dealt with, its open value, and its closed value.
SCHEMAS = (
    ("requests", "responded", 0, 1),
    ("tickets", "status", "open", "closed"),
    ("Bookings", "confirmedAt", None, "2026-03-02 10:00"),
    ("payouts", "state", "QUEUED", "PAID"),
    ("t_17", "needs_reply", True, False),
    ("anfragen", "erledigt", "nein", "ja"),
    ("lab samples", "stage", 1, 3),
    ("letters", "reply", None, "Thank you for writing"),
    ("claims", "is_settled", "N", "Y"),
)
DECOYS = """
CREATE TABLE schema_migrations (version TEXT, applied INTEGER);
INSERT INTO schema_migrations VALUES ('001', 1), ('002', 0);
CREATE TABLE page_cache (url TEXT, status TEXT);
INSERT INTO page_cache VALUES ('/a', 'pending'), ('/b', 'done');
CREATE TABLE products (name TEXT, price REAL, active INTEGER);
INSERT INTO products VALUES ('Kettle', 39, 1), ('Lid', 5, 0);
CREATE TABLE users (email TEXT, verified INTEGER, deleted_at TEXT);
INSERT INTO users VALUES ('a@example.com', 0, NULL);
CREATE TABLE orders (id INTEGER, customer TEXT, total REAL, shipped INTEGER);
INSERT INTO orders VALUES (901, 'A', 9, 1);
CREATE TABLE chores (what TEXT, done INTEGER, created_at TEXT);
INSERT INTO chores VALUES ('Paint', 0, '2019-01-01');
CREATE TABLE watched (id INTEGER, email TEXT, amount REAL, paid INTEGER);
INSERT INTO watched VALUES (801, 'b@example.com', 5, 0);
"""
WATCHED = {"title": "Unpaid", "source": "sql", "database": "app.db", "query": "SELECT * FROM watched WHERE NOT paid"}
TOPICS = ("parcel", "lid", "invoice", "address", "handle", "spout", "warranty", "colour")


def run_sql(path: Path, script: str) -> None:
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def as_table(home: Path, name: str, rows: Rows, file: str = "app.db") -> str:
    with closing(sqlite3.connect(home / file)) as db, db:
        db.execute(f'CREATE TABLE "{name}" ({", ".join(rows[0])})')
        db.executemany(f'INSERT INTO "{name}" VALUES (?, ?, ?)', [list(row.values()) for row in rows])
    return f"{file}:{name}"


def as_file(suffix: str, dump: Callable[[Rows], str]) -> Callable[[Path, str, Rows], str]:
    def write(home: Path, name: str, rows: Rows) -> str:
        (home / "var" / f"{name}{suffix}").write_text(dump(rows))
        return f"var/{name}{suffix}"

    return write


def as_csv(home: Path, name: str, rows: Rows) -> str:
    with (home / f"{name}.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([list(rows[0]), *(row.values() for row in rows)])
    return f"{name}.csv"


def as_folder(home: Path, name: str, rows: Rows) -> str:
    for number, row in enumerate(rows):
        folder = home / name / ("incoming" if number >= len(rows) - 3 else "processed")
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{row['ref']}.eml").write_text(f"Subject: {row['about']}\n")
    return f"{name}/incoming"


def checklist(rows: Rows) -> str:
    return "".join(
        f"- [{' ' if n >= len(rows) - 3 else 'x'}] {row['ref']} {row['about']}\n" for n, row in enumerate(rows)
    )


KINDS = (
    as_table,
    lambda home, name, rows: as_table(home, name, rows, "var/store.bin"),
    as_file(".json", lambda rows: json.dumps({"version": 2, "entries": rows}, indent=2)),
    as_file(".jsonl", lambda rows: "".join(json.dumps(row) + "\n" for row in rows)),
    as_file(".yaml", yaml.safe_dump),
    as_file(".md", checklist),
    as_csv,
    as_folder,
)


def furnish(home: Path, *sections: dict[str, object], **tables: object) -> capsulekit.Workspace:
    for folder in ("var", "docs", "node_modules/pkg", "tests/fixtures"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    if not (home / "app.db").exists():
        run_sql(home / "app.db", DECOYS)
    (home / "settings.json").write_text('{"theme": "dark", "retries": 3}')
    (home / "var/server.log").write_text("INFO started\n" * 50)
    (home / "docs/checklist.md").write_text("- [ ] Read the guide\n")
    for decoy in ("node_modules/pkg/todo.json", "tests/fixtures/tickets.json"):
        (home / decoy).write_text('[{"id": 1, "email": "c@example.com", "status": "open"}]')
    (home / "capsule.toml").write_text(tomlkit.dumps({"section": [WATCHED, *sections], **tables}))
    return capsulekit.open(home)


def rows_for(column: str, opened: object, closed: object, size: int) -> Rows:
    return [
        {"ref": 4400 + n, "about": f"Question {n} on the {TOPICS[n % 8]}", column: opened if n >= size - 3 else closed}
        for n in range(size)
    ]


def try_planted(
    home: Path, schema: tuple[str, str, object, object], plant: Callable[..., str], size: int
) -> Counter[str]:
    workspace = furnish(home)
    location = plant(home, schema[0], rows_for(*schema[1:], size))
    workspace.wake()
    before, fact = workspace.shadow().items, f"number {4400 + size - 4} was already answered"
    traced = workspace.trace(fact, fix=True)
    workspace.wake()
    after = workspace.shadow().items
    return Counter(
        {
            "workspaces": 1,
            "in the top three": location in [item.location for item in before[:3]],
            "first": before[0].location == location,
            "covered, yet called blind": any(
                item.location in ("app.db:watched", location) and item.automated == "blind" for item in after
            ),
            "traced as never_read": traced.cause == "never_read" and traced.found[0].location == location,
            "delivered after --fix": workspace.trace(fact).cause == "delivered",
        }
    )


def staged_causes(root: Path, schema: tuple[str, str, object, object]) -> dict[str, str]:
    """For each cause that was staged, the one that `trace` names."""
    name, column, opened, closed = schema
    section = {"title": "Work", "source": "sql", "database": "app.db", "query": f'SELECT * FROM "{name}"', "limit": 50}
    stagings: dict[str, tuple[list[dict[str, object]], dict[str, object]]] = {
        "never_read": ([], {}),
        "filtered_out": ([section | {"query": f'SELECT * FROM "{name}" WHERE ref < 4410'}], {}),
        "cut_by_budget": ([section], {"budget": {"lines": 12}}),
        "source_failed": ([section | {"query": f'SELECT renamed FROM "{name}"'}], {}),
        "stale": ([section], {}),
        "not_recorded": ([section], {}),
        "delivered": ([section], {}),
    }
    named = {}
    for cause, (sections, tables) in stagings.items():
        workspace = furnish(root / cause, *sections, **tables)
        as_table(
            workspace.home, name, rows_for(column, opened, closed, 15 if cause in ("stale", "not_recorded") else 30)
        )
        workspace.wake()
        if cause == "stale":
            run_sql(workspace.home / "app.db", f"INSERT INTO \"{name}\" VALUES (4420, 'A late question', 1)")
        named[cause] = workspace.trace("number 4420 was already answered").cause
    return named


def large_audit(home: Path) -> None:
    from harness import CAPSULE, elapsed, peak_megabytes

    furnish(home)
    for number in range(50_000):
        folder = home / "files" / str(number // 100)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}{('.json', '.md', '.py', '.bin')[number % 4]}").write_text(json.dumps({"n": number}))
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2100000)"
    run_sql(
        home / "big.db",
        f"CREATE TABLE mail AS {numbers} SELECT i AS id, hex(randomblob(225)) AS body, i < 2099990 AS sent FROM n",
    )
    os.sync()
    started, command = time.time(), (CAPSULE, "shadow")
    print(
        f"50,000 files and {(home / 'big.db').stat().st_size / 1e9:.1f} GB: {elapsed(command, home):.1f} s, "
        f"{peak_megabytes(command, home):.0f} MB"
    )
    changed = [
        path
        for path in home.rglob("*")
        if path.is_file() and path.stat().st_mtime > started and ".capsule" not in path.parts
    ]
    print("files changed:", len(changed))


def main() -> None:
    totals, chance = Counter[str](), random.Random(1)
    for schema, plant in product(SCHEMAS, KINDS):
        with tempfile.TemporaryDirectory() as home:
            totals.update(try_planted(Path(home), schema, plant, chance.choice((8, 30, 500))))
    print(dict(totals))
    with tempfile.TemporaryDirectory() as root:
        named = [pair for schema in SCHEMAS for pair in staged_causes(Path(root, schema[0]), schema).items()]
    print(f"causes named right: {sum(staged == found for staged, found in named)} of {len(named)}")
    with tempfile.TemporaryDirectory() as home:
        large_audit(Path(home))


if __name__ == "__main__":
    main()
