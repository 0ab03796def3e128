"""The user's own callable. It runs in a child process, where it can be timed out and cannot print into wake."""

import json
import os
import runpy
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar

import msgspec

from capsulekit.errors import BadInput, SourceError
from capsulekit.sources import Reading, Request, Scope, Traits
from capsulekit.system.capture import capture
from capsulekit.text.redact import redact


class PythonSource(msgspec.Struct):
    traits: ClassVar[Traits] = Traits(runs_code=True)

    function: str
    reads: tuple[str, ...] = ()
    window: str = ""

    def __post_init__(self) -> None:
        if not all(self.function.rpartition(":")):
            raise BadInput('write \'function\' as "file.py:name" or "package.module:name".')

    @property
    def scope(self) -> Scope:
        return Scope(self.reads, self.window or f"what {self.function} returns")

    def __call__(self, request: Request) -> Reading:
        asked = json.dumps([self.function, request.agent, request.limit, request.timeout])
        result = capture((sys.executable, "-P", "-m", __name__, asked), request.home, request.timeout)
        if result.cut_off:
            raise SourceError(f"{self.function} returned over 1 MiB; return shorter items")
        if result.status or not result.output:
            raise SourceError(f"{self.function} failed with {result.complaint}")
        return msgspec.json.decode(result.output, type=Reading)


def _call(function: str, request: Request) -> Reading:
    module, _, name = function.rpartition(":")
    sys.path.insert(0, str(request.path(module).parent if module.endswith(".py") else request.home))
    source = runpy.run_path(module)[name] if module.endswith(".py") else resolve_name(function)
    answer = source(request)
    if isinstance(answer, Reading):
        return answer
    if not isinstance(answer, Iterable):
        raise TypeError(f"it returned {answer!r}; return a Reading, a string or a list of strings")
    items = answer.splitlines() if isinstance(answer, str) else [str(item) for item in answer]
    if "PRIVATE KEY" in (whole := "\n".join(items)):  # it spans lines
        items = redact(whole).splitlines()
    return Reading(items[: request.limit], "" if items else "None: it ran and found nothing.", total=len(items))


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as answer_channel:
        os.dup2(2, 1)
        named, *asked = json.loads(sys.argv[1])
        json.dump(asdict(_call(named, Request(Path.cwd(), *asked))), answer_channel)
