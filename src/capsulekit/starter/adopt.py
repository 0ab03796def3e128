"""Picks from a hand-kept state file the little that a new instance needs, and lists the rest."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

from capsulekit.errors import BadInput
from capsulekit.system.files import read_handwritten
from capsulekit.text.lines import one_line, size
from capsulekit.text.redact import redact
from capsulekit.wake.sections.hand_written import split_items

_LINES, _BYTES = 64, 4500
_SECTION_LINES = 10
# What a heading announces: (role, words), most needed first.
_KINDS = (
    ("rules", r"rules?|constraints?|never|always|must|do not|don't|guardrails?|polic(?:y|ies)|critical"),
    ("identity", r"identity|who (?:you|i|am)|about|mission|purpose|overview|role|persona"),
    ("procedure", r"procedure|workflow|routine|how (?:to|you|i)|first (?:tasks|steps)|(?:each|every) loop|start-?up"),
    ("people", r"people|contacts?|team|stakeholders?"),
    ("state", r"current|priorit(?:y|ies)|status|now|in progress|block(?:ed|ers?)"),
    ("state", r"decisions?"),
    ("state", r"next|to-?dos?|pending|open|tasks?"),
    ("state", r"risks?|issues?|warnings?"),
)
_HISTORY = (
    r"(?i)\b(?:completed?|done|history|archive|changelog|(?:recent|past|previous) sessions?|session log"
    r"|files (?:changed|created|modified))\b"
)
_DATED = (
    r"(?i)\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|\b(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[.,]?[ -]\d"
)
_NOISE = r"[-*_=|: ]+|[-*+] \[[xX]\](?s:.*)"  # rules, table dividers, ticked boxes


class Stretch(NamedTuple):
    headings: tuple[str, ...]  # its own last, with those above it
    first_line: int
    last_line: int
    items: list[str]


class Adopted(NamedTuple):
    title: str
    role: str
    text: str


@dataclass(frozen=True)
class LeftOut:
    title: str
    first_line: int
    last_line: int
    reason: str


class Adoption(NamedTuple):
    pointer: str
    sections: list[Adopted]
    left_out: list[LeftOut]


def adopt(state_file: Path, home: Path) -> Adoption:
    stretches = [stretch for stretch in _stretches(read_handwritten(state_file)) if stretch.items]
    if not stretches:
        raise BadInput(f"{state_file} has no text to start from. Run `capsule init` without --from.")
    pointer = os.path.relpath(state_file.resolve(), home.resolve())
    taken: dict[int, Adopted] = {}
    left_out = []
    lines_left, bytes_left = _LINES, _BYTES
    for stretch in sorted(stretches, key=lambda stretch: _kind(stretch)[0]):
        title = stretch.headings[-1] if stretch.headings else "Summary"
        if _is_history(stretch):
            left_out.append(LeftOut(_history_title(stretch), stretch.first_line, stretch.last_line, "history"))
            continue
        kept = _first_items(stretch.items, min(_SECTION_LINES, lines_left - 2), bytes_left - 150)
        if rest := len(stretch.items) - len(kept):
            reason = f"no room for the last {rest} of {len(stretch.items)} items" if kept else "no room"
            left_out.append(LeftOut(title, stretch.first_line, stretch.last_line, reason))
        if kept:
            text = "\n".join(kept) + (f"\n({rest} more: {pointer}, from line {stretch.first_line})" if rest else "")
            taken[stretch.first_line] = Adopted(_full_title(stretch, title), _kind(stretch)[1], text)
            lines_left -= text.count("\n") + 2
            bytes_left -= size(title + text)
    return Adoption(pointer, [taken[line] for line in sorted(taken)], _merged(left_out))


def _stretches(text: str) -> Iterator[Stretch]:
    lines, tokens = text.split("\n"), MarkdownIt().parse(text)
    headings = [
        (int(token.tag[1]), one_line(tokens[index + 1].content, 70) or "Untitled", token.map[0], token.map[1])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
    ]
    # A lone top heading names the file and says nothing about the stretches under it.
    has_title = bool(headings) and all(level > headings[0][0] for level, *_ in headings[1:])
    trail: dict[int, str] = {}
    ends = [start for _, _, start, _ in headings] + [len(lines) - (not lines[-1])]
    for (level, title, start, body), end in zip([(0, "", 0, 0), *headings], ends, strict=True):
        trail = {above: name for above, name in trail.items() if above < level}
        if level and not (has_title and level == headings[0][0] and len(headings) > 1):
            trail[level] = title
        items = [item for item in split_items(redact("\n".join(lines[body:end]))) if not re.fullmatch(_NOISE, item)]
        yield Stretch(tuple(trail.values()), start + 1, end, items)


def _kind(stretch: Stretch) -> tuple[int, str]:
    """How much the stretch is needed (lowest first) and its role: by its own heading, else by the one above."""
    if not stretch.headings:
        return 2 * 4, "state"
    for distance, heading in enumerate(reversed(stretch.headings)):
        for need, (role, words) in enumerate(_KINDS):
            if re.search(rf"(?i)\b(?:{words})\b", heading):
                return 2 * need + (5 if distance and role == "state" else bool(distance)), role
    return 100, "state"


def _is_history(stretch: Stretch) -> bool:
    return _history_title(stretch) != ""


def _history_title(stretch: Stretch) -> str:
    still_holds = rf"(?i)\b(?:current|next|{_KINDS[0][1]}|{_KINDS[2][1]})\b"
    for heading in stretch.headings:
        is_past = re.search(_HISTORY, heading) or re.search(_DATED, heading)
        if is_past and not re.search(still_holds, heading):
            return heading
    return ""


def _full_title(stretch: Stretch, title: str) -> str:
    """A heading of a word or two, such as "Objective", needs the one above it."""
    return f"{stretch.headings[-2]}: {title}" if len(stretch.headings) > 1 and len(title.split()) < 3 else title


def _first_items(items: list[str], lines: int, room: int) -> list[str]:
    kept = []
    for item in items:
        lines, room = lines - item.count("\n") - 1, room - size(item) - 1
        if lines < 0 or room < 0:
            break
        kept.append(item)
    return kept if len(kept) > 1 or len(items) == 1 or not "".join(kept).endswith((":", "|")) else []


def _merged(left_out: list[LeftOut]) -> list[LeftOut]:
    merged: list[LeftOut] = []
    for entry in sorted(left_out, key=lambda entry: entry.first_line):
        if (
            merged
            and (merged[-1].title, merged[-1].reason) == (entry.title, entry.reason)
            and entry.reason == "history"
        ):
            merged[-1] = LeftOut(entry.title, merged[-1].first_line, entry.last_line, entry.reason)
        else:
            merged.append(entry)
    return merged
