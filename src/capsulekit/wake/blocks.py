"""The pieces that wake is made of: headed blocks of items that are shown whole or counted."""

from collections.abc import Collection, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

from msgspec import Struct

from capsulekit.sources import Scope
from capsulekit.text.lines import bullet, flatten, printable, visible

UNLIMITED = 10_000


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
    CLOSED = 9  # rows that are dealt with


class Item(NamedTuple):
    text: str
    tier: Tier
    rank: float = 0  # within a tier the lowest rank gets space first; equal ranks go in print order
    memory: str | None = None  # the id of the one that it gives


class Block(Struct, eq=False):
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
    weight: float = 1
    waiting: int | None = None  # how many of all its items are open, if it can tell
    closed: Collection[int] = ()  # the places of the items that are not
    is_silent: bool = False  # it was read, and has nothing to say
    is_hand_written: bool = False  # then its items are the user's own Markdown, and may have several lines

    def __post_init__(self) -> None:
        """Whatever a block was made from, nothing in it can start a line, and so a heading or a rule, of its own."""
        self.title = flatten(self.title)
        self.summary, self.remarks = _inert(self.summary), [_inert(line) for line in self.remarks if line]
        made_safe = printable if self.is_hand_written else _inert
        self.items = [item._replace(text=made_safe(item.text)) for item in self.items]

    @property
    def total(self) -> int:
        return len(self.items) + self.unlisted

    @property
    def head(self) -> str:
        if self.is_silent:
            return ""
        return "".join(f"{line}\n" for line in (f"## {self.title}", self.summary, *self.remarks) if line)

    def open_beyond(self, shown: Iterable[int]) -> int:
        return max(self.waiting - sum(place not in self.closed for place in shown), 0) if self.waiting else 0

    def silence(self) -> None:
        self.is_silent, self.items, self.unlisted, self.exact = True, (), 0, True


def tier_of(role: str) -> Tier:
    return Tier[role.upper()] if role in ("rules", "identity", "procedure", "priority") else Tier.REST


def listing(title: str, part: str, tier: Tier, lines: Iterable[str], summary: str = "") -> list[Block]:
    """A block with these lines as list items, unless there are none."""
    items = [Item(bullet(line), tier) for line in lines]
    return [Block(title, part, tier, items, summary)] if items else []


def unknown_block(title: str, part: str, tier: Tier, cause: str) -> Block:
    return Block(title, part, tier, summary=f"UNKNOWN: {cause.rstrip('.')}.", failure=cause)


def _inert(text: str) -> str:
    line = " ".join(visible(text).splitlines()).strip()
    return f"\\{line}" if line.startswith(("#", "```", "~~~", "===", "---")) else line
