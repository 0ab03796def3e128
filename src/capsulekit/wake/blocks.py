"""The pieces that wake is made of: headed blocks of items that are shown whole or counted."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol, runtime_checkable

from msgspec import Struct

from capsulekit.config.schema import Section
from capsulekit.handoff.askers import Asker
from capsulekit.sources import Scope
from capsulekit.store.context import Context
from capsulekit.text.lines import flatten, printable, visible


class Tier(IntEnum):
    """The order in which space is given."""

    RULES = 1
    IDENTITY = 2
    PROCEDURE = 3
    DOUBT = 4
    PRIORITY = 5
    PINNED = 6
    HANDOFF = 7
    REST = 8


class Item(NamedTuple):
    text: str
    tier: Tier
    rank: float = 0  # within a tier the lowest rank gets space first; equal ranks go in print order


class Block(Struct, kw_only=True, eq=False):
    title: str
    part: str  # an entry of the boot order
    tier: Tier  # when its heading and summary get space
    items: Sequence[Item] = ()
    summary: str = ""
    remarks: Sequence[str] = ()  # further lines below the summary
    unlisted: int = 0  # items that exist beyond `items`
    exact: bool = True
    failure: str | None = None
    role: str = "state"
    up: bool | None = None
    scope: Scope | None = None
    source: str | None = None
    identity: str = ""
    touched: Sequence[str] = ()
    rest: Sequence[str] = ()  # the command that shows all of it, if not `wake --section`

    is_hand_written: bool = False  # then its items are the user's own Markdown, and may have several lines

    def __post_init__(self) -> None:
        """Whatever a block was made from, nothing in it can start a line, and so a heading or a rule, of its own."""
        self.title = flatten(self.title)
        self.summary, self.remarks = _inert(self.summary), [_inert(line) for line in self.remarks if line]
        made_safe = printable if self.is_hand_written else _inert
        self.items = [Item(made_safe(text), tier, rank) for text, tier, rank in self.items]

    @property
    def total(self) -> int:
        return len(self.items) + self.unlisted

    @property
    def head(self) -> str:
        return "".join(f"{line}\n" for line in (f"## {self.title}", self.summary, *self.remarks) if line)


@runtime_checkable
class OwnSource(Protocol):
    """Reads our own store, so it needs no thread or time-out, and makes its own block."""

    def block(self, context: Context, section: Section, asker: Asker, *, full: bool) -> Block: ...


def tier_of(role: str) -> Tier:
    return {"rules": Tier.RULES, "identity": Tier.IDENTITY, "procedure": Tier.PROCEDURE}.get(role, Tier.REST)


def unknown_block(title: str, part: str, tier: Tier, cause: str) -> Block:
    return Block(title=title, part=part, tier=tier, summary=f"UNKNOWN: {cause.rstrip('.')}.", failure=cause)


def _inert(text: str) -> str:
    line = " ".join(visible(text).splitlines()).strip()
    return f"\\{line}" if line.startswith(("#", "```", "~~~", "===", "---")) else line


UNLIMITED = 10_000
