"""What was worked on: the sessions by time, branch or file, and the outline of one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from textwrap import indent

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.sessions.digest import is_bare, topic_of
from capsulekit.sessions.from_transcript import unread
from capsulekit.sessions.outward_actions import outward_actions
from capsulekit.sessions.show import Line, Passage
from capsulekit.sessions.work import written_by
from capsulekit.store import messages, sessions, transcripts, wakes
from capsulekit.store.messages import MessageRow
from capsulekit.store.sessions import SessionRow
from capsulekit.system.clock import NEVER, day, iso, local
from capsulekit.text.excerpts import agents_words, users_words
from capsulekit.text.lines import as_lines, count, flatten, size

_ROOM_IN_AN_OUTLINE, _MOST_DAYS, _ALL = 400, 7, 2**31


@dataclass(frozen=True)
class Session:
    session: str
    title: str
    branch: str | None
    started: str
    ended: str
    client: str | None
    folder: str | None
    continues: str | None
    branches: list[str] = field(default_factory=list)  # each that it has worked on; `branch` is the last
    days: list[str] = field(default_factory=list)  # on which it was at work, within the time that was asked for


@dataclass(frozen=True)
class Sessions:
    sessions: list[Session]  # the latest first
    total: int

    def by_day(self) -> dict[str, list[Session]]:
        """The latest first. A log of months stands only under its last days, until an earlier time is asked for."""
        days: dict[str, list[Session]] = {}
        for session in self.sessions:
            for each in session.days[-_MOST_DAYS:]:
                days.setdefault(each, []).append(session)
        return dict(sorted(days.items(), reverse=True))


@dataclass(frozen=True)
class Given:
    moment: str  # start, hint, account, compared, cue, held or sub-agent
    time: str
    why: str  # how the context began, or the prompt or the call
    bytes: int
    text: str
    memories: list[str]  # their ids


def list_sessions(
    context: Context, branch: str | None, file: str | None, since: float | None, until: float | None, limit: int | None
) -> Sessions:
    if limit is not None and limit < 1:
        raise BadInput("ask for at least 1 session.")
    if since is not None and until is not None and since > until:
        raise BadInput("`since` is later than `until`, so nothing could match. Swap them.")
    period = -NEVER if since is None else since, until or NEVER
    name, most = (branch or "").removeprefix("refs/heads/"), _ALL if file else min(limit or _ALL, _ALL)
    rows, total = sessions.between(context.db, context.agent, *period, name, most)
    if file:
        changers = _that_changed(context, file)
        total = len(rows := [row for row in rows if row.session in changers])
    return Sessions([_described(context, row, period) for row in rows[:limit]], total)


def sessions_text(found: Sessions) -> str:
    if not found.sessions:
        return "No such session is stored. Hooks store new ones, and `capsule ingest PATH` stores old ones."
    lines = [line for date, of_day in found.by_day().items() for line in (date, *(_line(s, date) for s in of_day))]
    if rest := found.total - len(found.sessions):
        lines.append(f"({count(rest, 'earlier session')} more: raise the limit, or give `until`)")
    return as_lines([*lines, "`capsule show SESSION` gives the outline of one."])


def _line(each: Session, date: str) -> str:
    facts = (each.branches and f"branch {' and '.join(each.branches)}", each.client, each.session)
    ended = f"until {local(each.ended)}:" if day(each.ended) != date else local(each.ended).removeprefix(f"{date} ")
    return flatten(f"- {ended} {each.title} [{', '.join(str(fact) for fact in facts if fact)}]")


def _described(context: Context, row: SessionRow, period: tuple[float, float]) -> Session:
    title = _title(context, row.session)
    if row.continues and is_bare(title):
        title = _title(context, row.thread) or title
    days = sorted(set(map(day, sessions.times_at_work(context.db, row, *period) or [row.ended or 0])))
    times, place = (iso(row.started or 0), iso(row.ended or 0)), (row.client, row.folder, row.continues)
    return Session(row.session, title or "(no request)", row.branch, *times, *place, row.branches, days)


def _title(context: Context, session: str) -> str:
    """The client's, or else its first request that is not bare, or else its first."""
    for file in transcripts.of_session(context.db, context.agent, session):
        if file.title:
            return file.title
        if not file.is_helper and (requests := messages.first_requests(context.db, file.id, 3)):
            return topic_of(min((each.text for each in requests), key=is_bare))
    return ""


def _that_changed(context: Context, file: str) -> set[str]:
    """A path matches by its end, so that it is found in whichever worktree it was changed."""
    wanted = file.removeprefix(f"{context.paths.project}/").removeprefix("./").strip("/")
    calls = messages.calls_naming(context.db, context.agent, wanted.rpartition("/")[2])
    return {
        session for session, kind, text in calls if any(f"/{wanted}/" in f"/{path}/" for path in written_by(kind, text))
    }


def given_to(context: Context, session: str) -> list[Given]:
    return [
        Given(row.moment, iso(row.woken_at), row.why, size(row.text), row.text, row.memories.split())
        for row in wakes.of_session(context.db, context.agent, session)
    ]


def given_text(given: list[Given]) -> str:
    told = (
        f"{each.moment} | {each.time} | {each.bytes:,} bytes | {each.why}\n{indent(each.text, '    ')}"
        for each in given
    )
    return "\n".join(told) or "Nothing is on record for that session. Only the latest are, and erasing empties it."


def outline(context: Context, ref: str, opening: Passage) -> Passage | None:
    """Each request, how it ended, and what was done outside.

    `opening` is what `ref` leads to. None unless it names a whole session, and not a log.
    """
    name = (opening.transcript_ref or "").rpartition("#")[0]
    transcript = transcripts.named(context.db, name) if name.startswith(ref.strip()) else None
    if transcript is None or transcript.name != transcript.session:
        return None
    lines = lines_of_session(context, transcript.agent, transcript.session)
    return Passage(lines[0].transcript_ref, lines) if lines else None


def lines_of_session(context: Context, agent: str, session: str) -> list[Line]:
    rows = [row for row, _ in unread(context, transcripts.of_session(context.db, agent, session), {})]
    roles = {row.role for row in rows}
    return list(_lines(rows)) if "user" in roles and "log" not in roles else []


def _lines(rows: list[MessageRow]) -> Iterator[Line]:
    calls: dict[str | None, MessageRow] = {}
    reply: list[Line] = []
    for row in rows:
        if row.role == "call":
            calls[row.call_id] = row
        elif row.role == "result" and row.kind in ("ok", "error") and (call := calls.pop(row.call_id, None)):
            done = outward_actions(call.speaker or "", call.kind or "", call.text, row.text, succeeded=row.kind == "ok")
            for action in done:
                if action.kind != "unknown":
                    yield replace(Line.of(call), speaker="done outside", text=str(action))
        elif row.role == "user" and not row.rewound:
            yield from map(_in_short, reply)
            yield replace(Line.of(row), text=users_words(row.text, _ROOM_IN_AN_OUTLINE))
            reply = []
        elif row.role == "assistant" and not row.rewound:
            reply = [Line.of(row)]
    yield from map(_in_short, reply)


def _in_short(reply: Line) -> Line:
    return replace(reply, text=agents_words(reply.text, _ROOM_IN_AN_OUTLINE))
