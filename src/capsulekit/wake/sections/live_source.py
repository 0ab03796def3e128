"""Runs sources side by side, and turns what each found, or its failure, into a block."""

import threading
import time
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import msgspec

from capsulekit.config.context import Context
from capsulekit.config.schema import Section
from capsulekit.errors import CapsuleError, SourceError
from capsulekit.sources import Reading, Request, Scope, Source, traits_of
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
    return f"{zlib.crc32(repr((section.title, section.source, sorted(section.options.items()))).encode()):08x}"


class _Unapproved(NamedTuple):
    scope: Scope

    def __call__(self, request: Request) -> Reading:
        raise SourceError(NOT_APPROVED)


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
        if self._is_run and is_withheld(context, section):
            self._source = _Unapproved(source.scope)
        self.start()

    @property
    def cause(self) -> str:
        """Of its failure."""
        return one_line(self._cause, 200).rstrip(".")

    def run(self) -> None:
        try:
            if self._is_run:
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
        if not self._is_run and identity_of(self.section) in failing:
            self._cause = failing[identity_of(self.section)].cause
        elif not self._is_run:
            _, stored = last_good.get(identity_of(self.section), (0, "{}"))
            return self._block(msgspec.json.decode(stored, type=Reading), None)
        cause = self.cause
        if identity_of(self.section) not in last_good:
            return self._block(Reading(summary=f"UNKNOWN: {cause}. There is no earlier value."), cause)
        read_at, stored = last_good[identity_of(self.section)]
        old = msgspec.json.decode(stored, type=Reading)
        summary = f"UNKNOWN: {cause}. Last good value, from {ago(read_at, now)}: {old.summary}".rstrip()
        return self._block(replace(old, summary=summary), cause)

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
        tiers = [Tier.CLOSED if n in closed else tier for n in range(len(reading.items))]
        return Block(
            title=one_line(self.section.title, 200),
            part="capsule",
            role=self.section.role,
            tier=tier,
            items=[
                Item(bullet(text), tiers[n], -n if reading.newest_last else n) for n, text in enumerate(reading.items)
            ],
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
