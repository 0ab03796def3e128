"""A progress bar on a terminal, and anywhere a word on how long a slow step will take."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from capsulekit.cli.shared import warn
from capsulekit.system.clock import Progress

_TIMED_SECONDS, _WORTH_SAYING = 3, 20
_SLOW_STEPS = {"Distilling": ", and embedding follows", "Embedding": ""}


class Forecast:
    def __init__(self) -> None:
        self._began: dict[str, tuple[float, int]] = {}
        self._unsaid = set(_SLOW_STEPS)

    def __call__(self, step: str, done: int, total: int) -> None:
        began, done_before = self._began.setdefault(step, (time.monotonic(), done))
        seconds = time.monotonic() - began
        if step in self._unsaid and seconds >= _TIMED_SECONDS and done > done_before:
            self._unsaid.remove(step)
            if (left := seconds * (total - done) / (done - done_before)) > _WORTH_SAYING:
                wait = f"{left / 60:.0f} minutes" if left > 90 else f"{left:.0f} seconds"
                warn(
                    f"all of it can be found by its words now. {step} takes about {wait} more{_SLOW_STEPS[step]}. "
                    "Ctrl-C loses nothing, and `capsule consolidate` goes on."
                )


@contextmanager
def progress_bar() -> Iterator[Progress]:
    forecast = Forecast()
    if not sys.stderr.isatty():
        yield forecast
        return
    from rich import console, progress

    def show(step: str, done: int, total: int) -> None:
        forecast(step, done, total)
        bar.update(task, description=step, completed=done, total=total)

    with progress.Progress(console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Starting", total=None)
        yield show
