"""The output of a shell command, a line to an item."""

from typing import ClassVar

from msgspec import Struct

from capsulekit.errors import SourceError
from capsulekit.sources import Reading, Request, Scope, Traits
from capsulekit.system.capture import capture
from capsulekit.text.redact import redact


class CommandSource(Struct):
    traits: ClassVar[Traits] = Traits(runs_code=True)

    command: str
    reads: tuple[str, ...] = ()

    @property
    def scope(self) -> Scope:
        return Scope(self.reads, f"the output of: {self.command}", code=self.command)

    def __call__(self, request: Request) -> Reading:
        result = capture(("/bin/sh", "-c", self.command), request.home, request.timeout)
        if result.status and not result.cut_off:
            raise SourceError(result.complaint)
        # Redacted whole, because a private key spans lines.
        lines = [line for line in redact(result.output).splitlines() if line.strip()]
        if result.cut_off:
            return Reading(lines, "The command was cut off after 1 MiB of output.", exact=False)
        return Reading(lines, "" if lines else "The command ran and printed nothing.")
