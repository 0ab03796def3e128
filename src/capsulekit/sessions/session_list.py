"""`sessions`: what was worked on, by time, branch or file."""

import math
from dataclasses import dataclass
from itertools import groupby

from capsulekit.config.context import Context
from capsulekit.errors import BadInput
from capsulekit.sessions import requests
from capsulekit.sessions.documents import topic_of
from capsulekit.sessions.tool_activity import written_by
from capsulekit.store import messages, sessions, transcripts
from capsulekit.store.sessions import SessionRow
from capsulekit.system.clock import iso
from capsulekit.text.lines import as_lines, count, flatten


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


@dataclass(frozen=True)
class Sessions:
    sessions: list[Session]  # the latest first
    total: int


def list_sessions(
    context: Context, branch: str | None, file: str | None, since: float | None, until: float | None, limit: int | None
) -> Sessions:
    if limit is not None and limit < 1:
        raise BadInput("ask for at least 1 session.")
    if since is not None and until is not None and since > until:
        raise BadInput("`since` is later than `until`, so nothing could match. Swap them.")
    rows = sessions.between(context.db, context.agent, -math.inf if since is None else since, until or math.inf)
    if branch:
        rows = [row for row in rows if row.branch == branch.removeprefix("refs/heads/")]
    if file:
        changers = _that_changed(context, file)
        rows = [row for row in rows if row.session in changers]
    return Sessions([_described(context, row) for row in rows[:limit]], len(rows))


def sessions_text(found: Sessions) -> str:
    if not found.sessions:
        return "No such session is stored. Hooks store new ones, and `capsule ingest PATH` stores old ones."
    lines = []
    for day, of_day in groupby(found.sessions, key=lambda each: each.ended[:10]):
        lines += [f"{day} (UTC)", *map(_line, of_day)]
    if rest := found.total - len(found.sessions):
        lines.append(f"({count(rest, 'earlier session')} more: raise the limit, or give `until`)")
    return as_lines([*lines, "`capsule show SESSION` gives the outline of one."])


def _line(each: Session) -> str:
    facts = (each.branch and f"branch {each.branch}", each.client, each.session)
    return flatten(f"- {each.ended[11:16]} {each.title} [{', '.join(filter(None, facts))}]")


def _described(context: Context, row: SessionRow) -> Session:
    title = _title(context, row.session) or (row.continues and _title(context, row.thread)) or "(no request)"
    started, ended = iso(row.started or 0), iso(row.ended or 0)
    return Session(row.session, title, row.branch, started, ended, row.client, row.folder, row.continues)


def _title(context: Context, session: str) -> str:
    """The client's, or else its first request that says more than "continue"."""
    for file in transcripts.of_session(context.db, context.agent, session):
        if file.title:
            return file.title
        for request in () if file.is_helper else messages.first_requests(context.db, file.id, 3):
            if not requests.only_goes_on(request.text):
                return topic_of(request.text)
    return ""


def _that_changed(context: Context, file: str) -> set[str]:
    """A path matches by its end, so that it is found in whichever worktree it was changed."""
    wanted = file.removeprefix(f"{context.paths.project}/").removeprefix("./").strip("/")
    calls = messages.calls_naming(context.db, context.agent, wanted.rpartition("/")[2])
    return {
        session for session, kind, text in calls if any(f"/{wanted}/" in f"/{path}/" for path in written_by(kind, text))
    }
