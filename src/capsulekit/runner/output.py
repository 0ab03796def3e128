"""An instance's output: passed on as it comes, with its end kept for the history."""

import json
import os
import re
import threading
from contextlib import suppress
from typing import IO, Any

from capsulekit.text.lines import printable
from capsulekit.text.redact import redact

_KEPT_BYTES = 2**18
_ERROR_CHARACTERS = 1000
_COUNTS = ("input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")


class Relay(threading.Thread):
    def __init__(self, source: IO[bytes], target: int) -> None:
        super().__init__(daemon=True)
        self._source, self._target, self._end = source, target, b""
        self.start()

    def run(self) -> None:
        with self._source:
            while chunk := os.read(self._source.fileno(), 2**16):
                self._end = (self._end + chunk)[-_KEPT_BYTES:]
                with suppress(OSError):  # a reader that has left must not stop the agent
                    while chunk:
                        chunk = chunk[os.write(self._target, chunk) :]

    def ending(self) -> str:
        self.join(2)  # a process beyond our reach may hold the pipe open
        return self._end.decode(errors="replace")


def last_words(errors: str, output: str) -> str:
    """Some clients print why they failed as their output."""
    return printable(redact((errors.strip() or output.strip())[-20 * _ERROR_CHARACTERS :]))[-_ERROR_CHARACTERS:]


def tokens_in(errors: str, output: str) -> int | None:
    """As Claude Code, Codex and Gemini CLI report them when they are asked for JSON, and Codex otherwise too."""
    for text in (output, *output.splitlines()[:-6:-1]):
        with suppress(ValueError, TypeError, AttributeError, LookupError, RecursionError):  # it is no such report
            if tokens := _reported(json.loads(text)):
                return min(max(tokens, 0), 2**50)
    said = re.findall(r"(?m)^tokens used:?\s(\d[\d,]{0,14})$", errors)
    return int(said[-1].replace(",", "")) if said else None


def _reported(report: Any) -> int:
    if "usage" in report:
        return sum(int(report["usage"].get(name, 0)) for name in _COUNTS)
    return sum(int(model["tokens"]["total"]) for model in report["stats"]["models"].values())
