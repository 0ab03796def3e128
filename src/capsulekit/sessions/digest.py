"""A thread folded into a state of bounded size, so that one more turn costs the same however long it has run."""

import re
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct, field, structs

from capsulekit.readers import keep_latest
from capsulekit.sessions import requests
from capsulekit.sessions.conclusions import (
    Conclusion,
    best_of,
    conclusions_in,
    is_said_again,
    outlasts_the_moment,
    still_holds,
    terms_of,
    undone_in,
)
from capsulekit.sessions.documents import is_plan, plan_gist, request_in_short, summary_gist, topic_of
from capsulekit.sessions.instructions import Instruction, Outcome, errand_in, instruction_in, without_overruled
from capsulekit.sessions.summary import Group
from capsulekit.sessions.tool_activity import Work
from capsulekit.store.messages import MessageRow
from capsulekit.text.prose import content_words, is_narration, sentences
from capsulekit.text.redact import redact

SHAPE = 4  # a stored digest of another shape is made again from the messages
COMPACT = "/compact"
_MOST_CONCLUSIONS = 40
_MOST_INSTRUCTIONS = 60
_MOST_ERRANDS = 7
_MOST_TERMS = 500
_EDITS_THAT_MEND_ANYTHING = 3  # more than these, with a passing check after them
_LONGEST_GREETING = 15
_MOST_FILES_AND_ACTIONS = 400
_LONGEST_KEPT = 12_000  # characters of one message
_WORDS_OF_SUBSTANCE = 8


class Said(NamedTuple):
    ref: str
    text: str
    edits: int = 0  # this and the next: how many the thread had made by then
    calls: int = 0


class ClientSummary(NamedTuple):
    ref: str
    lasting: list[str]
    upcoming: list[str]
    calls: int


class Turn(Struct):
    """A request, and what the agent has made of it."""

    number: int = 0
    request: Said | None = None
    offer: Said | None = None  # the agent's message that it answers
    unanswered: list[Said] = []  # earlier requests that it interrupted
    go_on: Said | None = None  # the latest "continue"
    account: Said | None = None  # the agent's last message of substance
    asides: list[Said] = []  # its short ones since
    terms: dict[str, None] = {}

    @property
    def last_message(self) -> Said | None:
        return self.asides[-1] if self.asides else self.account


class Digest(Struct):
    shape: int = 0
    read_to: dict[str, tuple[int, int]] = {}  # for each transcript, the last line and message id
    goal: Said | None = None
    goal_in_short: str = ""  # these short forms are slow to make, and needed after every turn
    topic: str = ""
    plan: Said | None = None  # its gist
    plan_in_short: str = ""
    turns_since_plan: int = 0  # since the work on it began
    proposed_plan: tuple[str, Said] | None = None  # with the id of the call that asks for approval
    compact: Said | None = None  # what the user asked the summary to keep
    summary: ClientSummary | None = None
    turn: Turn = field(default_factory=Turn)
    instructions: list[Instruction] = []
    errands: list[Said] = []  # the latest other requests that the agent took up, in short
    conclusions: list[Conclusion] = []
    topics: dict[str, int] = {}  # in how many turns each term occurs
    work: Work = field(default_factory=Work)
    dropped: dict[str, int] = {}  # by the group in which they would print

    def take(self, row: MessageRow, *, by_helper: bool) -> None:
        """What a rewind took back was still done, so its tool calls count and only its words do not."""
        self.read_to[row.transcript] = row.line, row.id
        if row.role == "call":
            self.work.called(row, by_helper=by_helper)
            if row.kind == "edit":
                self.turn.terms |= dict.fromkeys(terms_of(row.text.rpartition("/")[2]))
        elif row.role == "result":
            self.work.answered(row, by_helper=by_helper)
            if self.proposed_plan and self.proposed_plan[0] == row.call_id and row.kind == "ok":
                self._adopt(self.proposed_plan[1])
                self.proposed_plan, self.turn.account, self.turn.asides = None, None, []
        elif not (row.rewound or by_helper or row.role == "helper"):
            self._hear(row)

    def with_reply(self, reply: str, ref: str) -> "Digest":
        """A copy for the summary alone. The reply is heard for good once it is in the transcript."""
        copy = structs.replace(self, turn=structs.replace(self.turn, terms=dict(self.turn.terms)))
        said, last = self._said(ref, redact(reply).strip()), self.turn.last_message
        if said.text and not (last and last.calls == said.calls and last.text.endswith(said.text[-200:])):
            copy._hear_agent(said)
        return copy

    def hear_compact(self, instructions: str, ref: str) -> None:
        self.compact = self._said(ref, f"{COMPACT} {redact(instructions)}")

    def handed_on(self) -> "Digest":
        """What a session that continues this thread starts from."""
        self.work.tasks.is_inherited = True
        return structs.replace(self, read_to={}, compact=None, dropped={})

    @property
    def is_answered(self) -> bool:
        last = self.turn.last_message
        return last is not None and last.calls == self.work.calls and not _announces_a_step(last.text)

    def conclusions_that_hold(self) -> list[Conclusion]:
        """Without what this turn's edits have outdated."""
        turn, work = self.turn, self.work
        if not turn.request or work.edits == turn.request.edits:
            return self.conclusions
        edits_before = turn.request.edits
        takes_up = requests.is_bare(turn.request.text) or requests.agrees(turn.request.text)
        undone = undone_in(turn.account.text) if turn.account and self.is_answered else []

        def holds(said: Conclusion) -> bool:
            if undone and not set(undone).isdisjoint(re.findall(r"\w+", said.text)):
                return False
            if said.is_open and work.edits_checked > said.edits + _EDITS_THAT_MEND_ANYTHING:
                return False
            if said.turn == turn.number:
                is_mended = work.edits_checked > said.edits or (self.is_answered and work.edits > said.edits)
                return not (said.is_open and is_mended)
            return still_holds(said, turn.terms, was_taken_up=takes_up and said.edits == edits_before)

        return list(filter(holds, self.conclusions))

    def rules(self) -> list[Instruction]:
        """With the one that the present request may lay down."""
        return [each for each in (*self.instructions, self._instruction()) if each and each.is_rule]

    def trim(self) -> None:
        """Each part may grow to twice its bound, which makes trimming rare."""
        if len(self.conclusions) > 2 * _MOST_CONCLUSIONS:
            kept = list(islice(best_of(self.conclusions, self.topics, ()), _MOST_CONCLUSIONS))
            self.conclusions = [each for each in self.conclusions if each in kept]
        while len(self.instructions) > _MOST_INSTRUCTIONS:
            self.instructions.remove(min(self.instructions, key=lambda each: each.is_rule))
            self.dropped[Group.ASKED] = self.dropped.get(Group.ASKED, 0) + 1
        if len(self.topics) > 2 * _MOST_TERMS:
            self.topics = dict(sorted(self.topics.items(), key=lambda topic: topic[1])[-_MOST_TERMS:])
        keep_latest(self.turn.terms, 2 * _MOST_TERMS)
        keep_latest(self.work.pending, 50)
        self._keep_latest(Group.CHANGED, self.work.changed, _MOST_FILES_AND_ACTIONS)
        self.work.gone.intersection_update(self.work.changed)
        self._keep_latest(Group.ACTIONS, self.work.actions, _MOST_FILES_AND_ACTIONS)
        self._keep_latest(Group.STANDING, self.work.tasks.open, 100)

    def _hear(self, row: MessageRow) -> None:
        said = self._said(row.ref, f"{row.speaker}: {row.text}" if row.speaker and row.role == "log" else row.text)
        if row.role == "summary":
            lasting, upcoming = summary_gist(row.text, 800)
            self.summary = ClientSummary(row.ref, lasting, upcoming, self.work.calls) if lasting else self.summary
        elif row.role == "user":
            self._hear_user(said)
        elif row.kind == "plan":
            self.proposed_plan = row.call_id or "", said
            self._hear_agent(said._replace(text=f"Proposed the plan {plan_gist(said.text, 700)}"))
        elif row.role == "log":  # nobody answers a log, so each entry is an account of its own
            self._close_turn("")
            self._hear_agent(said)
        else:
            self._hear_agent(said)

    def _hear_agent(self, said: Said) -> None:
        turn = self.turn
        told = [each for each in sentences(said.text[:2000]) if not is_narration(each)]
        if len(content_words(" ".join(told))) >= _WORDS_OF_SUBSTANCE:
            self._keep_reasons(turn.account)
            turn.account, turn.asides = said, []
        else:
            turn.asides = [*turn.asides[-1:], said]
        turn.terms |= dict.fromkeys(terms_of(said.text))

    def _keep_reasons(self, said: Said | None) -> None:
        """Of a message that did not close the turn."""
        if said:
            found = conclusions_in(said.ref, said.text, self.turn.number, said.edits, reports_work=False)
            self.conclusions = [*self.conclusions, *filter(outlasts_the_moment, found)]

    def _hear_user(self, said: Said) -> None:
        turn, last = self.turn, self.turn.last_message
        if said.text.split()[:1] == [COMPACT]:
            self.compact = said
            return
        if last and last.calls == self.work.calls and len(content_words(last.text)) >= 3:  # it closed the turn
            self._keep_reasons(None if turn.account is last else turn.account)
            turn.account, turn.asides = last, []
        if turn.request and requests.only_goes_on(said.text):
            turn.go_on = said
            return
        is_untouched = self.goal == turn.request and not self.work.calls
        is_false_start = self.goal and is_untouched and (not last or len(self.goal.text) < _LONGEST_GREETING)
        if self.goal is None or (is_false_start and requests.is_bare(self.goal.text)):  # as a greeting is
            self.goal, self.goal_in_short, self.topic = said, request_in_short(said.text, 500), topic_of(said.text)
        unanswered = [*turn.unanswered[-1:], turn.request] if turn.request and not self.is_answered else []
        unanswered = [each for each in unanswered if each.text != said.text]
        self._close_turn(said.text)
        self.compact = None
        if is_plan(said.text):
            self._adopt(said)
        self.turn.request, self.turn.unanswered = said, unanswered
        self.turn.offer = turn.account or last or turn.offer
        self.turn.terms = dict.fromkeys(terms_of(said.text))

    def _adopt(self, plan: Said) -> None:
        self.plan, self.plan_in_short = plan._replace(text=plan_gist(plan.text, 2200)), plan_gist(plan.text, 1200)
        self.turns_since_plan = 0

    def _close_turn(self, next_request: str) -> None:
        """Keeps what the turn leaves behind. An objection or a choice takes the agent's last message out of that."""
        turn, work = self.turn, self.work
        has_edits = bool(turn.request and work.edits > turn.request.edits)
        self.conclusions = self.conclusions_that_hold()
        said = turn.account
        is_settled = requests.objects(next_request) or (said and requests.option_meant(next_request, said.text, 100))
        if said and said.edits == work.edits and not is_settled:
            found = list(conclusions_in(said.ref, said.text, turn.number, said.edits, reports_work=has_edits))
            self.conclusions = [*(each for each in self.conclusions if not is_said_again(each, found)), *found]
        else:
            self.conclusions = [each for each in self.conclusions if each.turn != turn.number]
        if self.plan and self.is_answered and work.edits > self.plan.edits:
            self.turns_since_plan += 1
        if instruction := self._instruction():
            self.instructions = [*(each for each in self.instructions if each.text != instruction.text), instruction]
        elif turn.request and turn.last_message and (errand := errand_in(turn.request.text)):
            others = [each for each in self.errands if each.text != errand]
            if len(others) >= _MOST_ERRANDS:
                self.dropped[Group.GOAL] = self.dropped.get(Group.GOAL, 0) + 1
            self.errands = [*others, turn.request._replace(text=errand)][-_MOST_ERRANDS:]
        self.instructions = without_overruled(self.instructions, next_request)
        for term in turn.terms:
            self.topics[term] = self.topics.get(term, 0) + 1
        self.turn, work.last_step = Turn(turn.number + 1), None

    def _instruction(self) -> Instruction | None:
        request, offer, work = self.turn.request, self.turn.offer, self.work
        if request is None:
            return None
        outcome = Outcome(self.is_answered, work.calls > request.calls, work.edits > request.edits)
        return instruction_in(request.ref, request.text, offer.text if offer else "", outcome)

    def _said(self, ref: str, text: str) -> Said:
        if len(text) > _LONGEST_KEPT:
            opening, ending = text[: _LONGEST_KEPT // 2].rpartition("\n"), text[-_LONGEST_KEPT // 2 :].partition("\n")
            text = f"{opening[0] or opening[2]}\n\n[…]\n\n{ending[2] or ending[0]}"
        return Said(ref, text, self.work.edits, self.work.calls)

    def _keep_latest(self, group: Group, entries: dict[str, Any], most: int) -> None:
        while len(entries) > most:
            del entries[next(iter(entries))]
            self.dropped[group] = self.dropped.get(group, 0) + 1


def _announces_a_step(text: str) -> bool:
    last = sentences(text.strip().rpartition("\n")[2] or ".")[-1]
    is_step = is_narration(last) and last.count(" ") > 1 and not last.lower().startswith(("let me know", "next"))
    return is_step or last.endswith(":")
