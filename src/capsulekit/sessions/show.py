"""From a pointer to the passage that it means."""

from dataclasses import dataclass

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.store import messages
from capsulekit.store.messages import MessageRow
from capsulekit.store.pointers import resolve, transcript_named
from capsulekit.system.clock import iso
from capsulekit.text.lines import flatten

_NEIGHBOUR_LENGTH, _CITED_LENGTH = 500, 6000


@dataclass(frozen=True)
class Line:
    transcript_ref: str | None
    speaker: str
    text: str
    time: str | None
    role: str
    rewound: bool

    @classmethod
    def of(cls, row: MessageRow) -> "Line":
        time = None if row.at is None else iso(row.at)
        return cls(row.ref, speaker_of(row), row.text, time, row.role, bool(row.rewound))


@dataclass(frozen=True)
class Passage:
    transcript_ref: str | None  # the line that was asked for
    lines: list[Line]


def speaker_of(row: MessageRow) -> str:
    if row.role in ("call", "result"):
        return f"tool call ({row.speaker})" if row.role == "call" else f"tool result ({row.kind})"
    return row.speaker or {"summary": "client's summary", "helper": "sub-agent"}.get(row.role, row.role)


def show(context: Context, pointer: str, neighbours: int) -> Passage:
    if not 0 <= neighbours <= 1000:
        raise BadInput("ask for 0 to 1,000 neighbours.")
    message = resolve(context.db, pointer)
    rows = messages.around(context.db, transcript_named(context.db, message.transcript).id, message.line, neighbours)
    return Passage(message.ref, [Line.of(row) for row in rows])


def passage_text(passage: Passage, *, full: bool = False) -> str:
    return "\n".join(_shown(line, line.transcript_ref == passage.transcript_ref, full) for line in passage.lines)


def _shown(line: Line, is_cited: bool, full: bool) -> str:
    length = len(line.text) if full else _CITED_LENGTH if is_cited else _NEIGHBOUR_LENGTH
    body = [flatten(part) for part in line.text[:length].splitlines() if part.strip()]
    if len(line.text) > length:
        body.append(f"({len(line.text) - length:,} more characters: add --full)")
    facts = (line.transcript_ref, line.speaker, line.time, "taken back by a rewind" if line.rewound else None)
    return "\n    ".join([f"{'>' if is_cited else ' '} {flatten(' | '.join(filter(None, facts)))}", *body])
