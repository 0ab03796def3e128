"""Timing of whole processes, as multiples of a bare Python that imports what any such tool must."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

CAPSULE = str(Path(sys.executable).with_name("capsule"))
BASELINE = (sys.executable, "-c", "import sqlite3, json, tomllib")
# A child's peak memory starts from its parent's, so a small parent stands between.
_WEIGH = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Timing(NamedTuple):
    milliseconds: float
    baselines: float

    def __str__(self) -> str:
        return f"{self.milliseconds:.0f} ms, {self.baselines:.2f} x baseline"


def elapsed(command: Sequence[str], folder: Path, stdin: bytes = b"") -> float:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    subprocess.run(command, cwd=folder, input=stdin, stdout=subprocess.DEVNULL, check=True, env=environment)
    return time.perf_counter() - started


def against_baseline(measure: Callable[[], float], runs: int = 30) -> Timing:
    """Medians of alternating runs, so that a busy moment slows both alike."""
    pairs = [(measure(), elapsed(BASELINE, Path.cwd())) for _ in range(runs + 1)][1:]
    ours, bare = map(statistics.median, zip(*pairs, strict=True))
    return Timing(ours * 1000, ours / bare)


def peak_megabytes(command: Sequence[str], folder: Path) -> float:
    peak = int(subprocess.check_output([sys.executable, "-S", "-c", _WEIGH, *command], cwd=folder))
    return peak / (2**20 if sys.platform == "darwin" else 2**10)
