"""Gives out lines and bytes in the promised order, and accounts for all that it leaves out."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from capsulekit.text.lines import clip, count, flatten, size
from capsulekit.wake.blocks import Block, Tier

HANDOFF_FLOOR = 4000
_NAMES_BYTES = 160

Command = Callable[..., str]


class Space(NamedTuple):
    lines: float  # of the boot capsule; the other parts cost only bytes
    bytes: float


class Shown:
    """The part of a block that has space so far."""

    def __init__(self, block: Block, command: Command) -> None:
        self.block = block
        self.chosen: set[int] = set()
        self.cost = Space(0, 0)
        self.rest_command = flatten(command(*(block.rest or ("wake", "--section", block.title))))
        self._item_lines = self._item_bytes = 0

    @property
    def is_open(self) -> bool:
        return self.cost.bytes > 0

    def waiting(self, tier: Tier) -> list[int]:
        items = self.block.items
        waiting = (index for index, item in enumerate(items) if item.tier == tier and index not in self.chosen)
        return sorted(waiting, key=lambda index: items[index].rank)

    def take(self, indexes: Sequence[int], free: Space) -> Space | None:
        """Shows these items too, if that fits. Returns the space that is left then."""
        texts = [self.block.items[index].text for index in indexes]
        item_lines = self._item_lines + sum(text.count("\n") + 1 for text in texts)
        item_bytes = self._item_bytes + sum(size(text) + 1 for text in texts)
        frame = self.block.head + self._more(chain(self.chosen, indexes), len(self.chosen) + len(indexes))
        lines = frame.count("\n") + item_lines if self.block.part == "capsule" else 0
        cost = Space(lines, size(frame) + item_bytes + 1)  # one more for a blank line above
        left = Space(free.lines + self.cost.lines - cost.lines, free.bytes + self.cost.bytes - cost.bytes)
        if min(left) < 0:
            return None
        self.chosen.update(indexes)
        self.cost, self._item_lines, self._item_bytes = cost, item_lines, item_bytes
        return left

    def render(self) -> str:
        items = "".join(self.block.items[index].text + "\n" for index in sorted(self.chosen))
        return self.block.head + items + self._more(self.chosen, len(self.chosen))

    def _more(self, shown: Iterable[int], number: int) -> str:
        rest, waiting = self.block.total - number, self.block.open_beyond(shown)
        if not rest and self.block.exact:
            return ""
        way = self.rest_command and f": `{self.rest_command}`"
        return f"({'' if self.block.exact else 'at least '}{rest} more{_open(waiting)}{way})\n"


class Fit(NamedTuple):
    title: str  # the first line
    notice: str  # a line on the blocks that got no space at all, if there are any
    shown: list[Shown]
    spare_lines: float
    overflows: bool  # rules, identity and procedure alone do not fit


def fit(blocks: Sequence[Block], title: str, limits: Space, command: Command) -> Fit:
    """Tries with the least overhead first, so that a notice never takes the space that it reports missing."""
    warning = "# capsule wake: OVER BUDGET. Rules, identity or procedure were cut; see `capsule check`.\n"
    widest_notice = size(_notice(blocks, command, 0))
    for first_line, notice_bytes in ((title, 0), (title, widest_notice + _NAMES_BYTES), (title, widest_notice)):
        shown, free = _allocate(blocks, command, limits, first_line, notice_bytes)
        if not _overflows(shown) and (notice_bytes or all(part.is_open for part in shown)):
            break
    else:
        first_line = warning
        shown, free = _allocate(blocks, command, limits, first_line, notice_bytes)
    hidden = [part.block for part in shown if not part.is_open]
    notice = _notice(hidden, command, notice_bytes - widest_notice + free.bytes) if hidden else ""
    return Fit(first_line, notice, shown, free.lines, first_line == warning)


def render(layout: Fit, parts: Collection[str]) -> str:
    shown = [each for each in in_order(layout, parts) if each.is_open and not each.block.is_silent]
    roomy = layout.spare_lines >= sum(each.block.part == "capsule" for each in layout.shown)
    pieces = (("\n" if roomy or each.block.part != "capsule" else "") + each.render() for each in shown)
    return layout.title + layout.notice + "".join(pieces)


def in_order(layout: Fit, parts: Collection[str]) -> list[Shown]:
    return [each for part in parts for each in layout.shown if each.block.part == part]


def _allocate(
    blocks: Sequence[Block], command: Command, limits: Space, title: str, notice_bytes: int
) -> tuple[list[Shown], Space]:
    pool = _Pool(Space(limits.lines - 1 - bool(notice_bytes), limits.bytes - size(title) - notice_bytes))
    shown = [Shown(block, command) for block in blocks]
    for tier in (Tier.RULES, Tier.IDENTITY, Tier.PROCEDURE, Tier.DOUBT, Tier.PRIORITY, Tier.PINNED):
        for part in shown:
            pool.fill(part, tier)
    pool.fill_handoff(shown, HANDOFF_FLOOR)
    for part in sorted(shown, key=lambda part: -part.block.weight):
        pool.open(part)
    pool.share(shown, Tier.REST)
    pool.share([part for part in shown if not part.waiting(Tier.REST)], Tier.CLOSED)
    pool.fill_handoff(shown, limits.bytes)
    return shown, pool.free


class _Pool:
    def __init__(self, free: Space) -> None:
        self.free = free

    def give(self, part: Shown, indexes: Sequence[int]) -> bool:
        left = part.take(indexes, self.free)
        self.free = left or self.free
        return left is not None

    def open(self, part: Shown) -> None:
        """Shows the heading, with a lone item if there is one: it takes no more lines than saying "1 more"."""
        if not part.is_open and not (part.block.total == len(part.block.items) == 1 and self.give(part, [0])):
            self.give(part, [])

    def fill(self, part: Shown, tier: Tier) -> None:
        waiting = part.waiting(tier)
        if (not waiting and part.block.tier != tier) or self.give(part, waiting):
            return
        for index in waiting:
            # A rule or a pin stands alone, so a long one must not push out the rest. A procedure with a gap misleads.
            if not self.give(part, [index]) and tier not in (Tier.RULES, Tier.PINNED):
                break

    def fill_handoff(self, shown: Iterable[Shown], enough: float) -> None:
        parts = [part for part in shown if part.block.tier == Tier.HANDOFF]
        for part in parts:
            if not part.block.items:
                self.open(part)
        used = sum(part.cost.bytes for part in parts)
        waiting = [(part, index) for part in parts for index in part.waiting(Tier.HANDOFF)]
        for part, index in sorted(waiting, key=lambda pair: pair[0].block.items[pair[1]].rank):
            if used >= enough:
                return
            before = self.free.bytes
            self.give(part, [index])
            used += before - self.free.bytes

    def share(self, shown: Iterable[Shown], tier: Tier) -> None:
        """Each block in turn; whichever has had least of the scarcer resource, for its weight, gets its next item."""
        queues = {part: deque(waiting) for part in shown if part.is_open and (waiting := part.waiting(tier))}
        lines, total_bytes = max(self.free.lines, 1), max(self.free.bytes, 1)
        while queues:
            part = min(
                queues, key=lambda part: max(part.cost.lines / lines, part.cost.bytes / total_bytes) / part.block.weight
            )
            queue = queues[part]
            if self.give(part, [queue[0]]):
                queue.popleft()
            else:
                self.give(part, queue)  # all the rest may be shorter than the line that counts it
                queue.clear()
            if not queue:
                del queues[part]


def _overflows(shown: Iterable[Shown]) -> bool:
    core = (Tier.RULES, Tier.IDENTITY, Tier.PROCEDURE)
    return any((part.block.tier in core and not part.is_open) or any(map(part.waiting, core)) for part in shown)


def _notice(hidden: Sequence[Block], command: Command, room: float) -> str:
    """Counts the blocks that were left out whole, and names them as far as `room` bytes allow."""
    names = ", ".join(f"{block.title} ({'unknown' if block.failure else block.total})" for block in hidden)
    length = int(min(room - 2, 1000))
    while length > 10 and size(clip(names, length)) > room - 2:
        length -= 10
    listed = f": {clip(names, length)}" if length > 10 else ""
    items = sum(block.total for block in hidden)
    waiting = sum(block.waiting or 0 for block in hidden)
    amount = f"{items} more in {count(len(hidden), 'section')} left out{_open(waiting)}"
    way = command("wake", "--full")
    return f"({amount}{listed}{way and f'; `{way}`'})\n"


def _open(waiting: int) -> str:
    return f", {waiting} of them open" if waiting else ""
