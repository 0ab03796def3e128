"""What a runner does between loops, now and then."""

import time
from collections.abc import Callable
from contextlib import suppress

from capsulekit.config.context import Context
from capsulekit.shadow.audit import audit
from capsulekit.store import snapshots
from capsulekit.system.clock import HOUR, MINUTE, iso
from capsulekit.system.files import replace

_BETWEEN_AUDITS, _BETWEEN_CONSOLIDATIONS = 4 * MINUTE, HOUR  # at the least
_TO_CONSOLIDATE = MINUTE


class _TimeIsUp(BaseException):
    """Like Ctrl-C, it loses nothing: the next consolidation goes on."""


class Chores:
    def __init__(self, beat: Callable[[], None]) -> None:
        self._beat, self._next_audit = beat, 0.0

    def audit(self, context: Context) -> None:
        if time.monotonic() > self._next_audit:
            self._next_audit = time.monotonic() + _BETWEEN_AUDITS
            audit(context)
            snapshots.take_if_due(context, in_a_hurry=False)

    def consolidate(self, context: Context) -> None:
        """The time is kept in a file, since under cron each loop has a new runner."""

        def watch_the_time(*_: object) -> None:
            if time.monotonic() > deadline:
                raise _TimeIsUp

        mark, deadline = context.agent_folder / "consolidated", time.monotonic() + _TO_CONSOLIDATE
        last = mark.read_text() if mark.exists() else None
        if last is not None and iso(time.time() - _BETWEEN_CONSOLIDATIONS) < last <= iso(time.time()):
            return
        replace(mark, iso(time.time()))
        if last is not None:
            from capsulekit.runner.upkeep import consolidate

            self._beat()
            with suppress(_TimeIsUp):
                consolidate(context, watch_the_time)
            self._beat()
