"""One line of `capsule doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnosis:
    part: str
    ok: bool
    state: str
    fix: str = ""
