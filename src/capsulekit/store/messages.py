"""The redacted copy of every message. A copy of an earlier message has no text, only `same_as`."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from capsulekit.store.database import Database, marks


class NewMessage(NamedTuple):
    transcript_id: int
    line: int
    role: str
    text: str
    at: float | None
    uid: str | None
    speaker: str | None
    kind: str | None
    call_id: str | None
    digest: str | None
    dated: float
    same_as: int | None = None


class MessageRow(NamedTuple):
    id: int
    transcript: str
    line: int
    role: str
    text: str
    at: float | None
    speaker: str | None
    kind: str | None
    call_id: str | None
    rewound: int
    transcript_id: int
    title: str | None
    dated: float  # its own time, else its file's when it was read
    original: int  # its own id, or that of the message it copies
    quotable: str | None = None  # its text without what was forgotten, if anything was

    @property
    def ref(self) -> str:
        return f"{self.transcript}#line_{self.line}"

    def to_volunteer(self) -> "MessageRow":
        """As a handoff, a hint or a distiller may use it."""
        return self if self.quotable is None else self._replace(text=self.quotable)


_SELECT = (
    "SELECT m.id, t.name, m.line, m.role, coalesce(o.text, m.text), m.at, m.speaker, m.kind, m.call_id, m.rewound, "
    "t.id, t.title, m.dated, coalesce(m.same_as, m.id), coalesce(o.quotable, m.quotable) "
    "FROM messages m JOIN transcripts t ON t.id = m.transcript_id LEFT JOIN messages o ON o.id = m.same_as"
)


def add(db: Database, rows: Iterable[NewMessage]) -> None:
    db.run_many(f"INSERT INTO messages ({', '.join(NewMessage._fields)}) VALUES ({marks(NewMessage._fields)})", rows)


def originals_at(db: Database, agent: str, times: Collection[float]) -> dict[tuple[object, ...], int]:
    """Ids by time, uid and digest. A copy keeps its time, and an index on time fills in order, unlike one on uid."""
    query = (
        "SELECT at, uid, digest, m.id FROM messages m CROSS JOIN transcripts t "
        f"WHERE at IN ({marks(times)}) AND same_as IS NULL AND t.id = m.transcript_id AND agent = ?"
    )
    return {row[:3]: row[3] for row in db.run(query, *times, agent)} if times else {}


def originals_in(db: Database, transcript_id: int, digests: Collection[str]) -> dict[tuple[object, ...], int]:
    """The same for messages without a uid, which can only be copies of an earlier version of their file."""
    query = (
        "SELECT at, uid, digest, coalesce(same_as, id) FROM messages "
        f"WHERE digest IN ({marks(digests)}) AND transcript_id + 0 = ?"
    )
    return {row[:3]: row[3] for row in db.run(query, *digests, transcript_id)} if digests else {}


def numbers(db: Database, transcript_id: int) -> dict[str, tuple[int, int]]:
    """The line of each uid, and whether it is rewound."""
    rows = db.run("SELECT uid, line, rewound FROM messages WHERE transcript_id = ?", transcript_id)
    return {uid: (line, rewound) for uid, line, rewound in rows}


def line_of(db: Database, transcript_id: int, uid: str) -> int | None:
    rows = db.run(
        "SELECT line FROM messages WHERE transcript_id = ? AND uid = ? ORDER BY line LIMIT 1", transcript_id, uid
    )
    return int(rows[0][0]) if rows else None


def rewind(db: Database, transcript_id: int, first: int, last: int = 2**62, *, undo: bool = False) -> list[int]:
    """Returns the ids of the messages that this changed, copies aside."""
    update = "UPDATE messages SET rewound = ? WHERE transcript_id = ? AND line BETWEEN ? AND ? AND rewound = ?"
    rows = db.run(f"{update} RETURNING id, same_as", int(not undo), transcript_id, first, last, int(undo))
    return [message_id for message_id, same_as in rows if same_as is None]


def ids_of(db: Database, transcript_id: int) -> list[int]:
    return [row[0] for row in db.run("SELECT id FROM messages WHERE transcript_id = ?", transcript_id)]


def after(db: Database, transcript_id: int, line: int, message_id: int, limit: int) -> list[MessageRow]:
    """The next messages of a transcript, leaving out copies of what its own session has already."""
    same_session = "SELECT 1 FROM transcripts s WHERE s.id = o.transcript_id AND s.session = t.session"
    where = f"m.transcript_id = ? AND m.line >= ? AND (m.line > ? OR m.id > ?) AND NOT EXISTS ({same_session})"
    return _where(db, f"{where} ORDER BY m.line, m.id LIMIT ?", transcript_id, line, line, message_id, limit)


def spoken(db: Database, transcript_id: int) -> list[MessageRow]:
    """Without tool calls and their results, but for the answers to plans."""
    plans = "SELECT call_id FROM messages WHERE transcript_id = ? AND kind = 'plan'"
    where = f"m.transcript_id = ? AND (m.role NOT IN ('call', 'result') OR m.call_id IN ({plans}))"
    return _where(db, f"{where} ORDER BY m.line, m.id", transcript_id, transcript_id)


def around(db: Database, transcript_id: int, line: int, neighbours: int) -> list[MessageRow]:
    near = "m.transcript_id = ? AND m.rewound = 0 AND m.line"
    before = _where(db, f"{near} < ? ORDER BY m.line DESC, m.id DESC LIMIT ?", transcript_id, line, neighbours)
    following = _where(db, f"{near} > ? ORDER BY m.line, m.id LIMIT ?", transcript_id, line, neighbours)
    cited = _where(db, "m.transcript_id = ? AND m.line = ? ORDER BY m.id", transcript_id, line)
    return [*reversed(before), *cited, *following]


def last_uids(db: Database, transcript_id: int, number: int) -> dict[int, str]:
    """Of so many last lines, in order."""
    query = "SELECT DISTINCT line, uid FROM messages WHERE transcript_id = ? ORDER BY line DESC LIMIT ?"
    return dict(reversed(db.run(query, transcript_id, number)))


def of_turn(db: Database, row: MessageRow) -> list[MessageRow]:
    """From the user's message that led to it, up to their next. Where no user speaks, it is a turn by itself."""
    users = "FROM messages WHERE transcript_id = ? AND role = 'user' AND line"
    [(first,)] = db.run(f"SELECT max(line) {users} <= ?", row.transcript_id, row.line)
    [(following,)] = db.run(f"SELECT min(line) {users} > ?", row.transcript_id, row.line)
    lines = (row.line, row.line) if first is None or row.role == "log" else (first, (following or 2**62) - 1)
    return _where(db, "m.transcript_id = ? AND m.line BETWEEN ? AND ? ORDER BY m.line, m.id", row.transcript_id, *lines)


def derived_from_turn(db: Database, turn: Sequence[MessageRow]) -> list[MessageRow]:
    """What its session's sub-agents said meanwhile, and the client's later summaries."""
    session = "(t.agent, t.session) IN (SELECT agent, session FROM transcripts WHERE id = ?)"
    derived = "((t.is_helper = 1 AND m.dated BETWEEN ? AND ?) OR (m.role = 'summary' AND m.id > ?))"
    return _where(db, f"{session} AND {derived}", turn[0].transcript_id, turn[0].dated, turn[-1].dated, turn[-1].id)


def nearest_in_time(db: Database, transcript_id: int, at: float) -> MessageRow | None:
    order = "ORDER BY abs(m.at - ?), m.line LIMIT 1"
    return next(iter(_where(db, f"m.transcript_id = ? AND m.at + 0 IS NOT NULL {order}", transcript_id, at)), None)


def with_digest(db: Database, start: str) -> list[MessageRow]:
    return _where(db, "m.digest BETWEEN ? AND ? ORDER BY m.id LIMIT 20", start.ljust(16, "0"), start.ljust(16, "f"))


def with_ids(db: Database, ids: Sequence[int]) -> list[MessageRow]:
    return _where(db, f"m.id IN ({marks(ids)})", *ids) if ids else []


def first_requests(db: Database, transcript_id: int, limit: int) -> list[MessageRow]:
    spoken = "m.transcript_id = ? AND m.rewound = 0 AND m.role IN ('user', 'log')"
    return _where(db, f"{spoken} ORDER BY m.line, m.id LIMIT ?", transcript_id, limit)


def said_by_agent_with(db: Database, agent: str, needle: str, after_id: int, up_to_id: int) -> list[MessageRow]:
    """Replies and summaries that hold this lower-case text."""
    own = "m.role IN ('assistant', 'summary') AND m.kind IS NULL AND m.rewound = 0 AND m.same_as IS NULL"
    where = f"m.id > ? AND m.id <= ? AND {own} AND t.agent || '' = ? AND lower(m.text) LIKE ? ORDER BY m.id"
    return _where(db, where, after_id, up_to_id, agent, f"%{needle}%")


def calls_of(db: Database, result_ids: Sequence[int]) -> dict[int, MessageRow]:
    """By the id of each result, its call."""
    own = "c.transcript_id = r.transcript_id AND c.line <= r.line AND c.role = 'call' AND c.call_id = r.call_id"
    call = f"SELECT c.id FROM messages c WHERE {own} AND c.line > r.line - 1000 ORDER BY c.line DESC LIMIT 1"
    pairs = db.run(f"SELECT id, ({call}) FROM messages r WHERE id IN ({marks(result_ids)})", *result_ids)
    calls = {row.id: row for row in with_ids(db, [call_id for _, call_id in pairs if call_id])}
    return {result_id: calls[call_id] for result_id, call_id in pairs if call_id in calls}


def closing_replies(db: Database, message_ids: Sequence[int]) -> dict[int, int]:
    """By the id of each message, that of the agent's last reply before the user speaks again."""
    later = "transcript_id = m.transcript_id AND line > m.line AND line < m.line + 2000 AND rewound = 0"
    next_request = f"SELECT line FROM messages WHERE {later} AND role = 'user' ORDER BY line LIMIT 1"
    in_turn = f"transcript_id = m.transcript_id AND line > m.line AND line < coalesce(({next_request}), m.line + 2000)"
    reply = f"SELECT id FROM messages WHERE {in_turn} AND role = 'assistant' ORDER BY line DESC LIMIT 1"
    query = f"SELECT id, ({reply}) FROM messages m WHERE id IN ({marks(message_ids)})"
    return {asked: reply_id for asked, reply_id in db.run(query, *message_ids) if reply_id} if message_ids else {}


def next_failures(db: Database, message_ids: Sequence[int]) -> set[int]:
    """The first result with an error soon after each of these messages."""
    soon = "transcript_id = m.transcript_id AND line > m.line AND line < m.line + 60 AND kind = 'error'"
    first = f"SELECT id FROM messages WHERE {soon} ORDER BY line LIMIT 1"
    query = f"SELECT ({first}) FROM messages m WHERE id IN ({marks(message_ids)})"
    return {row[0] for row in db.run(query, *message_ids) if row[0]} if message_ids else set()


def with_tool_work(db: Database, transcript_ids: Collection[int]) -> set[int]:
    """Those of the transcripts that have a tool call among their first 60 messages."""
    first = "SELECT role FROM messages WHERE transcript_id = t.id ORDER BY line LIMIT 60"
    has_a_call = f"EXISTS (SELECT 1 FROM ({first}) AS first WHERE role = 'call')"
    query = f"SELECT id FROM transcripts t WHERE id IN ({marks(transcript_ids)}) AND {has_a_call}"
    return {row[0] for row in db.run(query, *transcript_ids)}


def followed_by_a_call(db: Database, ids: Sequence[int]) -> set[int]:
    later = "n.transcript_id = m.transcript_id AND n.line >= m.line AND (n.line > m.line OR n.id > m.id)"
    following = f"SELECT role FROM messages n WHERE {later} ORDER BY n.line, n.id LIMIT 1"
    query = f"SELECT id FROM messages m WHERE id IN ({marks(ids)}) AND ({following}) = 'call'"
    return {row[0] for row in db.run(query, *ids)}


def before_in_session(db: Database, agent: str, session: str, message_id: int | None) -> list[MessageRow]:
    """The last 300 that the session was told or did before that one, or before its end; the latest first."""
    own = "t.session = ? AND t.agent = ? AND t.is_helper = 0 AND m.role <> 'assistant' AND m.rewound = 0 AND m.id < ?"
    rows = _where(db, f"{own} ORDER BY m.id DESC LIMIT 300", session, agent, message_id or 2**62)
    earlier = f"{own} AND m.role = 'user' ORDER BY m.id DESC LIMIT 30"
    return rows + (_where(db, earlier, session, agent, rows[-1].id) if rows else [])


def last_said(db: Database, agent: str, limit: int, *, before: float = 2**40, not_in: str = "") -> list[MessageRow]:
    """By the user and the agent, outside the session `not_in`; the latest first."""
    said = "m.role IN ('user', 'assistant') AND m.rewound = 0 AND t.is_helper = 0 AND t.agent || '' = ?"
    where = f"m.at < ? AND {said} AND t.session <> ? ORDER BY m.at DESC, m.id DESC LIMIT ?"
    return _where(db, where, before, agent, not_in, limit)


def without_replaced(db: Database, rows: Sequence[MessageRow]) -> list[MessageRow]:
    """Leaves out each reply whose memory was replaced since, and the message before it. `rows` are in order."""
    query = "SELECT message_id FROM memories m JOIN pointers ON memory_id = m.id WHERE replaced_by IS NOT NULL"
    replaced = {message_id for (message_id,) in db.run(query)}
    return [row for place, row in enumerate(rows) if replaced.isdisjoint(each.id for each in rows[place : place + 2])]


def calls_naming(db: Database, agent: str, needle: str) -> list[tuple[str, str, str]]:
    """The edits and shell commands that hold this text, each as its session, kind and text."""
    return db.run(
        "SELECT t.session, m.kind, m.text FROM messages m JOIN transcripts t ON t.id = m.transcript_id "
        "WHERE m.kind IN ('edit', 'shell') AND t.agent = ? AND replace(m.text, ?, '') <> m.text",
        *(agent, needle),
    )


def latest_calls(db: Database, agent: str, among: int) -> list[tuple[MessageRow, MessageRow]]:
    """The calls that succeeded among the last so many messages, each with its result; the latest first."""
    recent = "m.id > (SELECT max(id) FROM messages) - ?"
    rows = _where(db, f"{recent} AND t.agent = ? AND m.same_as IS NULL ORDER BY m.id DESC", among, agent)
    results = {(row.transcript_id, row.call_id): row for row in rows if row.role == "result" and row.kind == "ok"}
    calls = (row for row in rows if row.role == "call" and row.kind in ("shell", "other"))
    return [(call, results[key]) for call in calls if (key := (call.transcript_id, call.call_id)) in results]


def _where(db: Database, condition: str, *values: object) -> list[MessageRow]:
    return [MessageRow(*row) for row in db.run(f"{_SELECT} WHERE {condition}", *values)]
