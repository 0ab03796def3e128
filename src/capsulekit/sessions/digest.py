"""A thread folded into a state of bounded size, so that one more turn costs the same however long it has run."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct, field, structs

from capsulekit.sessions.summary import Group
from capsulekit.sessions.work import Work
from capsulekit.store.messages import MessageRow
from capsulekit.text.excerpts import GAP, users_words
from capsulekit.text.lines import clip
from capsulekit.text.markers import TIMERS
from capsulekit.text.prose import content_words
from capsulekit.text.redact import redact

_COMPACT = "/compact"
_MOST_OF_THE_USER, _MOST_OF_THE_AGENT, _MOST_IN_MID_TURN = 60, 20, 6
_MOST_FILES_AND_ACTIONS = 400
_LONGEST_KEPT = 8000  # characters of one message
_MOST_WORDS_IF_SHORT = 5

Speaker = Literal["user", "agent", "plan", "summary"]


class Said(NamedTuple):
    speaker: Speaker
    ref: str
    text: str
    edits_before: int
    calls_before: int
    name: str = ""  # of who wrote in a log, which may be no agent


class Digest(Struct):
    shape: int = 0
    read_to: dict[str, tuple[int, int]] = {}  # for each transcript, the last line and message id
    goal: Said | None = None  # the first request that is not bare
    plan: Said | None = None  # the latest that the user approved
    proposed: tuple[str, Said] | None = None  # a plan, after the id of the call that asks for approval
    conversation: list[Said] = []  # the user's messages, and those with which the agent ended a turn
    this_turn: list[Said] = []  # the agent's latest messages since the user last spoke
    compact: Said | None = None  # what the user asked the client's summary to keep
    is_timed: bool = False  # a heartbeat or cron began this turn
    work: Work = field(default_factory=Work)
    dropped: dict[str, int] = {}  # by the group in which they would print

    def take(self, row: MessageRow, *, by_helper: bool) -> None:
        """What a rewind took back was still done, so its tool calls count and only its words do not."""
        self.read_to[row.transcript] = row.line, row.id
        if row.role in ("user", "log", "event") and not by_helper:
            self.is_timed = row.role == "event" and row.speaker in TIMERS
        by_helper = by_helper or self.is_timed  # what it does counts, but it speaks to nobody
        if row.role == "call":
            self.work.called(row, by_helper=by_helper)
        elif row.role == "result":
            self.work.answered(row, by_helper=by_helper)
            if self.proposed and self.proposed[0] == row.call_id and row.kind == "ok":
                self.plan, self.proposed, self.this_turn = self.proposed[1], None, []
                self.conversation = [each for each in self.conversation if each.speaker != "plan"]  # its drafts
        elif row.text.strip() and not (row.rewound or by_helper or row.role in ("helper", "event")):
            self._hear(row)

    def with_reply(self, reply: str, ref: str) -> "Digest":
        """A copy for the summary alone. The reply is heard for good once it is in the transcript."""
        said = self._said("agent", ref, redact(reply).strip())
        if not said.text or self.is_timed or (self.is_answered and self.this_turn[-1].text.endswith(said.text[-200:])):
            return self
        return structs.replace(self, this_turn=[*self.this_turn, said])

    def hear_compact(self, instructions: str, ref: str) -> None:
        self.compact = self._said("user", ref, f"{_COMPACT} {redact(instructions)}")

    def handed_on(self) -> "Digest":
        """What a session that continues this thread starts from."""
        self.work.tasks_are_inherited = True
        return structs.replace(self, read_to={}, compact=None, is_timed=False)

    @property
    def requests(self) -> list[Said]:
        return [each for each in self.conversation if each.speaker == "user"]

    @property
    def is_answered(self) -> bool:
        """The agent has spoken since the user did, and has made no call since."""
        return bool(self.this_turn) and self.this_turn[-1].calls_before == self.work.calls

    @property
    def left_nothing(self) -> bool:
        """One request, and nothing came of it but an answer."""
        work = self.work
        has_traces = work.changed or work.tasks or any(each.action.kind != "unknown" for each in work.actions.values())
        return len(self.requests) <= 1 and work.calls <= 3 and not has_traces

    def goes_on_with(self, earlier: "Digest") -> bool:
        """By its first request's words. Where these are few, also by the files and words that it led to."""
        from capsulekit.text.likeness import ALIKE, likeness  # its stemmer loads only in a session's first turn

        if not self.requests:
            return False
        request = self.requests[0].text[:3000]
        said = filter(None, (earlier.goal, earlier.plan, *earlier.conversation[-2:], *earlier.this_turn[-1:]))
        known = " ".join(each.text[:3000] for each in said)
        if len(content_words(request)) <= 1 or likeness(request, known) >= ALIKE:
            return True
        if is_short(request) and not self.work.changed.keys().isdisjoint(earlier.work.changed):
            return True
        reply = next(
            (each.text[:3000] for each in (*self.conversation, *self.this_turn) if each.speaker == "agent"), ""
        )
        if is_short(reply):
            return is_bare(request)
        return is_short(request) and likeness(reply, known) >= (ALIKE / 2 if is_bare(request) else ALIKE)

    def trim(self) -> None:
        del self.this_turn[:-_MOST_IN_MID_TURN]
        if len(self.conversation) > _MOST_OF_THE_USER + _MOST_OF_THE_AGENT:
            others = [each for each in self.conversation if each.speaker != "user"]
            oldest = others[0] if len(others) > _MOST_OF_THE_AGENT else self.requests[0]
            self.conversation.remove(oldest)
            self._count_dropped(Group.EARLIER, oldest != self.goal)
        self._keep_latest(Group.STATE, self.work.pending, 50)
        self._keep_latest(Group.STATE, self.work.tasks, 100)
        self._keep_latest(Group.ACTIONS, self.work.actions, _MOST_FILES_AND_ACTIONS)
        self._keep_latest(Group.CHANGED, self.work.changed, _MOST_FILES_AND_ACTIONS)
        self.work.gone.intersection_update(self.work.changed)

    def _hear(self, row: MessageRow) -> None:
        if row.role == "user" and row.text.split(maxsplit=1)[0] == _COMPACT:
            self.compact = self._said("user", row.ref, row.text)
        elif row.role == "user":
            self._hear_user(self._said("user", row.ref, row.text))
        elif row.kind == "request":  # of someone who is not the user
            self._hear_user(self._said("user", row.ref, f"{row.speaker}: {row.text}"))
        elif row.role == "summary":
            if not self.conversation:  # it is all that is known of the time before
                self.conversation.append(self._said("summary", row.ref, row.text))
        elif row.role == "log":  # nobody answers a log, so each entry is a turn of its own
            self._end_turn()
            self.this_turn = [self._said("agent", row.ref, row.text)._replace(name=row.speaker or "The log")]
        elif row.kind == "plan":
            self.proposed = row.call_id or "", self._said("plan", row.ref, row.text)
            self.this_turn.append(self.proposed[1])
        else:
            self.this_turn.append(self._said("agent", row.ref, row.text))

    def _hear_user(self, said: Said) -> None:
        self._end_turn()
        if self.conversation and self.conversation[-1].text == said.text:  # it was sent again
            self.goal = None if self.goal == self.conversation.pop() else self.goal
        if self.goal is None or (is_bare(self.goal.text) and not is_bare(said.text)):
            self.goal = said
        self.conversation.append(said)
        self.compact = self.work.last_call = None

    def _end_turn(self) -> None:
        if self.is_answered:
            self.conversation.append(self.this_turn[-1])
        self.this_turn = []

    def _said(self, speaker: Speaker, ref: str, text: str) -> Said:
        if len(text) > _LONGEST_KEPT:
            opening, ending = (
                text[: _LONGEST_KEPT * 3 // 4].rpartition("\n"),
                text[-_LONGEST_KEPT // 4 :].partition("\n"),
            )
            text = f"{opening[0] or opening[2]}\n\n{GAP}\n\n{ending[2] or ending[0]}"
        return Said(speaker, ref, text, self.work.edits, self.work.calls)

    def _keep_latest(self, group: Group, entries: dict[str, Any], most: int) -> None:
        while len(entries) > most:
            del entries[next(iter(entries))]
            self._count_dropped(group, 1)

    def _count_dropped(self, group: Group, number: int) -> None:
        self.dropped[group] = self.dropped.get(group, 0) + number


def is_bare(request: str) -> bool:
    """Too few words to name work of its own, as in "continue", "mach weiter" or "yes, please do"."""
    words = content_words(request[:200])
    return len(words) <= 1 or (len(request) < 20 and len(words) <= 2 and len(request.split()) <= 2)


def is_short(request: str) -> bool:
    return len(content_words(request[:500])) <= _MOST_WORDS_IF_SHORT


def topic_of(request: str) -> str:
    return clip(users_words(request[:2000], 400), 120)
