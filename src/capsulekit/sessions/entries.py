"""A digest as the lines of a handoff, each with the rank by which it gets space."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from capsulekit.sessions.digest import Digest, Said, is_bare, is_short, topic_of
from capsulekit.sessions.outward_actions import IN_GIT, outward_actions
from capsulekit.sessions.summary import SHAPE, Changes, Entry, Group, Summary
from capsulekit.sessions.work import Run, Work
from capsulekit.store.messages import MessageRow
from capsulekit.text.excerpts import agents_words, users_words
from capsulekit.text.lines import clip, count, flatten, size

FIRST, SOON = 0, 1  # ranks
_ROOM = 5600  # bytes; what the calls leave of it is shared among the quotations
_LEAST_ROOM_FOR_QUOTATIONS, _ROOM_BESIDE_A_SUMMARY, _ROOM_IN_BRIEF = 3000, 900, 680
_A_REPORT = 600  # bytes
_MOST_REQUESTS_IF_WHOLE = 10
_SHORTEST_QUOTATION, _LONGEST_QUOTATION, _LONGEST_OPENING = 200, 2400, 800
_MORE_FOR_THE_USER = 1.6  # times the shortest
_MOST_QUOTATIONS = 40
_FRAME = 25  # bytes around a quotation
_NAMES_IN_A_LINE = 12
_ACTIONS_IN_FULL, _MOST_UNKNOWN = 3, 5
# Claims on the room. That of an earlier message fades with each one that follows it.
_ESSENTIAL, _EARLIER_OF_THE_USER, _OF_THE_AGENT, _FADING = 3.5, 2, 1.5, 0.92
# So many edits outdate what the agent said at the end of a turn in which it changed nothing, or changed files.
_OUTDATE_A_PROPOSAL, _OUTDATE_A_REPORT = 5, 20
_OUTDATE_A_STEP = 2  # what it said in mid-turn
_APPROVED = "The plan that the user approved"
_LABELS = {"user": "User", "agent": "Agent", "plan": "Agent's plan, not approved", "summary": "The client's summary"}


class _Quotation(NamedTuple):
    group: Group
    said: Said
    weight: float
    rank: float
    remark: str = ""
    label: str = ""  # in place of its speaker's
    opening_only: bool = False  # edits have followed, so what it closed by offering or asking is past


def summary_of(digest: Digest, transcript: str, *, in_full: bool = False) -> Summary:
    work, unlisted = digest.work, Counter(digest.dropped)
    if not in_full:
        unknown = sum(each.action.kind == "unknown" for each in work.actions.values())
        unlisted[Group.ACTIONS] += max(unknown - _MOST_UNKNOWN, 0)
    facts = [*_state(digest), *_actions(work, in_full=in_full), *_files(work)]
    room = max(_ROOM - sum(size(each.text) + 10 for each in facts), _LEAST_ROOM_FOR_QUOTATIONS)
    quotations = [*_goal(digest), *_conversation(digest), *_last_words(digest)]
    if not in_full:
        outdated = set(_outdated(digest))
        kept = _first_ranked([each for each in quotations if each.said not in outdated], _MOST_QUOTATIONS)
        unlisted.update(each.group for each in quotations if each not in kept)
        quotations = kept
    quoted = _quoted(quotations, len(quotations) * 2 * _LONGEST_QUOTATION if in_full else room)
    brief = [each for each in quotations if each.said.speaker == "user" or each.group is Group.REQUEST]
    files = list(filter(None, map(work.in_project, work.changed)))
    return Summary(
        transcript=transcript,
        topic=topic_of(digest.goal.text) if digest.goal else "",
        shape=SHAPE,
        lines=[*quoted, *facts],
        unlisted=dict(+unlisted),
        beside_a_summary=_quoted(brief, _ROOM_BESIDE_A_SUMMARY),
        in_brief=[*_in_brief(quotations), *_not_to_repeat(work)],
        changes=Changes(files, work.edited_at, work.commit) if files or work.commit else None,
    )


def _in_brief(quotations: list[_Quotation]) -> list[Entry]:
    """How it began and how it ended, with the agent's latest report if its last words are a mere remark."""
    reports = [each for each in quotations if each.said.speaker == "agent" and size(each.said.text) >= _A_REPORT]
    requests = [each for each in quotations if each.said.speaker == "user" and not is_bare(each.said.text)]
    gone_on_from = [each for each in quotations if each.said.speaker == "agent" and each.group is Group.REQUEST]
    chosen = {*quotations[:1], *(reports or gone_on_from)[-1:], *requests[-1:], *quotations[-1:]}
    weighed = [each._replace(weight=1 if each.said.speaker == "user" else 10) for each in quotations if each in chosen]
    return _quoted(weighed, _ROOM_IN_BRIEF, _SHORTEST_QUOTATION // 4)


def _not_to_repeat(work: Work) -> list[Entry]:
    """The latest outward actions of which git has no record."""
    done = [each for each in work.actions.values() if each.action.kind not in (*IN_GIT, "unknown")]
    return [Entry(Group.ACTIONS, clip(str(each.action), 100), (each.ref,), FIRST) for each in done[-_ACTIONS_IN_FULL:]]


def account_of(rows: list[MessageRow], lines: list[int], room: int) -> tuple[list[Entry], int]:
    """What the user said around these lines, those lines, and the closing words. With it, how many turns there are."""
    digest = Digest()
    for row in rows:
        digest.take(row.to_volunteer(), by_helper=False)
    line_of = {row.ref: row.line for row in rows}
    said = [*digest.conversation, *digest.this_turn[-1:], *filter(None, [digest.plan])]
    said.sort(key=lambda each: line_of[each.ref])
    total = len(said)
    if len(digest.requests) > _MOST_REQUESTS_IF_WHOLE or total > 2 * _MOST_REQUESTS_IF_WHOLE + 1:
        starts = [place for place, each in enumerate(said) if each.speaker == "user"]
        matched = (max((each for each in starts if line_of[said[each].ref] <= line), default=0) for line in lines)
        said = [
            said[place] for place in sorted({*(at + step for at in matched for step in range(4))} & {*range(total)})
        ]
    closing = next((each for each in reversed(said) if each.speaker != "user"), None)
    answers = (closing, digest.plan, *(each for each in said if line_of[each.ref] in lines))
    essential = [each for each in said if each.speaker == "user" or each in answers]
    is_roomy = sum(size(each.text) + 2 * _FRAME for each in said) <= room or not digest.requests
    quotations = [
        _Quotation(
            Group.EARLIER, each, 3 if each == closing else 1, -place, label=_APPROVED if each == digest.plan else ""
        )
        for place, each in enumerate(said if is_roomy else essential)
    ]
    return _quoted(quotations, room, _SHORTEST_QUOTATION // 2), total


def _goal(digest: Digest) -> Iterator[_Quotation]:
    if digest.goal and digest.goal not in digest.conversation[_start_of_the_last_request(digest.conversation) :]:
        yield _Quotation(Group.GOAL, digest.goal, _ESSENTIAL, FIRST - 1, label="First request")
    if plan := digest.plan:
        is_under_way = digest.work.edits - plan.edits_before > _OUTDATE_A_PROPOSAL
        yield _Quotation(Group.GOAL, plan, _ESSENTIAL, FIRST + 0.7, _since(plan, digest.work), _APPROVED, is_under_way)


def _conversation(digest: Digest) -> Iterator[_Quotation]:
    """In order. The user's words get space before the agent's, and later words before earlier ones."""
    conversation, start = digest.conversation, _start_of_the_last_request(digest.conversation)
    for place, said in enumerate(conversation):
        group, age = Group.REQUEST if place >= start else Group.EARLIER, len(conversation) - 1 - place
        fading = _FADING ** min(age, 50)
        if said.speaker != "user":
            since = _since(said, digest.work)
            weight, rank = (_ESSENTIAL, FIRST + 0.8) if age == 1 else (_OF_THE_AGENT * fading, SOON + age / 10)
            yield _Quotation(group, said, weight, rank, since, opening_only=bool(since) and place < start)
        elif not age:
            status = "" if digest.is_answered else " (no final answer yet)"
            yield _Quotation(group, said, _ESSENTIAL, FIRST - 2, status)
        elif place == start:
            yield _Quotation(group, said, _ESSENTIAL, FIRST - 1)
        elif said != digest.goal or place > start:
            status = " (answered)" if group is Group.EARLIER and conversation[place + 1].speaker == "agent" else ""
            yield _Quotation(group, said, _EARLIER_OF_THE_USER * fading, FIRST + 0.85 + age / 100, status)
    if digest.compact:
        yield _Quotation(Group.REQUEST, digest.compact, _ESSENTIAL, FIRST - 1)


def _outdated(digest: Digest) -> Iterator[Said]:
    """The agent's earlier messages that tell of files which have changed much since."""
    earlier = digest.conversation[: _start_of_the_last_request(digest.conversation)]
    if earlier and is_short(digest.conversation[-1].text) and len(earlier) == len(digest.conversation) - 1:
        earlier.pop()  # the request may point into it, as "the second one" does
    for (before, said), after in zip(pairwise(earlier), digest.conversation[2:], strict=False):
        most = _OUTDATE_A_REPORT if said.edits_before > before.edits_before else _OUTDATE_A_PROPOSAL
        if said.speaker != "user" and digest.work.edits - said.edits_before > most:
            yield from (said, after) if size(after.text) <= len("yes.") else (said,)  # it means nothing alone


def _start_of_the_last_request(conversation: list[Said]) -> int:
    """A bare request, and one that interrupted another, mean little without what came before them."""
    requests = [place for place, each in enumerate(conversation) if each.speaker == "user"]
    if not requests:
        return len(conversation)
    start = next((place for place in reversed(requests) if not is_bare(conversation[place].text)), requests[0])
    return start - 1 if start - 1 in requests else start


def _last_words(digest: Digest) -> Iterator[_Quotation]:
    """Also what led up to them, if the turn was cut off, or they are a mere remark and no edit lies between."""
    is_remark = any(size(said.text) < _SHORTEST_QUOTATION for said in digest.this_turn[-1:])
    for said in digest.this_turn[:-1]:
        edits = digest.work.edits - said.edits_before
        if (is_remark and not edits) or (not digest.is_answered and edits <= _OUTDATE_A_STEP):
            yield _Quotation(Group.LAST_WORDS, said, _OF_THE_AGENT, FIRST + 0.9, _since(said, digest.work))
    for said in digest.this_turn[-1:]:
        yield _Quotation(Group.LAST_WORDS, said, _ESSENTIAL, FIRST - 0.5, _since(said, digest.work))


def _since(earlier: Said | Run, work: Work) -> str:
    edits = work.edits - earlier.edits_before
    return f" ({count(edits, 'edit')} followed)" if edits else ""


def _first_ranked(quotations: list[_Quotation], most: int) -> list[_Quotation]:
    chosen = set(sorted(quotations, key=lambda each: each.rank)[:most])
    return [each for each in quotations if each in chosen]


def _quoted(quotations: list[_Quotation], room: float, shortest: int = _SHORTEST_QUOTATION) -> list[Entry]:
    """Each has a share of the room by its weight, and what a short one leaves goes to the others."""
    weights, entries = sum(each.weight for each in quotations), {}
    for each in sorted(quotations, key=lambda each: size(each.said.text) / each.weight):
        least = shortest * (_MORE_FOR_THE_USER if each.said.speaker == "user" else 1)
        share = int(min(max(room * each.weight / weights - _FRAME, least), _LONGEST_QUOTATION))
        if words := _words(each, share):
            text = f'{each.label or each.said.name or _LABELS[each.said.speaker]}: "{words}"{each.remark}'
            entries[each] = Entry(each.group, text, (each.said.ref,), each.rank)
        room, weights = room - size(words) - _FRAME, max(weights - each.weight, 1e-9)
    return [entries[each] for each in quotations if each in entries]


def _words(quotation: _Quotation, room: int) -> str:
    said = quotation.said
    if said.speaker == "user":
        return users_words(said.text, room)
    if quotation.opening_only:
        return agents_words(said.text, min(room, _LONGEST_OPENING), 0)
    return agents_words(said.text, room)


def _state(digest: Digest) -> Iterator[Entry]:
    work = digest.work
    stands = work.failed_before and work.failed_before.edits_before == work.edits
    runs = {"Earlier check": work.failed_before if stands else None, "Last check": work.check}
    runs["Last step"] = None if digest.is_answered else work.last_call
    for label, run in runs.items():
        if run:
            ending = f'; its output ended "{run.ending}"' if run.ending and run.edits_before == work.edits else ""
            text = f"{label}: `{run.subject}` {run.outcome}".strip() + ending + _since(run, work)
            yield Entry(Group.STATE, text, (run.ref,), FIRST)
    for number, task in enumerate(work.tasks.values()):
        label = {"in_progress": "In progress", "blocked": "Blocked"}.get(task.status, "To do")
        later = sum(each.calls_before > task.calls_before for each in digest.requests)
        since = f" (not updated in the last {later} requests, so it may be done)" if later > _OUTDATE_A_STEP else ""
        text = f"{label}: {clip(task.text, 300)}{since}"
        yield Entry(Group.STATE, text, (task.ref,), FIRST if number < 8 else SOON + number)
    for age, call in enumerate(reversed(work.pending.values())):
        may_act = any(outward_actions(call.tool, call.kind, call.text, "", succeeded=True))
        if may_act or not (age or digest.is_answered):
            label = "Sent to the background" if call.in_background else "No result on record"
            yield Entry(
                Group.STATE, f"{label}, so check before repeating: {call.subject}", (call.ref,), FIRST + age / 4
            )


def _actions(work: Work, *, in_full: bool) -> Iterator[Entry]:
    """The latest in full. Of the older, commits, pull requests and issues keep their ids, several to a line."""
    known = [each for each in work.actions.values() if each.action.kind != "unknown"]
    unknown = [each for each in work.actions.values() if each.action.kind == "unknown"]
    numbered = [each for each in known[:-_ACTIONS_IN_FULL] if each.action.kind in ("commit", "pull_request", "issue")]
    for start in range(0, len(numbered), _NAMES_IN_A_LINE):
        group = numbered[start : start + _NAMES_IN_A_LINE]
        names = ", ".join(each.action.name for each in group)
        refs = tuple(dict.fromkeys((group[0].ref, group[-1].ref)))
        yield Entry(Group.ACTIONS, names, refs, FIRST + 0.5 - start / 1000)
    others = [each for each in known if each not in numbered]
    for listed, rank in ((others, FIRST), (unknown if in_full else unknown[-_MOST_UNKNOWN:], SOON)):
        for place, (ref, action, times) in enumerate(listed):
            text = f"{action} ({times} times)" if times > 1 else str(action)
            yield Entry(Group.ACTIONS, text, (ref,), rank + (len(listed) - place) / 8)


def _files(work: Work) -> Iterator[Entry]:
    """A line for each folder, the latest first."""
    folders: dict[str, list[tuple[str, str]]] = {}
    for path, ref in reversed(work.changed.items()):
        folder, _, name = flatten(work.in_project(path) or path).rpartition("/")
        folders.setdefault(folder, []).append((f"{name} (since moved or removed)" if path in work.gone else name, ref))
    lines = [
        (folder, files[start : start + _NAMES_IN_A_LINE])
        for folder, files in folders.items()
        for start in range(0, len(files), _NAMES_IN_A_LINE)
    ]
    for place, (folder, files) in enumerate(lines):
        shown = folder if folder.count("/") < 3 else "…/" + "/".join(folder.split("/")[-2:])
        text = (f"{shown}/: " if folder else "") + ", ".join(name for name, _ in files)
        yield Entry(Group.CHANGED, text, (files[0][1],), FIRST + 0.6 if place < 15 else SOON + place)
