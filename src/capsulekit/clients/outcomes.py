"""How one tool call ended, according to the client's transcript."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from capsulekit.hooks.guards import DENIED, fingerprint

_LOOK_BACK, _LOOK_AHEAD = 2**18, 2**25


def recorded_ending(client: str, call_id: str, tool: str, transcript: Path, offset: int) -> tuple[str, str] | None:
    """The outcome (ok, error or refused) and the output.

    `offset` is how long the transcript was when the call began.
    """
    if not transcript.is_file():
        return None
    endings = (
        _by_input(call_id, transcript, offset)
        if client == "gemini"
        else _by_id(client, call_id, tool, transcript, offset)
    )
    # Our own denial of a repeat says nothing about the first call.
    return next((each for each in endings if each[0] != "started" and DENIED not in each[1]), None)


def _by_id(client: str, call_id: str, tool: str, transcript: Path, offset: int) -> Iterator[tuple[str, str]]:
    records = list(_records_with(call_id, transcript, max(offset - _LOOK_BACK, 0)))
    if not records:
        return
    from capsulekit.readers import Message
    from capsulekit.readers.claude_code import ClaudeCode
    from capsulekit.readers.codex import Codex

    reader = Codex(calls={call_id: ""}) if client == "codex" else ClaudeCode(calls={call_id: tool})
    for event in (event for record in records for event in reader.read(0, record)):
        if isinstance(event, Message) and (event.role, event.call_id) == ("result", call_id):
            yield event.kind or "error", event.text


def _by_input(call_id: str, transcript: Path, offset: int) -> Iterator[tuple[str, str]]:
    from capsulekit.readers.gemini import ending_of

    for record in _records_with('"toolCalls"', transcript, offset):
        for call in record.get("toolCalls") or ():
            if fingerprint(call["name"], call.get("args")) == call_id and (ending := ending_of(call)):
                yield ending


def _records_with(text: str, transcript: Path, start: int) -> Iterator[Any]:
    with transcript.open("rb") as file:
        file.seek(start)
        lines = file.read(_LOOK_AHEAD).split(b"\n")
    for line in lines:
        if text.encode() in line:
            with suppress(ValueError):  # the first and the last may be parts of lines
                yield json.loads(line)
