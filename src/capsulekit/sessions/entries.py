"""A digest as the lines of a handoff, each with the rank by which it gets space."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from capsulekit.sessions import requests
from capsulekit.sessions.conclusions import best_of
from capsulekit.sessions.digest import Digest, Said
from capsulekit.sessions.documents import request_in_short
from capsulekit.sessions.excerpts import abridged, agents_words
from capsulekit.sessions.summary import Entry, Group, Summary
from capsulekit.sessions.work_entries import FIRST, LATER, SOON, action_entries, file_entries, state_entries
from capsulekit.text.lines import count

_MOST_CONCLUSIONS = 8
_MOST_INSTRUCTIONS = 8  # besides the rules


def summary_of(digest: Digest, transcript: str, *, in_full: bool = False) -> Summary:
    request = list(_request(digest, 1800))
    told = [
        *_goal(digest),
        *request,
        *_last_said(digest),
        *state_entries(digest.work, is_under_way=not digest.is_answered),
    ]
    cited = {entry.refs[0] for entry in told if entry.group in (Group.GOAL, Group.REQUEST)}
    instructions = list(_instructions(digest, cited))
    optional = [*instructions, *action_entries(digest.work)]
    told += [entry for entry in optional if in_full or entry.rank < LATER]
    told += [*file_entries(digest.work), *_conclusions(digest, told, in_full), *_summarised(digest)]
    unlisted = Counter(digest.dropped) + Counter(entry.group for entry in optional if entry not in told)
    told.sort(key=lambda entry: list(Group).index(entry.group))
    in_short = [*_request(digest, 600, in_short=True), *_rules_told_as_the_goal(digest, told)]
    return Summary(transcript, told, dict(unlisted), digest.topic, in_short)


def _goal(digest: Digest) -> Iterator[Entry]:
    goal, plan, turn = digest.goal, digest.plan, digest.turn
    is_the_plan = bool(goal and plan and goal.ref == plan.ref)
    if goal and goal != turn.request and not is_the_plan:
        later = f" ({count(turn.number - 1, 'request')} followed)" if turn.number > 2 else ""
        yield Entry(Group.GOAL, f'First request: "{digest.goal_in_short}"{later}', (goal.ref,), FIRST - 1)
    told_elsewhere = {each.ref for each in (goal, *turn.unanswered) if each}
    if errands := {each.ref: f'"{each.text}"' for each in digest.errands if each.ref not in told_elsewhere}:
        text = f"Later requests, already dealt with: {'; '.join(errands.values())}"
        yield Entry(Group.GOAL, text, tuple(errands), SOON + 1)
    if plan and not digest.turns_since_plan:
        yield Entry(Group.GOAL, f"The plan {plan.text}", (plan.ref,), FIRST - 1)
    elif plan and (digest.turns_since_plan < 5 or is_the_plan):
        yield Entry(Group.GOAL, f"Worked on earlier, the plan {digest.plan_in_short}", (plan.ref,), FIRST - 1)


def _request(digest: Digest, room: int, *, in_short: bool = False) -> Iterator[Entry]:
    turn = digest.turn
    if not turn.request:
        return
    for earlier in turn.unanswered[-1 if in_short else 0 :]:
        if earlier == digest.goal and earlier.text == digest.goal_in_short and not in_short:
            continue  # it stands whole under Goal
        yield Entry(Group.REQUEST, f"Just before it: {_quoted(earlier, room // 3)}", (earlier.ref,), FIRST)
    status = _status(digest, turn.request)
    yield Entry(Group.REQUEST, f"{_quoted(turn.request, room)} ({status})", (turn.request.ref,), FIRST - 2)
    if turn.offer and (meant := requests.option_meant(turn.request.text, turn.offer.text, 400)):
        yield Entry(Group.REQUEST, f"That meant: {meant}", (turn.offer.ref,), FIRST)
    elif turn.offer and (requests.agrees if in_short else _leans_on_the_offer)(turn.request.text):
        proposal = requests.proposal_in(turn.offer.text, room // 2)
        yield Entry(Group.REQUEST, f"In answer to: {proposal}", (turn.offer.ref,), FIRST)
    for later in filter(None, (turn.go_on, digest.compact)):
        yield Entry(Group.REQUEST, f"Then: {_quoted(later, 400)}", (later.ref,), FIRST - 1)


def _status(digest: Digest, request: Said) -> str:
    if digest.is_answered:
        return "answered"
    if digest.plan and digest.plan.ref != request.ref and digest.plan.calls > request.calls:
        return "answered with a plan, which was approved and is being carried out"
    return "still being worked on" if digest.work.calls > request.calls else "not answered yet"


def _quoted(request: Said, room: int) -> str:
    return f'"{request_in_short(request.text, room)}"'


def _last_said(digest: Digest) -> Iterator[Entry]:
    """What it said before edits that then passed a check is left out, since it told of a state that is gone."""
    turn, work = digest.turn, digest.work
    told = [each for each in turn.asides[:-1] if each.edits == work.edits] + turn.asides[-1:]
    if turn.account and (not told or work.edits_checked <= turn.account.edits):
        told.insert(0, turn.account)
    for said in told:
        text = _closed(abridged(agents_words(said.text), 1400 if said.edits == work.edits else 800))
        since = f" ({count(work.edits - said.edits, 'edit')} followed)" if work.edits > said.edits else ""
        if text:
            yield Entry(Group.SAID, text + since, (said.ref,), FIRST)
    if turn.request and turn.offer and not told and not _leans_on_the_offer(turn.request.text):
        text = _closed(abridged(agents_words(turn.offer.text), 900))
        yield Entry(Group.SAID, f"Before that request: {text}", (turn.offer.ref,), FIRST)


def _closed(message: str) -> str:
    """A colon before a tool call would read as if something were missing."""
    return f"{message[:-1]}." if message.endswith(":") else message


def _leans_on_the_offer(request: str) -> bool:
    return requests.agrees(request) or (
        requests.is_bare(request) and not (requests.asks(request) and request.count(" ") > 3)
    )


def _instructions(digest: Digest, cited: set[str]) -> Iterator[Entry]:
    """Rules get space first, and then the latest."""
    listed = [each for each in digest.instructions if each.ref not in cited]
    others = [each for each in reversed(listed) if not each.is_rule]
    for place, each in enumerate(listed):
        age = 0 if each.is_rule else others.index(each)
        rank = FIRST + 0.9 - place / 1000 if each.is_rule else SOON + age if age < _MOST_INSTRUCTIONS else LATER
        yield Entry(Group.ASKED, each.text, (each.ref,), rank)


def _rules_told_as_the_goal(digest: Digest, told: list[Entry]) -> Iterator[Entry]:
    refs = {entry.refs[0] for entry in told if entry.group is Group.GOAL}
    return (Entry(Group.ASKED, each.text, (each.ref,), FIRST) for each in digest.rules() if each.ref in refs)


def _conclusions(digest: Digest, told: list[Entry], in_full: bool) -> Iterator[Entry]:
    cited = {ref for entry in told for ref in entry.refs}
    holding = [each for each in digest.conclusions_that_hold() if each.ref not in cited]
    best = (
        holding if in_full else islice(best_of(holding, digest.topics, (each.text for each in told)), _MOST_CONCLUSIONS)
    )
    ranks = {id(each): rank for rank, each in enumerate(best)}
    for each in holding:
        if id(each) in ranks:
            since = " (edits followed)" if each.is_open and each.edits < digest.work.edits else ""
            yield Entry(Group.FOUND, each.text + since, (each.ref,), SOON + 0.5 + ranks[id(each)])


def _summarised(digest: Digest) -> Iterator[Entry]:
    if summary := digest.summary:
        upcoming = summary.upcoming if summary.calls == digest.work.calls else []
        for place, text in enumerate((*summary.lasting, *upcoming)):
            yield Entry(Group.SUMMARISED, text, (summary.ref,), SOON + 2 * place)
