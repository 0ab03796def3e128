"""A session at a glance: each request, how it ended, and what was done outside."""

from collections.abc import Iterator
from dataclasses import replace

from capsulekit.config.context import Context
from capsulekit.sessions.digest import Digest
from capsulekit.sessions.documents import request_in_short
from capsulekit.sessions.excerpts import abridged, agents_words
from capsulekit.sessions.from_transcript import unread
from capsulekit.sessions.outward_actions import outward_actions
from capsulekit.sessions.show import Line, Passage
from capsulekit.store import transcripts
from capsulekit.store.messages import MessageRow

_ROOM = 400


def outline(context: Context, ref: str, opening: Passage) -> Passage | None:
    """`opening` is what `ref` leads to. None unless it names a whole session, and not a log."""
    name = (opening.transcript_ref or "").rpartition("#")[0]
    transcript = transcripts.named(context.db, name) if name.startswith(ref.strip()) else None
    if transcript is None or transcript.name != transcript.session:
        return None
    lines = lines_of_session(context, transcript.agent, transcript.session)
    return Passage(lines[0].transcript_ref, lines) if lines else None


def lines_of_session(context: Context, agent: str, session: str) -> list[Line]:
    rows = [row for row, _ in unread(context, transcripts.of_session(context.db, agent, session), Digest())]
    roles = {row.role for row in rows}
    return list(_lines(rows)) if "user" in roles and "log" not in roles else []


def _lines(rows: list[MessageRow]) -> Iterator[Line]:
    calls: dict[str | None, MessageRow] = {}
    outcome: list[Line] = []
    for row in rows:
        if row.role == "call":
            calls[row.call_id] = row
        elif row.role == "result" and row.kind != "refused" and (call := calls.pop(row.call_id, None)):
            done = outward_actions(call.speaker or "", call.kind or "", call.text, row.text, succeeded=row.kind == "ok")
            for kind, name, detail in done:
                if kind != "unknown":
                    yield replace(Line.of(call), speaker="done outside", text=f"{name}: {detail}" if detail else name)
        elif row.role == "user" and not row.rewound:
            yield from map(_in_short, outcome)
            yield replace(Line.of(row), text=request_in_short(row.text, _ROOM))
            outcome = []
        elif row.role == "assistant" and not row.rewound:
            outcome = [Line.of(row)]
    yield from map(_in_short, outcome)


def _in_short(outcome: Line) -> Line:
    return replace(outcome, text=abridged(agents_words(outcome.text), _ROOM, ending_share=0.4))
