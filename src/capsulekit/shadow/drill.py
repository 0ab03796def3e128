"""Proof of coverage: plant a marked change in a copy of each store, and see whether a wake on the copy has it."""

import json
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import yaml

from capsulekit.config.context import Context
from capsulekit.config.schema import Boot, Section
from capsulekit.errors import SourceError
from capsulekit.shadow.audit import assembled, item_of
from capsulekit.shadow.coverage import View, readers, shown_text
from capsulekit.shadow.results import Shadow
from capsulekit.shadow.survey import Places, survey
from capsulekit.shadow.user_stores import Store
from capsulekit.sources import tables
from capsulekit.sources.obligations import TIME_WORDS, has_word
from capsulekit.sources.sql import open_sqlite, quoted
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.gather import rehearse

MARK = "918273645"
LARGEST_COPY = 2**28


def drill(context: Context, named: Sequence[str] = ()) -> Shadow:
    now, before, places, items = time.time(), rehearse(context), Places(context, named), []
    for store in survey(places, now):
        sections = readers(context.paths.project, store.place, store.table, before)
        try:
            view = (
                _drilled(context, store, sections)
                if sections
                else View("blind", "No section reads it, so no change can arrive", 1)
            )
        except (SourceError, OSError, sqlite3.Error) as error:
            places.skip(store.location, f"not drilled: {error}")
        else:
            items.append(item_of(store, view, before, now))
    return assembled(context, items, places, before)


def _drilled(context: Context, store: Store, sections: Sequence[Delivery]) -> View:
    if all(each.runs_code for each in sections):
        raise SourceError("only a command reads it, and a drill runs none")
    if store.path is None or store.path.stat().st_size > LARGEST_COPY:
        raise SourceError("only files of up to 256 MiB are copied")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, store.path.name)
        _plant(store, store.path, copy)
        after = rehearse(_redirected(context, store.path, copy))
    reading = [
        each
        for each in readers(context.paths.project, str(copy), store.table, after)
        if each.has_space and not each.failure
    ]
    if MARK in shown_text(reading):
        return View("seen", "A planted change arrived in wake", 0.1)
    if any(each.over_budget or each.over_limit for each in reading):
        return View("partial", "A planted change did not arrive, though wake counts what it cuts", 0.4)
    if (
        store.kind == "table"
        and shown_text(reading) != shown_text(each for each in sections if not each.runs_code)
        and reading
    ):
        return View("partial", "A planted row changed wake, but could not be told from the others", 0.4)
    return View("blind", "A planted change did not arrive in wake", 1)


def _redirected(context: Context, real: Path, copy: Path) -> Context:
    def moved(value: Any) -> Any:
        return (
            str(copy)
            if isinstance(value, str) and "\0" not in value and context.path(value).resolve() == real.resolve()
            else value
        )

    def section(old: Section) -> Section:
        options = {key: moved(value) if key in ("database", "path") else value for key, value in old.options.items()}
        return msgspec.structs.replace(old, file=moved(old.file), options=options)

    config = context.config
    boot = Boot(tuple(map(moved, config.boot.order)))
    return context.with_config(msgspec.structs.replace(config, section=list(map(section, config.section)), boot=boot))


def _plant(store: Store, real: Path, copy: Path) -> None:
    if store.kind == "table":
        with open_sqlite(real, 60, traceless=True) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
            _plant_row(target, store)
    elif store.kind == "queue":
        copy.mkdir()
        for waiting in real.iterdir():
            (copy / waiting.name).touch()
        (copy / f"drill-{MARK}{Path(str(store.rows[-1][0])).suffix}").touch()
    elif copy.suffix.lower() in (".json", ".yaml", ".yml"):
        document = tables.document_in(real)
        if not _plant_entry(document, _new_row(store), 0):
            raise SourceError("it has no list or map to add to")
        dump = json.dumps if copy.suffix.lower() == ".json" else yaml.safe_dump
        copy.write_text(dump(document), encoding="utf-8")
    else:
        shutil.copyfile(real, copy)
        with copy.open("a", encoding="utf-8") as file:
            file.write(f"\n{_new_line(store, copy)}\n")


def _new_row(store: Store) -> dict[str, Any]:
    """Like the latest open row, with the mark in each value that is its own."""
    open_rows = [row for row in store.rows if store.is_open(row)]
    model = (open_rows or store.rows or [[None] * len(store.columns)])[-1]
    row = dict(zip(store.columns, model, strict=True))
    for number, name in enumerate(store.columns):
        values = [each[number] for each in store.rows]
        if store.obligation and number == store.obligation.column:
            if not store.is_open(model):
                first = (
                    "open"
                    if store.obligation.inverted
                    else min(store.obligation.values, key=lambda value: (not value.isdigit(), value))
                )
                row[name] = int(first) if first.isdigit() else first or None
        elif (
            len(set(values)) >= 0.8 * len(values)
            and not has_word(name, TIME_WORDS)
            and (len(values) > 3 or not number or not isinstance(row[name], int))
        ):
            row[name] = f"drill-{MARK}" if isinstance(row[name], str) else int(MARK)
    return row


def _plant_row(db: sqlite3.Connection, store: Store) -> None:
    row = _new_row(store)
    db.execute("PRAGMA ignore_check_constraints = ON")
    with db:
        db.execute(
            f"INSERT OR REPLACE INTO {quoted(store.table or '')} ({', '.join(map(quoted, row))}) VALUES "
            f"({', '.join('?' * len(row))})",
            list(row.values()),
        )


def _plant_entry(value: Any, row: dict[str, Any], depth: int) -> bool:
    """Adds the row to each list and map near the top, since only the source knows which it reads."""
    if isinstance(value, list):
        value.append(row if not value or isinstance(value[0], dict) else f"drill-{MARK}")
    elif isinstance(value, dict) and depth < 3:
        inner = [
            _plant_entry(each, row, depth + 1)
            for each in list(value.values())[:60]
            if isinstance(each, list) or "key" not in row
        ]
        if not any(inner):
            value[f"drill-{MARK}"] = (
                row if all(isinstance(each, dict) for each in value.values()) else list(row.values())[-1] if row else 1
            )
    else:
        return False
    return True


def _new_line(store: Store, copy: Path) -> str:
    row, suffix = _new_row(store), copy.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return json.dumps(row or {"drill": MARK})
    if suffix in (".csv", ".tsv"):
        delimiter = tables.delimiter_of(copy.read_text(encoding="utf-8-sig"))
        return delimiter.join(str(value or "").replace(delimiter, " ") for value in row.values())
    return f"- [ ] drill-{MARK}"
