"""Whose words stand behind a line that the agent wrote: the user's, or those of a page, a mail or another agent.

It only measures shared words. Whether a rule says what the user meant is for its reader to judge.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, takewhile
from typing import NamedTuple

from capsulekit.readers import brings_outside_text
from capsulekit.readers.reader import known_tools
from capsulekit.store.messages import MessageRow
from capsulekit.text.likeness import ALIKE, is_same, likeness
from capsulekit.text.lines import clip, flatten
from capsulekit.text.markers import CUT
from capsulekit.text.prose import sentences
from capsulekit.text.quotes import parts

_COMPARED, _QUOTED = 120, 90  # characters of the user's message
_READ = 20_000  # characters of any message
_RELATED, _REPEATED = 0.3, 0.7  # shares of the words of a line
_SPEAKS = ("user", "log", "event")


class Grounds(NamedTuple):
    users_words: str | None
    source: str | None
    is_from_this_turn: bool = False  # the user has just said something like it


class _Said(NamedTuple):
    text: str
    source: str | None  # None for the user
    is_in_this_turn: bool
    is_local: bool = False  # the output of the shell or a file, where lessons are learnt
    tool: str = ""
    is_cut: bool = False  # so nobody knows what the rest said


def grounds_of(line: str, latest_first: Sequence[MessageRow], *, needs_the_user: bool) -> Grounds:
    """A rule needs the user: if they typed little like it, it is put down to any outside text of its turn."""
    said = [each for each in _all_said(latest_first) if not each.is_local or (needs_the_user and each.is_in_this_turn)]
    likely = (each for each in said if (each.is_in_this_turn and not each.source) or likeness(line, each.text) >= ALIKE)
    scored = [(likeness(line, run), each._replace(text=run)) for each in likely for run in _stretches(each.text, line)]
    typed = [(score, each) for score, each in scored if not each.source and (each.is_in_this_turn or score >= ALIKE)]
    by_user, words = max(typed, key=lambda pair: pair[0], default=(0, None))
    by_other, other = max((pair for pair in scored if pair[1].source), key=lambda pair: pair[0], default=(0, None))
    quoted = words and (words.text if by_user >= _RELATED else _nearest_earlier(line, said) or words.text)
    is_a_repeat = by_other >= (ALIKE if needs_the_user else _REPEATED) and by_other > by_user
    source = other.source if other and is_a_repeat else None
    if needs_the_user and by_user < ALIKE and not source:
        outside = (each for each in said if each.source and each.is_in_this_turn and not each.is_local)
        suspects = (each for each in outside if (by_user < _RELATED or each.is_cut) and not _is_routine(each.tool))
        source = next((each.source for each in suspects), None)
    if not (words and quoted and (needs_the_user or by_user >= _RELATED)):
        return Grounds(None, source)
    is_own = is_same(quoted.strip(" …"), line)
    return Grounds(line if is_own else _narrowed(quoted, line), source, words.is_in_this_turn and by_user >= _RELATED)


def _is_routine(tool: str) -> bool:
    """What a client's own tool says, as for a sub-agent, a skill or a command, counts only if it is repeated."""
    return tool in known_tools() and "web" not in tool.lower()


def _narrowed(quoted: str, line: str) -> str:
    """Every wake pays for it. A long sentence loses its middle, since a "not" tends to come first or last."""
    if len(quoted) <= _QUOTED:
        return quoted
    best = max(sentences(quoted.strip(" …") or quoted), key=lambda each: (likeness(line, each), len(each)))
    before, _, after = quoted.partition(best)
    if len(best) > _QUOTED:
        ending = best[-_QUOTED // 3 :].split(" ", 1)[-1]
        best = f"{clip(best, _QUOTED * 3 // 5).removesuffix('…')} … {ending}"
    return f"{'… ' * bool(before)}{best}{' …' * bool(after)}"


def _nearest_earlier(line: str, said: Sequence[_Said]) -> str | None:
    """The turn may have begun with no more than "go on"."""
    earlier = (each.text for each in said if not each.source and likeness(line, each.text) >= _RELATED)
    return max((run for text in earlier for run in _stretches(text, line)), key=partial(likeness, line), default=None)


def _all_said(latest_first: Sequence[MessageRow]) -> Iterator[_Said]:
    calls = {row.call_id: row for row in latest_first if row.role == "call"}
    turn = len(list(takewhile(lambda row: row.role not in _SPEAKS, latest_first)))
    for place, row in enumerate(latest_first):
        text, is_in_this_turn = row.text[:_READ], place <= turn
        if row.role == "user":
            split = parts(text, by_user=True)
            yield _Said("\n".join(part for part, is_quoted in split if not is_quoted), None, is_in_this_turn)
            yield from (_Said(part, "pasted text", is_in_this_turn) for part, is_quoted in split if is_quoted)
        elif row.role in _SPEAKS:
            yield _Said(text, f"a message from {row.speaker or 'someone else'}", is_in_this_turn)
        elif row.role == "result" and (call := calls.get(row.call_id)):
            is_local = not brings_outside_text(call.kind, call.text) or row.kind != "ok"
            tool = call.speaker or ""
            yield _Said(text, f"the result of {tool}", is_in_this_turn, is_local, tool, CUT in text)


def _stretches(text: str, line: str) -> Iterator[str]:
    """Runs of sentences from each one on, the shorter first. A long text holds the words of any line somewhere."""
    longest = max(_COMPARED, len(line) * 3 // 2)
    if len(text) <= longest:
        yield from filter(None, [flatten(text)])
        return
    said = [sentence for part in text.splitlines() for sentence in sentences(flatten(part))]
    for start, sentence in enumerate(said):
        for run in accumulate(said[start:], "{} {}".format):
            if run != sentence and len(run) > longest:
                break
            yield f"{'… ' * bool(start)}{clip(run, 2 * longest)}{' …' * (not run.endswith(said[-1]))}"
