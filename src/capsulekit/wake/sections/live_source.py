"""Runs sources side by side, and turns what each found, or its failure, into a block."""

import threading
import time
import zlib
from collections.abc import Mapping
from dataclasses import replace

import msgspec

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.errors import CapsuleError
from capsulekit.sources import Reading, Request, Source, traits_of
from capsulekit.sources.approvals import NOT_APPROVED, is_withheld
from capsulekit.store.settings import Failing
from capsulekit.system.clock import ago
from capsulekit.text.lines import bullet, one_line
from capsulekit.wake.blocks import UNLIMITED, Block, Item, Tier, tier_of

_ITEM_LENGTH = 300
# A source that keeps its own time-out needs a moment more to end its processes.
_GRACE_SECONDS = 0.5


def identity_of(section: Section) -> str:
    """Changes with the section's definition, so that an old query's value never stands in for a new one's."""
    definition = section.title, section.source or section.text, sorted(section.options.items())
    return f"{zlib.crc32(repr(definition).encode()):08x}"


class Probe(threading.Thread):
    """One source being read. A daemon thread, because a stuck source must not hold up the exit."""

    def __init__(
        self, context: Context, section: Section, source: Source, *, full: bool, is_audit: bool = False
    ) -> None:
        super().__init__(daemon=True)
        limit = UNLIMITED if full else section.limit or source.scope.limit
        self.section = section
        self.reading: Reading | None = None
        self._source = source
        self._request = Request(context.paths.project, context.agent, limit, section.timeout, is_audit)
        self._item_length = UNLIMITED if full else _ITEM_LENGTH
        self._cause = f"timed out after {section.timeout:g}s"
        self._deadline = time.monotonic() + section.timeout + _GRACE_SECONDS
        self._is_run = not is_audit or traits_of(section.source).is_run_by_audits
        self._is_withheld = self._is_run and is_withheld(context, section)
        self.start()

    @property
    def cause(self) -> str:
        """Of its failure."""
        return one_line(self._cause, 200).rstrip(".")

    def run(self) -> None:
        try:
            if self._is_withheld:
                self._cause = NOT_APPROVED
            elif self._is_run:
                self.reading = self._made_safe(self._source(self._request))
        except TimeoutError:
            return
        except (CapsuleError, OSError) as error:
            self._cause = str(error)
        except Exception as error:  # noqa: BLE001 - shown as unknown; one source must not cost the agent its wake
            self._cause = f"{type(error).__name__}: {error}"

    def wait(self) -> None:
        self.join(max(0, self._deadline - time.monotonic()))

    def block(self, last_good: Mapping[str, tuple[float, str]], now: float, failing: Mapping[str, Failing]) -> Block:
        self.wait()
        if reading := self.reading:
            return self._block(reading, None)
        identity = identity_of(self.section)
        read_at, stored = last_good.get(identity, (0, "{}"))
        old = msgspec.json.decode(stored, type=Reading)
        if not self._is_run:
            if identity not in failing:
                return self._block(old, None)
            self._cause = failing[identity].cause
        last = f"Last good value, from {ago(read_at, now)}: {old.summary}" if read_at else "There is no earlier value."
        return self._block(replace(old, summary=f"UNKNOWN: {self.cause}. {last}".rstrip()), self.cause)

    def _made_safe(self, reading: Reading) -> Reading:
        limit, items = self._request.limit, list(reading.items)
        kept = items[-limit:] if reading.newest_last else items[:limit]
        return replace(
            reading,
            items=[one_line(item, self._item_length) for item in kept],
            summary=one_line(reading.summary, 600).lstrip("#>`~ "),
            total=max(reading.total or 0, len(items)),
        )

    def _block(self, reading: Reading, failure: str | None) -> Block:
        tier, closed = tier_of(self.section.role), frozenset(reading.closed)
        items = [
            Item(bullet(text), Tier.CLOSED if place in closed else tier, -place if reading.newest_last else place)
            for place, text in enumerate(reading.items)
        ]
        return Block(
            title=one_line(self.section.title, 200),
            part="capsule",
            role=self.section.role,
            tier=tier,
            items=items,
            summary=reading.summary,
            unlisted=(reading.total or 0) - len(reading.items),
            exact=reading.exact,
            failure=failure,
            up=reading.up,
            scope=replace(self._source.scope, limit=self._request.limit),
            source=self.section.source,
            identity=identity_of(self.section),
            touched=reading.touched,
            waiting=reading.waiting,
            closed=closed,
        )
