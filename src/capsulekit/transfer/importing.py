"""`import`: reads an export or bare memories in one transaction, so that a damaged file changes nothing."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.index.by_meaning import embed_all
from capsulekit.store import snapshots
from capsulekit.system.clock import Progress
from capsulekit.text.lines import count
from capsulekit.transfer import bare_memories
from capsulekit.transfer.merge import Imported, blaming, merge_export
from capsulekit.transfer.records import FORMAT, VERSION
from capsulekit.transfer.restore import fill_gap_after_import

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
                imported = merge_export(context, lines, number)
                imported.warnings.extend(fill_gap_after_import(context))
            else:
                imported = _import_bare(context, ("\n" if number - 1 else "") + first + file.read(LONGEST))
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    except BadInput as error:
        raise BadInput(f"{path}, {str(error).rstrip('.')}. Nothing was imported; repair it, or export again.") from None
    if embed:
        embed_all(context, progress, imported.warnings)
    snapshots.take_if_due(context.db, context.paths, in_a_hurry=False)
    return imported


def _lines(file: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: file.readline(LONGEST), ""), 1):
        if len(line) == LONGEST:
            raise BadInput(f"line {number}: it is over the limit of 32 MiB")
        if line.strip():
            yield number, line


def _check_header(number: int, line: str) -> None:
    with blaming(number):
        version = json.loads(line).get("version")
        if version not in range(1, VERSION + 1):
            raise BadInput(
                f"it has format version {version!r}, and this release reads up to {VERSION}; upgrade capsulekit"
            )


def _import_bare(context: Context, text: str) -> Imported:
    if len(text) >= LONGEST:
        raise BadInput("line 1: it is no export, and bare memories may take 32 MiB a file")
    with blaming(text.count("\n", 0, bad.start()) + 1 if (bad := re.search("[\udc80-\udcff]", text)) else 1):
        text.encode()
        values = list(bare_memories.values_in(text))
        if not text.strip():
            raise BadInput("the file is empty")
    new, unresolved = 0, []
    with context.writing():
        for number, value in values:
            with blaming(number):
                is_new, pointer = bare_memories.add(context, value)
            new += is_new
            unresolved += [pointer.ref] if pointer and pointer.message_id is None else []
    warning = f"{count(len(unresolved), 'pointer')} could not be resolved. Ingest the transcripts, then import again."
    return Imported({"memory": new} if new else {}, len(values) - new, unresolved, [warning] if unresolved else [])
