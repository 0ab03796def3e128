"""Finds a call's records in a JSON Lines transcript, without reading all of it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from capsulekit.ledger.calls import Call, Ending
from capsulekit.readers import Message
from capsulekit.readers.reader import Reader

_LOOK_BACK, _LOOK_AHEAD = 2**18, 2**25


def endings_by_id(call: Call, reader: Reader) -> list[Ending]:
    """The results that the reader finds in the records that name the call."""
    endings = []
    for record in records_with(call.id, Path(call.transcript), max(call.offset - _LOOK_BACK, 0)):
        for entry in reader.read(0, record):
            if not isinstance(entry, Message) or entry.call_id != call.id:
                continue
            if entry.role == "result" and entry.kind != "started":
                endings.append(Ending(entry.kind or "error", entry.text))
    return endings


def records_with(text: str, transcript: Path, start: int) -> Iterator[Any]:
    with transcript.open("rb") as file:
        file.seek(start)
        lines = file.read(_LOOK_AHEAD).split(b"\n")
    for line in lines:
        if text.encode() in line:
            with suppress(ValueError):  # the first and the last may be parts of lines
                yield json.loads(line)
