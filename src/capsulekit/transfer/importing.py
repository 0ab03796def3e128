"""`import`: reads an export or bare memories in one transaction, so that a damaged file changes nothing."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import msgspec

from capsulekit.errors import BadInput
from capsulekit.memory.upkeep import embed_all
from capsulekit.store.context import Context
from capsulekit.system.progress import Progress
from capsulekit.text.lines import count, one_line
from capsulekit.transfer import bare_memories
from capsulekit.transfer.merge import Imported, Merge
from capsulekit.transfer.records import FORMAT, VERSION, End, Record, redacted

LONGEST = 2**25  # characters: of an export's line, and of a whole file of bare memories


def import_file(context: Context, path: Path, progress: Progress | None, *, embed: bool) -> Imported:
    try:
        is_stdin = str(path) == "-"
        with open(
            0 if is_stdin else path, encoding="utf-8-sig", errors="surrogateescape", closefd=not is_stdin
        ) as file:
            lines = _lines(file)
            number, first = next(lines, (1, ""))
            if re.match(rf'\s*\{{(?=.{{0,40}}"format" *: *"{FORMAT}")', first):
                _check_header(number, first)
                imported = _import_export(context, lines, number)
            else:
                imported = _import_bare(context, ("\n" if number - 1 else "") + first + file.read(LONGEST))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    except BadInput as error:
        raise BadInput(f"{path}, {str(error).rstrip('.')}. Nothing was imported; repair it, or export again.") from None
    if embed:
        embed_all(context, progress, imported.warnings)
    return imported


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST), ""), 1):
        if len(line) == LONGEST:
            raise BadInput(f"line {number}: it is over the limit of 32 MiB")
        if line.strip():
            yield number, line


def _check_header(number: int, line: str) -> None:
    with _blaming(number):
        version = json.loads(line).get("version")
        if version != VERSION:
            raise BadInput(f"it has format version {version!r}, and this release reads {VERSION}; upgrade capsulekit")


def _import_export(context: Context, lines: Iterator[tuple[int, str]], number: int) -> Imported:
    decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(Record | End)
    records, end = 0, None
    with context.db.writing():
        merge = Merge(context)
        for number, line in lines:
            with _blaming(number):
                record = decoder.decode(line)
                if end:
                    raise BadInput("it follows the last record; import each export on its own")
                if not isinstance(record, End):
                    merge.add(redacted(record))
                    records += 1
                elif (end := record).records != records:
                    raise BadInput(f"it counts {end.records:,} records, and the file has {records:,}")
        if end is None:
            raise BadInput(f"line {number}: the file was cut short after it")
        merge.finish()
    strangers = sorted(merge.agents - set(context.config.agent.names))
    warning = f"it holds the agents {one_line(', '.join(strangers), 500)}. To use them, list them under [agent]."
    return Imported(dict(merge.new), records - merge.new.total(), [], [warning] if strangers else [])


def _import_bare(context: Context, text: str) -> Imported:
    if len(text) >= LONGEST:
        raise BadInput("line 1: it is no export, and bare memories may take 32 MiB a file")
    with _blaming(text.count("\n", 0, bad.start()) + 1 if (bad := re.search("[\udc80-\udcff]", text)) else 1):
        text.encode()
        values = list(bare_memories.values_in(text))
        if not text.strip():
            raise BadInput("the file is empty")
    new, unresolved = 0, []
    with context.db.writing():
        for number, value in values:
            with _blaming(number):
                is_new, pointer = bare_memories.add(context, value)
            new += is_new
            unresolved += [pointer.ref] if pointer and pointer.message_id is None else []
    warning = f"{count(len(unresolved), 'pointer')} could not be resolved. Ingest the transcripts, then import again."
    return Imported({"memory": new} if new else {}, len(values) - new, unresolved, [warning] if unresolved else [])


@contextmanager
def _blaming(number: int) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise BadInput(f"line {number + error.lineno - 1}: it is not valid JSON ({error.msg})") from None
    except UnicodeError:
        raise BadInput(f"line {number}: it is not UTF-8 text") from None
    except RecursionError:
        raise BadInput(f"line {number}: it is nested too deeply") from None
    except (BadInput, ValueError) as error:
        raise BadInput(f"line {number}: {one_line(str(error), 300)}") from None
