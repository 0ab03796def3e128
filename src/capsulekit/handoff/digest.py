"""A session folded into a state of bounded size, so that one more turn costs the same however long it has run."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any, NamedTuple

from msgspec import Struct, field, structs

from capsulekit.handoff.remark_ranking import CONCLUSION, LONGEST_TYPED, Remark, by_merit, terms_of, weighed
from capsulekit.handoff.remarks import MOST_CHARACTERS, remarks_in, tidy
from capsulekit.handoff.summary import Group
from capsulekit.handoff.tool_activity import Work
from capsulekit.readers.content import keep_latest
from capsulekit.store.messages import MessageRow
from capsulekit.text.lines import clip, flatten
from capsulekit.text.quotes import marked, parts, with_marks
from capsulekit.text.redact import redact

_MOST_REMARKS = 100
_MOST_TOPICS = 1000
_MOST_NAMES = 150
_MOST_FILES_AND_ACTIONS = 400
_REQUEST_LENGTH = 2000


class Said(NamedTuple):
    ref: str
    text: str


class Digest(Struct):
    read_to: dict[str, tuple[int, int]] = {}  # for each transcript, the last line and message id
    turn: int = 0
    request: Said | None = None
    proposal: Said | None = None  # the agent's last words before the request
    latest: Said | None = None  # the agent's last words since
    remarks: list[Remark] = []
    topics: dict[str, int] = {}  # in how many messages each term occurs
    work: Work = field(default_factory=Work)
    dropped: dict[str, int] = {}  # by the group in which they would print

    def take(self, row: MessageRow, *, by_helper: bool) -> None:
        """What a rewind took back was still done, so its tool calls count and only its words do not."""
        self.read_to[row.transcript] = row.line, row.id
        if row.role == "call":
            self.work.called(row, by_helper=by_helper)
        elif row.role == "result":
            self.work.answered(row, by_helper=by_helper)
        elif row.role in ("user", "assistant", "log") and not row.rewound:
            self._hear(row)

    def with_last_words(self, text: str, transcript: str) -> "Digest":
        """A copy for the summary alone. The words are heard for good once they are in the transcript."""
        words = tidy(redact(text[:5000]))
        if not words or (self.latest and self.latest.text[:200] == words[:200]):
            return self
        return structs.replace(self, latest=Said(f"{transcript}#line_{self.read_to.get(transcript, (1,))[0]}", words))

    def trim(self) -> None:
        """Each part may grow to twice its bound, which makes trimming rare."""
        work = self.work
        if len(self.remarks) > 2 * _MOST_REMARKS:
            kept = {id(remark) for remark in islice(by_merit(self.remarks, self.topics, ()), _MOST_REMARKS)}
            keep = [id(remark) in kept or remark.turn == self.turn for remark in self.remarks]
            lost = (each.group for each, ok in zip(self.remarks, keep, strict=True) if not ok)
            self.dropped = dict(Counter(self.dropped) + Counter(lost))
            self.remarks = [remark for remark, ok in zip(self.remarks, keep, strict=True) if ok]
        if len(self.topics) > 2 * _MOST_TOPICS:
            self.topics = dict(sorted(self.topics.items(), key=lambda topic: topic[1])[-_MOST_TOPICS:])
        if len(work.names) > 2 * _MOST_NAMES:
            work.names = dict(sorted(work.names.items(), key=lambda name: work.heat(name[1]))[-_MOST_NAMES:])
        self._keep_latest(Group.CHANGED, work.changed, _MOST_FILES_AND_ACTIONS)
        self._keep_latest(Group.ACTIONS, work.actions, _MOST_FILES_AND_ACTIONS)
        self._keep_latest(Group.STANDING, work.todos, 100)
        keep_latest(work.pending, 50)

    def _hear(self, row: MessageRow) -> None:
        by_user = row.role == "user"
        if by_user:
            for remark in takewhile(lambda remark: remark.turn == self.turn, reversed(self.remarks)):
                if not remark.by_user:
                    remark.worth += CONCLUSION
            request = flatten(with_marks(row.text[:MOST_CHARACTERS], by_user=True)[: 2 * _REQUEST_LENGTH])
            self.request = Said(row.ref, clip(request, _REQUEST_LENGTH))
            self.proposal, self.latest = self.latest, None
        elif text := tidy(row.text):
            self.latest = Said(row.ref, text if len(text) < _REQUEST_LENGTH else f"{text[:1000]} … {text[-1000:]}")
        self.turn += 1
        known, found = {each.text for each in self.remarks[-300:]}, list(_remarks_of(row, self.turn))
        self.remarks += [remark for remark in found if remark.text not in known]
        for term in dict.fromkeys(term for remark in found for term in remark.terms.split()):
            self.topics[term] = self.topics.get(term, 0) + 1
        self.work.mention(row.ref, row.text[:5000])

    def _keep_latest(self, group: Group, entries: dict[str, Any], most: int) -> None:
        while len(entries) > most:
            del entries[next(iter(entries))]
            self.dropped[group] = self.dropped.get(group, 0) + 1


def _remarks_of(row: MessageRow, turn: int) -> Iterator[Remark]:
    by_user = row.role == "user"
    seen: set[str] = set()
    pieces = parts(row.text[:MOST_CHARACTERS], by_user=by_user)
    is_short = sum(len(piece) for piece, is_quoted in pieces if not is_quoted) <= LONGEST_TYPED
    for piece, is_quoted in pieces:
        is_typed = by_user and is_short and not is_quoted
        for said in remarks_in(piece, is_typed=is_typed):
            text = marked(said) if is_quoted else said
            text = f"{row.speaker}: {text}" if row.speaker else text
            if text not in seen:
                remark = weighed(row.ref, text, turn, by_user=by_user, is_typed=is_typed, is_first=not seen)
                seen.add(text)
                yield (
                    structs.replace(remark, is_quoted=is_quoted, terms=" ".join(terms_of(said)))
                    if is_quoted
                    else remark
                )
