"""A question that is only about a time, a branch or a file is answered with the requests of then and their outcomes."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from capsulekit.config.context import Context
from capsulekit.recall.hits import Hit
from capsulekit.recall.question import Question
from capsulekit.sessions.show import Line
from capsulekit.store import sessions
from capsulekit.store.passages import Filter
from capsulekit.system.clock import iso
from capsulekit.text.lines import clip
from capsulekit.text.terms import terms_in

_ASKS_WHAT_WENT_ON = frozenset(
    terms_in("work happen change touch edit discuss talk finish session branch file recap summarise summary list show")
)


def overview(context: Context, question: Question, only: Filter, limit: int) -> list[Hit]:
    """Empty for any other question."""
    period, text = question.period, question.text
    if only.tag or only.trajectory or only.speaker or only.author:
        return []
    if period:
        text = re.sub(re.escape(period.words), " ", text, flags=re.IGNORECASE)
    names = [word.strip(".,?!\"'`") for word in text.split() if not _ASKS_WHAT_WENT_ON.issuperset(terms_in(word))]
    is_a_search = len(names) == len(text.split()) and not period  # such as a file's name alone
    since, until = (period.start, period.end - 1) if period else (only.since, only.until)
    if len(names) > 1 or is_a_search or not (names or since or until) or not re.search(r"\w", question.text):
        return []
    if names and not re.search(r"(?i)\b(?:did|done|do|happened|changed|worked|work|touched)\b", text):
        return []
    branch = next((name for name in names if sessions.has_branch(context.db, context.agent, name)), None)
    file = next((name for name in names if not branch and re.search(r"\w[./]\w", name)), None)
    if names and not (branch or file):
        return []
    # Imported this late because few questions get here, and these two are slow to load.
    from capsulekit.sessions.session_list import lines_of_session, list_sessions

    found = list_sessions(context, branch, file, since, until, limit).sessions
    each = math.ceil(limit / max(len(found), 1))
    turns = (list(_turns(lines_of_session(context, context.agent, one.session), since, until)) for one in found)
    return list(islice((hit for of_one in turns for hit in _with_the_rest_counted(of_one, each)), limit))


def _turns(lines: Iterable[Line], since: float | None, until: float | None) -> Iterator[Hit]:
    turns: list[list[Line]] = []
    for line in lines:
        if line.role == "user":
            turns.append([line])
        elif turns:
            turns[-1].append(line)
    for request, *after in turns:
        if not request.time or iso(since or 0) <= request.time <= (iso(until) if until else "9"):
            outcomes = [line.text for line in reversed(after)][:3]
            text = " → ".join([clip(request.text, 140) if outcomes else request.text, *outcomes])
            yield Hit(text, request.transcript_ref, request.time, 0, None, request.speaker, [], False, None)


def _with_the_rest_counted(turns: list[Hit], most: int) -> list[Hit]:
    """A session's first request says what it was about, and its last ones how it ended."""
    if len(turns) <= most:
        return turns
    session = (turns[0].transcript_ref or "").rpartition("#")[0]
    rest = f"{turns[0].speaker}, with {len(turns) - most} more requests in `capsule show {session}`"
    return [replace(turns[0], speaker=rest), *turns[len(turns) - most + 1 :]]
