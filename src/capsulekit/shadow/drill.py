"""Proof of coverage: plant a marked change in a copy of each store, and see whether a wake on the copy has it."""

import json
import sqlite3
import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import yaml

from capsulekit.config.context import Context
from capsulekit.config.schema import Boot, Section
from capsulekit.errors import SourceError
from capsulekit.shadow.coverage import BLIND, COUNTED, SEEN, View, sections_reading, shown_text
from capsulekit.shadow.user_stores import Store
from capsulekit.sources import tables
from capsulekit.sources.obligations import TIME_WORDS, Obligation, has_word
from capsulekit.sources.sql import open_sqlite, quoted
from capsulekit.wake.deliveries import Delivery
from capsulekit.wake.gather import rehearse

MARK = "918273645"
_LARGEST_COPY = 2**28


def drilled(context: Context, store: Store, sections: Sequence[Delivery]) -> View:
    """`sections` are those that read it."""
    if not sections:
        return View(BLIND, "No section reads it, so no change can arrive")
    if all(each.runs_code for each in sections):
        raise SourceError("not drilled: only a command reads it, and a drill runs none")
    if store.path is None or store.path.stat().st_size > _LARGEST_COPY:
        raise SourceError("not drilled: only files of up to 256 MiB are copied")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, store.path.name)
        _plant(store, store.path, copy)
        after = rehearse(_redirected(context, store.path, copy))
    reading = sections_reading(context, store._replace(place=str(copy)), after)
    arrived = [each for each in reading if each.has_space and not each.failure]
    if MARK in shown_text(arrived):
        return View(SEEN, "A planted change arrived in wake")
    if any(each.over_budget or each.over_limit for each in arrived):
        return View(COUNTED, "A planted change did not arrive, though wake counts what it cuts")
    before = shown_text(each for each in sections if not each.runs_code)
    if store.kind == "table" and arrived and shown_text(arrived) != before:
        return View(COUNTED, "A planted row changed wake, but could not be told from the others")
    return View(BLIND, "A planted change did not arrive in wake")


def _redirected(context: Context, real: Path, copy: Path) -> Context:
    def moved(value: Any) -> Any:
        is_real = isinstance(value, str) and "\0" not in value and context.path(value).resolve() == real.resolve()
        return str(copy) if is_real else value

    def section(old: Section) -> Section:
        options = {key: moved(value) if key in ("database", "path") else value for key, value in old.options.items()}
        return msgspec.structs.replace(old, file=moved(old.file), options=options)

    config = context.config
    boot = Boot(tuple(map(moved, config.boot.order)))
    return context.with_config(msgspec.structs.replace(config, section=list(map(section, config.section)), boot=boot))


def _plant(store: Store, real: Path, copy: Path) -> None:
    if store.table is not None:
        with open_sqlite(real, 60, traceless=True) as source, closing(sqlite3.connect(copy)) as target:
            source.backup(target)
            row = _new_row(store)
            columns, places = ", ".join(map(quoted, row)), ", ".join("?" * len(row))
            target.execute("PRAGMA ignore_check_constraints = ON")
            insert = f"INSERT OR REPLACE INTO {quoted(store.table)} ({columns}) VALUES ({places})"
            target.execute(insert, list(row.values()))
            target.commit()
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
        copy.write_bytes(real.read_bytes() + f"\n{_new_line(store, real)}\n".encode())


def _new_row(store: Store) -> dict[str, Any]:
    """Like the latest open row, with the mark in each value that is its own."""
    model = (store.rows_that_are("open") or store.rows or [[None] * len(store.columns)])[-1]
    row = dict(zip(store.columns, model, strict=True))
    for number, name in enumerate(store.columns):
        values = [each[number] for each in store.rows]
        is_its_own = len(set(values)) >= 0.8 * len(values) and not has_word(name, TIME_WORDS)
        may_be_a_flag = number and len(values) <= 3 and isinstance(row[name], int)
        if store.obligation and number == store.obligation.column:
            row[name] = row[name] if store.is_open(model) else _open_value(store.obligation)
        elif is_its_own and not may_be_a_flag:
            row[name] = f"drill-{MARK}" if isinstance(row[name], str) else int(MARK)
    return row


def _open_value(obligation: Obligation) -> object:
    value = "open" if obligation.inverted else min(obligation.values, key=lambda each: (not each.isdigit(), each))
    return int(value) if value.isdigit() else value or None


def _plant_entry(value: Any, row: dict[str, Any], depth: int) -> bool:
    """Adds the row to each list and map near the top, since only the source knows which it reads."""
    if isinstance(value, list):
        value.append(row if not value or isinstance(value[0], dict) else f"drill-{MARK}")
    elif isinstance(value, dict) and depth < 3:
        inner = [each for each in list(value.values())[:60] if isinstance(each, list) or "key" not in row]
        if not sum(_plant_entry(each, row, depth + 1) for each in inner):
            holds_rows = all(isinstance(each, dict) for each in value.values())
            value[f"drill-{MARK}"] = row if holds_rows else [1, *row.values()][-1]
    else:
        return False
    return True


def _new_line(store: Store, file: Path) -> str:
    row, suffix = _new_row(store), file.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return json.dumps(row or {"drill": MARK})
    if suffix in (".csv", ".tsv"):
        delimiter = tables.delimiter_of(file.read_text(encoding="utf-8-sig"))
        return delimiter.join(str(value or "").replace(delimiter, " ") for value in row.values())
    return f"- [ ] drill-{MARK}"
