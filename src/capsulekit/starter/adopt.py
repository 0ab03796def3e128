"""Picks from a hand-kept state file the little that a new instance needs, and lists the rest."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from capsulekit.errors import BadInput, BrokenRecord
from capsulekit.system.dates import DATE, Dates
from capsulekit.system.files import read_handwritten
from capsulekit.text.lines import one_line, size
from capsulekit.text.markdown import blocks
from capsulekit.text.redact import redact
from capsulekit.wake.cold_boot import MOST_PEOPLE, MOST_RULES
from capsulekit.wake.sections.hand_written import split_items

_LINES, _BYTES = 64, 4500
_SECTION_LINES, _ASSURED_LINES = 10, 4
_MOST_OF_A_ROLE = {"rules": MOST_RULES, "people": MOST_PEOPLE}
_UNKNOWN = 100  # the need for a stretch whose heading says nothing
# What a heading announces: (role, words), most needed first.
_KINDS = (
    ("rules", r"rules?|constraints?|never|always|must|do not|don't|guardrails?|polic(?:y|ies)|critical"),
    ("identity", r"identity|who (?:you|i|am)|about|mission|purpose|overview|role|persona"),
    ("procedure", r"procedure|workflow|routine|how (?:to|you|i)|first (?:tasks|steps)|(?:each|every) loop|start-?up"),
    ("people", r"people|contacts?|team|stakeholders?|humans?|customers|relationships"),
    ("state", r"current|priorit(?:y|ies)|status|now|in progress|block(?:ed|ers?)"),
    ("state", r"decisions?"),
    ("state", r"next|to-?dos?|pending|open|tasks?|waiting|unanswered|outstanding|backlog|follow-?ups?|active|work"),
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
_BANNER = (
    r"(?i)\b(?:auto-?\s?generated|generated (?:by|at|on|from|file))|^\W*generated\b"
    r"|\bdo(?: not|n't) (?:edit|modify)(?: this| by| manu|\W*$)"
)
_OF_THE_MOMENT = (
    r"(?i)^[\W_]{0,9}(?:last )?(?:heartbeat|uptime|pid|updated|loop(?: count)?|(?:current )?time|load|ram|cpu)"
    r"[*_ ]{0,9}[:=|#][*_ ]{0,9}[~#]?\d"
    r"|^.{0,50}\b\d{1,9} ?(?:[smh]|secs?|seconds?|mins?|minutes?|hours?) ago\b.{0,30}$"
)
_NUMBERED = r"(?i)\b(?:loop|session|day|entry|cycle|run|iteration|handoff|update) #?(\d{1,9})\b(?![-/.]\d)"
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
    latest = {_series(each): each for each in sorted(stretches, key=lambda each: _recency(" ".join(each.headings)))}
    left_out, wanted = [], []
    for each in stretches:
        is_outdated = _recency(" ".join(each.headings)) < _recency(" ".join(latest[_series(each)].headings))
        if _is_history(each) or is_outdated:
            left_out.append(LeftOut(_history_title(each) or _title(each), each.first_line, each.last_line, "history"))
            continue
        lasting = [item for item in each.items if not re.search(_OF_THE_MOMENT, item)]
        if len(lasting) < len(each.items):
            reason = "lines that were true for a moment; a source can keep such facts current"
            left_out.append(LeftOut(_title(each), each.first_line, each.last_line, reason))
        wanted.append(each._replace(items=_latest_first(lasting)))
    taken = []
    for stretch, kept in zip(wanted, _shares(wanted), strict=True):
        if rest := len(stretch.items) - len(kept):
            reason = f"no room for the last {rest} of {len(stretch.items)} items" if kept else "no room"
            left_out.append(LeftOut(_title(stretch), stretch.first_line, stretch.last_line, reason))
        if kept:
            more = f"\n({rest} more: {pointer}, from line {stretch.first_line})" if rest else ""
            taken.append(Adopted(_full_title(stretch, _title(stretch)), _kind(stretch)[1], "\n".join(kept) + more))
    return Adoption(pointer, taken, _merged(left_out))


def _shares(stretches: list[Stretch]) -> list[list[str]]:
    """The items that each gets. Every kind has a few before any kind has many."""
    kept: list[list[str]] = [[] for _ in stretches]
    by_need = sorted(range(len(stretches)), key=lambda n: _kind(stretches[n])[0])
    firsts = {_kind(stretches[n]): n for n in reversed(by_need) if _kind(stretches[n])[0] < _UNKNOWN}
    for most, turn in ((_ASSURED_LINES, sorted(firsts.values(), key=by_need.index)), (_SECTION_LINES, by_need)):
        for n in turn:
            others, role = [m for m in by_need if m != n and kept[m]], _kind(stretches[n])[1]
            lines = _LINES - 2 - sum("\n".join(kept[m]).count("\n") + 3 for m in others)
            room = _BYTES - 150 - sum(size(_title(stretches[m]) + "\n".join(kept[m])) + 40 for m in others)
            allowed = _MOST_OF_A_ROLE.get(role, _LINES) - sum(
                len(kept[m]) + 1 for m in others if _kind(stretches[m])[1] == role
            )
            items = stretches[n].items
            kept[n] = (
                _first_items(items if len(items) <= allowed else items[: max(allowed - 1, 0)], min(most, lines), room)
                or kept[n]
            )
    return kept


def _title(stretch: Stretch) -> str:
    return stretch.headings[-1] if stretch.headings else "Summary"


def _series(stretch: Stretch) -> str:
    """What entries such as "Session 11" and "Session 12" have in common."""
    return re.sub(r"[\W\d]+", " ", re.sub(f"(?i){DATE}|(?<=\\d)[:—–-] .*", "", " ".join(stretch.headings))).lower()


def _recency(text: str) -> tuple[float, int]:
    """Its date and its number, each zero if it has none."""
    date, number = re.search(f"(?i){DATE}", text[:200]), re.search(_NUMBERED, text[:200])
    try:
        at = Dates().parse(date[0]) if date else 0
    except (BadInput, BrokenRecord):  # it can be read two ways, or is no date
        at = 0
    return at, int(number[1]) if number else 0


def _latest_first(items: list[str]) -> list[str]:
    """Of a list whose items each start with their time or number."""
    recency = {item: _recency(item[:32]) for item in items}
    return sorted(items, key=recency.__getitem__, reverse=True) if all(map(any, recency.values())) else items


def _stretches(text: str) -> Iterator[Stretch]:
    lines = ["" if n < 15 and re.search(_BANNER, line[:300]) else line for n, line in enumerate(text.split("\n"))]
    found = (block for block in blocks("\n".join(lines)) if block.shape == "heading")
    headings = [(each.level, one_line(each.text, 70) or "Untitled", each.start, each.end) for each in found]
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
    return _UNKNOWN, "state"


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
