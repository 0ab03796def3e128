"""A data file as columns and rows: JSON, JSON Lines, YAML, CSV, or a Markdown checklist."""

import csv
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from capsulekit.errors import SourceError
from capsulekit.sources.obligations import CLOSED_WORDS, OPEN_WORDS, Obligation, Row, has_word, obligation_in, words_of
from capsulekit.text.lines import count
from capsulekit.text.redact import MASK, redact_value

MAX_BYTES = 2**23
MAX_YAML_BYTES = 2**20
SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv", ".md", ".markdown", ".txt")
_WAITING = rf"{OPEN_WORDS}|outbox|follow_?up|owed"
_OPEN_HEADINGS = r"to_?do|pending|open|waiting|outstanding|backlog|in_progress|follow_?up"
_CLOSED_HEADINGS = "done|completed|closed|answered|resolved"
_TOTAL = r"(?:grand_|sub_?)?tota(?:ls?|le|al|ux)(?:_\w+)?|sum(?:me|a|ma)?|gesamt\w*|zwischensumme|итого|合計|合计|总计"
_DEEPEST, _MOST_COLUMNS = 3, 60


class Table(NamedTuple):
    columns: list[str]
    rows: list[Row]
    left_out: tuple[str, ...] = ()  # the names of the file's other lists

    def obligation(self) -> Obligation | None:
        return obligation_in(self.columns, self.rows if len(self.rows) < 1000 else self.rows[:300] + self.rows[-700:])


def table_in(path: Path) -> Table:
    return table_of_document(document_in(path))


def table_of_document(document: Any) -> Table:
    """Of several lists in one file, the one that most looks like work to be done."""
    lists = [(name, records) for name, records in _lists(document, "", 0) if records]
    tables = [(name, _table_of(records)) for name, records in lists]
    chosen, best = max(tables, key=lambda named: _promise(named[1]), default=("", Table([], [])))
    merged = {
        record.get("list")
        for name, records in lists
        if name == chosen
        for record in records[:1000]
        if isinstance(record.get("list"), str)
    }
    others = [name for name, table in tables if name and name != chosen and name not in merged and table.obligation()]
    return best._replace(left_out=tuple(dict.fromkeys(others)))


def delimiter_of(text: str) -> str:
    """The mark that is in most lines of a CSV file."""
    lines = text[:5000].splitlines()
    return max(",;\t", key=lambda mark: (sum(mark in line for line in lines), text[:500].count(mark)))


def _promise(table: Table) -> tuple[float, int]:
    obligation = table.obligation()
    return obligation.confidence + any(map(obligation.is_open, table.rows)) if obligation else 0, len(table.rows)


def _table_of(records: list[dict[str, Any]]) -> Table:
    names = dict.fromkeys(name for record in (*records[:200], *records[-200:]) for name in record)
    columns = list(names)[:_MOST_COLUMNS]
    return Table(list(map(str, columns)), [[flat(record.get(name)) for name in columns] for record in records])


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
    """The header is the first line that is about as full as any, which passes over a title."""
    reader = csv.reader(text.splitlines(keepends=True), delimiter=delimiter_of(text))
    rows = [row for row in reader if any(map(str.strip, row))]
    widths = [sum(bool(cell.strip()) for cell in row) for row in rows[:20]]
    widest = max(widths, default=0)
    enough = widest - 1 if widest > 2 else widest
    start = next((n for n, width in enumerate(widths) if width >= enough), 0)
    return [
        {name.strip() or f"column {n}": cell for n, (name, cell) in enumerate(zip(rows[start], row, strict=False), 1)}
        for row in rows[start + 1 :]
        if not _is_a_total(row, len(rows[start]))
    ]


def _is_a_total(row: list[str], columns: int) -> bool:
    """It has a label and numbers, and leaves a column empty."""
    label, *others = filter(None, map(str.strip, row))
    is_numbers = not any(re.search(r"[^\W\d]{4}", cell) for cell in others)
    return bool(re.fullmatch(_TOTAL, words_of(label))) and is_numbers and (len(others) + 1 < columns or columns == 2)


def _checklist(text: str) -> list[dict[str, str]]:
    """Tick boxes, list items under a heading such as "Pending" or "Done", and the rows of a table."""
    records, status, header = [], None, None
    for line in map(str.strip, text.splitlines()):
        cells = [cell.strip() for cell in line.strip("|").split("|")] if line.startswith("|") else None
        if cells and header and re.search(r"\w", line):
            records.append(dict(zip(header, cells, strict=False)))
        elif box := re.match(r"(?:[-*+]|\d+[.)])?\s*(?:\[([ xX]?)\]|(TODO|DONE)\b:?)\s+(.+)", line):
            is_ticked = (box[1] or box[2] or "").lower() in ("x", "done")
            records.append({"status": "done" if is_ticked else "open", "item": box[3]})
        elif status and (item := re.match(r"(?:[-*+]|\d+[.)])\s+(.+)", line)) and not line.endswith(":"):
            records.append({"status": status, "item": item[1]})
        elif line.startswith("#") or line.endswith(":"):
            status = _status(line, _OPEN_HEADINGS, _CLOSED_HEADINGS)
        header = (header or cells) if cells else None
    return records


def _status(name: str, open_words: str, closed_words: str) -> str | None:
    if has_word(name, rf"{open_words}|(?:not_(?:yet_)?|un|to_be_)(?:{closed_words})"):
        return "open"
    return "done" if has_word(name, closed_words) else None


def _lists(value: Any, name: str, depth: int) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    if isinstance(value, list):
        yield name, [_record(each) for each in value]
    elif isinstance(value, dict) and depth <= _DEEPEST:
        yield name, _named_lists(value)
        if all(isinstance(each, dict) for each in value.values()):
            yield name, [{"key": key, **each} for key, each in value.items()]
        elif not any(isinstance(each, list | dict) for each in value.values()):
            yield name, [{"key": key, name or "value": _masked(key, each)} for key, each in value.items()]
        for key, each in list(value.items())[:_MOST_COLUMNS]:
            yield from _lists(each, str(key), depth + 1)


def _named_lists(value: dict[Any, Any]) -> list[dict[str, Any]]:
    """Lists whose names are the status, as in {"pending": [...], "sent": [...]}."""
    return [
        {**_record(each), "list": str(key), "state": state}
        for key, entries in value.items()
        if isinstance(entries, list) and (state := _status(str(key), _WAITING, CLOSED_WORDS))
        for each in entries
    ]


def _record(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {"item": value}


def flat(value: Any) -> object:
    """A nested value is summed up, not spelled out: YAML's aliases can make it endless."""
    if isinstance(value, dict):
        first = list(value.items())[:5]
        return " ".join(str(_masked(name, each)) for name, each in first if not isinstance(each, list | dict))
    if isinstance(value, list):
        return count(len(value), "item") if value else ""
    return value


def _masked(name: object, value: object) -> object:
    """For a value that is shown apart from its name."""
    return MASK if value is not None and redact_value(name, str(value)) == MASK else value
