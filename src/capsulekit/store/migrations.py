"""The schema, as numbered steps. A released step never changes: add the next one."""

from capsulekit.errors import StoreError
from capsulekit.store.database import Database

MIGRATIONS: dict[int, str] = {
    1: """
        CREATE TABLE agents (
            agent TEXT PRIMARY KEY, loop BIGINT NOT NULL, heartbeat_at DOUBLE PRECISION NOT NULL, open_loop BIGINT,
            ended_loop BIGINT NOT NULL, failure TEXT, token TEXT, host TEXT, pid BIGINT
        );
        CREATE TABLE notes (
            id {id}, agent TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, why TEXT,
            written_at DOUBLE PRECISION NOT NULL, open_until DOUBLE PRECISION NOT NULL, closed_at DOUBLE PRECISION
        );
        CREATE INDEX notes_open ON notes (agent, kind, open_until);
        CREATE TABLE readings (
            agent TEXT NOT NULL, section TEXT NOT NULL, read_at DOUBLE PRECISION NOT NULL, reading TEXT NOT NULL,
            PRIMARY KEY (agent, section)
        )
    """,
    2: """
        CREATE TABLE actions (
            key TEXT PRIMARY KEY, state TEXT NOT NULL, agent TEXT NOT NULL, changed_at DOUBLE PRECISION NOT NULL,
            detail TEXT NOT NULL, token TEXT NOT NULL, host TEXT, pid BIGINT, lease_until DOUBLE PRECISION NOT NULL,
            call TEXT
        );
        CREATE INDEX actions_latest ON actions (state, changed_at);
        CREATE TABLE action_events (
            id {id}, key TEXT NOT NULL, state TEXT NOT NULL, agent TEXT NOT NULL, changed_at DOUBLE PRECISION NOT NULL,
            detail TEXT NOT NULL
        );
        CREATE INDEX action_events_key ON action_events (key);
        CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL)
    """,
    3: """
        CREATE TABLE transcripts (
            id {id}, name TEXT NOT NULL UNIQUE, agent TEXT NOT NULL, stem TEXT NOT NULL, session TEXT NOT NULL,
            is_helper BIGINT NOT NULL, first_position BIGINT NOT NULL, title TEXT, path TEXT NOT NULL,
            dated DOUBLE PRECISION NOT NULL, progress TEXT NOT NULL, forgotten BIGINT NOT NULL
        );
        CREATE INDEX transcripts_stem ON transcripts (stem);
        CREATE INDEX transcripts_session ON transcripts (session);
        CREATE TABLE messages (
            id {id}, transcript_id BIGINT NOT NULL, line BIGINT NOT NULL, role TEXT NOT NULL, at DOUBLE PRECISION,
            uid TEXT, speaker TEXT, kind TEXT, call_id TEXT, digest TEXT, same_as BIGINT,
            rewound BIGINT NOT NULL DEFAULT 0, text TEXT NOT NULL
        );
        CREATE INDEX messages_line ON messages (transcript_id, line);
        CREATE INDEX messages_time ON messages (at);
        CREATE INDEX messages_digest ON messages (digest) WHERE digest IS NOT NULL;
        CREATE TABLE digests (
            agent TEXT NOT NULL, session TEXT NOT NULL, written_at DOUBLE PRECISION NOT NULL, summary TEXT NOT NULL,
            state TEXT, PRIMARY KEY (agent, session)
        );
        CREATE INDEX digests_latest ON digests (agent, written_at)
    """,
}


def migrate(db: Database) -> None:
    """Applies the missing steps together with their record, so that a crash leaves all or none."""
    if _version(db) == max(MIGRATIONS):
        return
    with db.writing():
        db.run("CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY, applied_at DOUBLE PRECISION)")
        for number in range(_version(db) + 1, max(MIGRATIONS) + 1):
            for statement in MIGRATIONS[number].format_map(db.column_types).split(";"):
                db.run(statement)
            db.run("INSERT INTO migrations VALUES (?, ?)", number, db.now())


def _version(db: Database) -> int:
    version = db.run("SELECT coalesce(max(number), 0) FROM migrations")[0][0] if db.has_table("migrations") else 0
    if version > max(MIGRATIONS):
        raise StoreError(
            f"the store has format {version}, and this capsulekit reads up to {max(MIGRATIONS)}. "
            "Upgrade capsulekit; the store was not changed."
        )
    return int(version)
