"""A message as a quotation on one line: whole if there is room, and else its opening and its ending."""

import re
from collections.abc import Iterable

from capsulekit.text.lines import clip, flatten, size
from capsulekit.text.prose import sentences
from capsulekit.text.quotes import marked, parts
from capsulekit.text.remember_line import is_remember_line

GAP = "[…]"
_LEAST_OF_A_PART = 80
_LONGEST_CODE = 120
_CODE = r"```[^\n`]*+\n(?:[^`]|`(?!``))*+```"
_BOLD = r"(?<![/*])\*\*(?![\s/])([^*\n]{1,300}+)(?<![\s/])\*\*"
_DECORATION = r"(?m)^[ \t]*+(?:#{1,6} |```\w*+$|[-|:─ ]{3,}+$|`[^`─\n]{0,30}+─{4,}+`$)|─{4,}"


def users_words(text: str, room: int) -> str:
    """What they typed gets the room first. What they pasted gets the rest, within marks that no cut removes."""
    found = parts(text, by_user=True)
    typed = sum(size(part) for part, is_quoted in found if not is_quoted)
    pasted = size(text) - typed
    for_pasted = min(pasted, max(room - typed, room // 3))
    told = []
    for part, is_quoted in found:
        share = size(part) * for_pasted // pasted if is_quoted else size(part) * (room - for_pasted) // typed
        words = excerpt(part, max(share, _LEAST_OF_A_PART), ending_share=0.25)
        told.append(marked(words) if is_quoted else words)
    return clip(" ".join(told), 2 * room)


def agents_words(text: str, room: int, ending_share: float = 0.35) -> str:
    """Without its `Remember` lines, which reach a session as memories or not at all."""
    if "remember" in text.lower():
        text = "\n".join(line for line in text.split("\n") if not is_remember_line(line))
    quoted = (marked(clip(part, 200)) if is_quoted else part for part, is_quoted in parts(text, by_user=False))
    return excerpt("\n".join(quoted), room, ending_share=ending_share)


def excerpt(text: str, room: int, *, ending_share: float) -> str:
    """About `room` bytes. It is cut between sentences or lines, unless a single one is too long."""
    if size(text) > room:
        text = re.sub(_CODE, lambda code: "[code]" if len(code[0]) > _LONGEST_CODE else code[0], text)
    lines = filter(None, map(flatten, re.sub(_DECORATION, "", re.sub(_BOLD, r"\1", text)).splitlines()))
    units = [unit for line in lines for unit in _units(line)]
    if size(whole := _joined(units)) <= room:
        return whole
    ending = _that_fit(reversed(units), room * ending_share)[::-1]
    rest = units[: len(units) - len(ending)]
    left = room - size(" ".join(ending))
    opening = _that_fit(rest, left)
    while opening and opening[-1].endswith(":\n"):  # it leads in to what is cut
        opening.pop()
    if len(opening) < len(rest) and size(" ".join(opening)) < left / 3:
        text = _joined(rest)
        return f"{clip(text, left * len(text) // size(text)).removesuffix('…')} {GAP} {_joined(ending)}".strip()
    return f"{_joined(opening)} {GAP} {_joined(ending)}".strip()


def _units(line: str) -> list[str]:
    """The last keeps the line's end. A quotation is not parted from its marks, nor an item from its number."""
    units = [line] if line.startswith("«") else sentences(line)
    if units[0][:-1].isdecimal():
        units[:2] = [" ".join(units[:2])]
    return [*units[:-1], f"{units[-1]}\n"]


def _joined(units: list[str]) -> str:
    """A slash stands for the end of a line, where no punctuation shows it."""
    return flatten(re.sub(r"(?<![.:;,!?|»。！？])\n(?= (?!- ))", " /", " ".join(units)))


def _that_fit(units: Iterable[str], room: float) -> list[str]:
    taken = []
    for unit in units:
        if (room := room - size(unit) - 1) < 0:
            break
        taken.append(unit)
    return taken
