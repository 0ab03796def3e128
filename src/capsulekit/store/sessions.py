"""Sessions: where and when each worked, and which one it continues."""

from collections.abc import Sequence
from typing import NamedTuple

from capsulekit.store.database import Database, Flag, holding, marks
from capsulekit.store.notes import NoteRow
from capsulekit.store.tables import Table


class SessionRow(NamedTuple):
    agent: str
    session: str
    thread: str  # the first session of those that continue one another
    continues: str | None = None
    given: str | None = None  # the session whose handoff it started with
    client: str | None = None
    branch: str | None = None
    folder: str | None = None
    worktree: str | None = None  # of this repository, if it is known to have worked in one
    head: str | None = None  # the branch that a hook last saw there
    process: str | None = None  # the client's
    is_scripted: Flag = 0
    is_slight: Flag = 0  # it was scripted, and left nothing to go on with
    in_loop: Flag = 0
    started: float | None = None  # when its first message was written
    ended: float | None = None  # when its last message was written
    seen_at: float | None = None  # by a hook
    handed_off_at: float | None = None  # None too once a later session has taken the thread over
    earlier_branches: str | None = None  # separated by spaces, which git allows in no name

    @property
    def branches(self) -> list[str]:
        """Each that it has worked on."""
        return [*(self.earlier_branches or "").split(), *filter(None, [self.branch])]

    def on_branch(self, branch: str | None) -> "SessionRow":
        earlier = " ".join(each for each in self.branches if each != branch)
        return self._replace(branch=branch, earlier_branches=earlier or None)


_SESSIONS = Table("sessions", SessionRow, "agent, session")
_HAS_HANDOFF = (
    "handed_off_at IS NOT NULL AND EXISTS "
    "(SELECT 1 FROM digests d WHERE d.agent = sessions.agent AND d.session = sessions.session AND summary <> '')"
)


def find(db: Database, agent: str, session: str) -> SessionRow:
    """A blank one if it is unknown."""
    return _SESSIONS.first(db, "agent = ? AND session = ?", agent, session) or SessionRow(agent, session, session)


def among(db: Database, agent: str, names: Sequence[str]) -> list[SessionRow]:
    return _SESSIONS.where(db, f"agent = ? AND session IN ({marks(names)})", agent, *names) if names else []


def save(db: Database, row: SessionRow) -> None:
    _SESSIONS.save(db, row)


def remove(db: Database, agent: str, session: str) -> None:
    db.run("DELETE FROM sessions WHERE agent = ? AND session = ?", agent, session)


def last_in_process(db: Database, agent: str, processes: Sequence[str], other_than: str = "") -> SessionRow | None:
    where = f"process IN ({marks(processes)}) AND agent || '' = ? AND session <> ? ORDER BY seen_at DESC LIMIT 1"
    return _SESSIONS.first(db, where, *processes, agent, other_than) if processes else None


def thread_ends(db: Database, agent: str, limit: int, since: float = 0, **equal: str | int | None) -> list[SessionRow]:
    """The last sessions of threads, the latest first. `equal` has columns, and the value that each must have."""
    tests = "".join(f" AND {name} IS NULL" if value is None else f" AND {name} = ?" for name, value in equal.items())
    values = (value for value in equal.values() if value is not None)
    where = f"agent = ? AND handed_off_at >= ?{tests} AND {_HAS_HANDOFF} ORDER BY handed_off_at DESC LIMIT ?"
    return _SESSIONS.where(db, where, agent, since, *values, limit)


def count_thread_ends(db: Database, agent: str, since: float) -> int:
    query = "SELECT count(*) FROM sessions WHERE agent = ? AND handed_off_at >= ? AND is_slight = 0"
    return int(db.run(query, agent, since)[0][0])


def of_thread(db: Database, agent: str, thread: str) -> list[SessionRow]:
    return _SESSIONS.where(db, "agent = ? AND thread = ? ORDER BY started", agent, thread)


def has_branch(db: Database, agent: str, branch: str) -> bool:
    rows = _SESSIONS.where(db, "agent = ? AND (branch = ? OR earlier_branches IS NOT NULL)", agent, branch)
    return any(branch in row.branches for row in rows)


def between(
    db: Database, agent: str, since: float, until: float, branch: str, limit: int
) -> tuple[list[SessionRow], int]:
    """The latest, and how many there are in all. `branch` is a whole name, or if none has that, a part of one."""
    names = "lower(' ' || coalesce(earlier_branches, '') || ' ' || coalesce(branch, '') || ' ')"
    such = "agent = ? AND ended >= ? AND started <= ?" + f" AND {names} LIKE lower(?) ESCAPE '!'" * bool(branch)
    for pattern in ([holding(f" {branch} ")], [holding(branch)]) if branch else ([],):
        if total := db.run(f"SELECT count(*) FROM sessions WHERE {such}", agent, since, until, *pattern)[0][0]:
            latest = f"{such} ORDER BY ended DESC, session LIMIT ?"
            return _SESSIONS.where(db, latest, agent, since, until, *pattern, limit), total
    return [], 0


def times_at_work(db: Database, row: SessionRow, since: float, until: float) -> list[float]:
    """One for each quarter of an hour with a dated message, since a day starts at such a time in every zone."""
    own = "transcripts t JOIN messages m ON transcript_id = t.id WHERE t.session = ? AND t.agent = ?"
    query = f"SELECT min(m.at) FROM {own} AND m.at + 0 BETWEEN ? AND ? GROUP BY round(m.at / 900 - 0.49999)"
    return [at for (at,) in db.run(query, row.session, row.agent, since, until)]


def add_missing(db: Database) -> None:
    """For the transcripts of release 0.1, which kept no sessions."""
    db.run(
        "INSERT INTO sessions (agent, session, thread, started, ended, handed_off_at) "
        "SELECT t.agent, t.session, t.session, min(m.dated), max(m.dated), "
        "(SELECT written_at FROM digests d WHERE d.agent = t.agent AND d.session = t.session AND summary <> '') "
        "FROM transcripts t JOIN messages m ON m.transcript_id = t.id "
        "WHERE NOT EXISTS (SELECT 1 FROM sessions s WHERE s.agent = t.agent AND s.session = t.session) "
        "GROUP BY t.agent, t.session"
    )


def of_other_threads(
    db: Database, agent: str, notes: Sequence[NoteRow], thread: str | None, session: str | None
) -> dict[int, SessionRow]:
    """By a note's id, the session that wrote it. A note whose writer is unknown belongs to every thread."""
    names = sorted({note.session for note in notes if note.session and note.session != session})
    writers = {row.session: row for row in among(db, agent, names) if row.thread != thread}
    return {note.id: writers[note.session] for note in notes if note.session in writers}
