"""A data file as columns and rows: JSON, JSON Lines, YAML, CSV, or a Markdown checklist."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from capsulekit.errors import SourceError
from capsulekit.sources.obligations import CLOSED_WORDS, OPEN_WORDS, Obligation, Row, has_word, obligation_in

MAX_BYTES = 2**23
MAX_YAML_BYTES = 2**20
SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv", ".md", ".markdown", ".txt")
_WAITING = rf"{OPEN_WORDS}|outbox|follow_?up|owed"
_DEEPEST, _MOST_COLUMNS = 3, 60


class Table(NamedTuple):
    columns: list[str]
    rows: list[Row]

    def obligation(self) -> Obligation | None:
        return obligation_in(self.columns, self.rows if len(self.rows) < 1000 else self.rows[:300] + self.rows[-700:])


def table_in(path: Path) -> Table:
    """Of several lists in one file, the one that most looks like work to be done."""
    tables = [table_of(records) for records in _lists(document_in(path), "", 0) if records]

    def promise(table: Table) -> tuple[float, int]:
        obligation = table.obligation()
        return obligation.confidence + any(map(obligation.is_open, table.rows)) if obligation else 0, len(table.rows)

    return max(tables, key=promise, default=Table([], []))


def table_of(records: list[dict[str, Any]]) -> Table:
    columns = list(dict.fromkeys(name for record in (*records[:200], *records[-200:]) for name in record))[
        :_MOST_COLUMNS
    ]
    return Table(list(map(str, columns)), [[_flat(record.get(name)) for name in columns] for record in records])


def document_in(path: Path) -> Any:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise SourceError(f"{path.name} does not exist or is not a regular file")
    if path.stat().st_size > (MAX_YAML_BYTES if suffix in (".yaml", ".yml") else MAX_BYTES):
        raise SourceError(f"{path.name} is over the limit of 8 MiB (1 MiB for YAML); keep such data in SQLite")
    try:
        text = path.read_text(encoding="utf-8-sig")
        if suffix in (".yaml", ".yml"):
            return _yaml(text)
        if suffix in (".csv", ".tsv"):
            return _csv(text)
        if suffix in (".jsonl", ".ndjson"):
            return [json.loads(line) for line in text.split("\n") if line.strip()]
        return json.loads(text) if suffix == ".json" else _checklist(text)
    except (ValueError, csv.Error, RecursionError) as error:
        raise SourceError(f"{path.name} cannot be read as UTF-8 {suffix[1:].upper()}: {error}") from None


def _yaml(text: str) -> Any:
    import yaml

    try:
        documents = list(yaml.safe_load_all(text))
    except yaml.YAMLError as error:
        raise ValueError(" ".join(str(error).split())) from None
    return documents[0] if len(documents) == 1 else documents


def _csv(text: str) -> list[dict[str, str]]:
    """The header is the first line that is as wide as any, which passes over a title."""
    delimiter = max(
        ",;\t", key=lambda mark: sum(mark in line for line in text[:5000].splitlines()) + text[:500].count(mark) / 1000
    )
    rows = [row for row in csv.reader(text.splitlines(keepends=True), delimiter=delimiter) if any(map(str.strip, row))]
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows[:20]]
    start = widths.index(max(widths)) if rows else 0
    return [dict(zip(map(str.strip, rows[start]), row, strict=False)) for row in rows[start + 1 :]]


def _checklist(text: str) -> list[dict[str, str]]:
    """Tick boxes, list items under a heading such as "Pending" or "Done", and the rows of a table."""
    records, section, header = [], "", None
    for line in map(str.strip, text.splitlines()):
        cells = [cell.strip() for cell in line.strip("|").split("|")] if line.startswith("|") else None
        if cells and header and re.search(r"\w", line):
            records.append(dict(zip(header, cells, strict=False)))
        elif line.startswith("#") or line.endswith(":"):
            section = (
                "open"
                if has_word(line, r"to_?do|pending|open|waiting|outstanding|backlog|in_progress|follow_?up")
                else ""
            )
            section = section or "done" * has_word(line, "done|completed|closed|answered|resolved")
        elif box := re.match(r"(?:[-*+]|\d+[.)])?\s*(?:\[([ xX]?)\]|(TODO|DONE)\b:?)\s+(.+)", line):
            records.append(
                {"status": "done" if (box[1] or box[2] or "").lower() in ("x", "done") else "open", "item": box[3]}
            )
        elif section and (item := re.match(r"(?:[-*+]|\d+[.)])\s+(.+)", line)):
            records.append({"status": section, "item": item[1]})
        header = (header or cells) if cells else None
    return records


def _lists(value: Any, name: str, depth: int) -> Iterator[list[dict[str, Any]]]:
    if isinstance(value, list):
        yield [_record(each) for each in value]
    elif isinstance(value, dict) and depth <= _DEEPEST:
        yield _named_lists(value)
        if all(isinstance(each, dict) for each in value.values()):
            yield [{"key": key, **each} for key, each in value.items()]
        elif not any(isinstance(each, list | dict) for each in value.values()):
            yield [{"key": key, name or "value": each} for key, each in value.items()]
        for key, each in list(value.items())[:_MOST_COLUMNS]:
            yield from _lists(each, str(key), depth + 1)


def _named_lists(value: dict[Any, Any]) -> list[dict[str, Any]]:
    """Lists whose names are the status, as in {"pending": [...], "sent": [...]}."""
    lists = {str(key): each for key, each in value.items() if isinstance(each, list)}
    states = {key: "open" if has_word(key, _WAITING) else "done" * has_word(key, CLOSED_WORDS) for key in lists}
    return [
        {**_record(each), "list": key, "state": state} for key, state in states.items() if state for each in lists[key]
    ]


def _record(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"item": value}


def _flat(value: Any) -> object:
    """A nested value is summed up, not spelled out: YAML's aliases can make it endless."""
    if isinstance(value, dict):
        return " ".join(str(each) for each in list(value.values())[:5] if not isinstance(each, list | dict))
    return f"{len(value)} items" * bool(value) if isinstance(value, list) else value
