"""The schema, as a step for each format of the store. A released step never changes: add the next one."""

from collections.abc import Callable

from capsulekit.errors import StoreError
from capsulekit.store.database import Database

MIGRATIONS: dict[int, str] = {
    5: """
        CREATE TABLE agents (
            agent {ordered_text} PRIMARY KEY, loop BIGINT NOT NULL, heartbeat_at DOUBLE PRECISION NOT NULL,
            open_loop BIGINT, ended_loop BIGINT NOT NULL, failure TEXT, token TEXT, host TEXT, pid BIGINT
        );
        CREATE TABLE notes (
            id {id}, agent TEXT NOT NULL, kind TEXT NOT NULL, text TEXT NOT NULL, why TEXT,
            written_at DOUBLE PRECISION NOT NULL, open_until DOUBLE PRECISION NOT NULL, closed_at DOUBLE PRECISION
        );
        CREATE INDEX notes_open ON notes (agent, kind, open_until);
        CREATE INDEX notes_observed ON notes (open_until) WHERE kind = 'observation';
        CREATE INDEX notes_time ON notes (written_at);
        CREATE TABLE readings (
            agent {ordered_text} NOT NULL, section {ordered_text} NOT NULL, read_at DOUBLE PRECISION NOT NULL,
            reading TEXT NOT NULL, PRIMARY KEY (agent, section)
        );
        CREATE TABLE actions (
            key {ordered_text} PRIMARY KEY, state TEXT NOT NULL, agent TEXT NOT NULL,
            changed_at DOUBLE PRECISION NOT NULL, detail TEXT NOT NULL, token TEXT NOT NULL, host TEXT, pid BIGINT,
            lease_until DOUBLE PRECISION NOT NULL, call TEXT
        );
        CREATE INDEX actions_latest ON actions (state, changed_at);
        CREATE TABLE action_events (
            id {id}, key TEXT NOT NULL, state TEXT NOT NULL, agent TEXT NOT NULL, changed_at DOUBLE PRECISION NOT NULL,
            detail TEXT NOT NULL
        );
        CREATE INDEX action_events_key ON action_events (key);
        CREATE TABLE counters (name {ordered_text} PRIMARY KEY, value BIGINT NOT NULL);
        CREATE TABLE transcripts (
            id {id}, name TEXT NOT NULL UNIQUE, agent TEXT NOT NULL, stem TEXT NOT NULL, session TEXT NOT NULL,
            is_helper BIGINT NOT NULL, first_position BIGINT NOT NULL, title TEXT, path TEXT NOT NULL,
            dated DOUBLE PRECISION NOT NULL, progress TEXT NOT NULL, forgotten BIGINT NOT NULL
        );
        CREATE INDEX transcripts_stem ON transcripts (stem);
        CREATE INDEX transcripts_session ON transcripts (session);
        CREATE TABLE messages (
            id {id}, transcript_id BIGINT NOT NULL, line BIGINT NOT NULL, role TEXT NOT NULL, at DOUBLE PRECISION,
            uid TEXT, speaker TEXT, kind TEXT, call_id TEXT, digest {ordered_text}, same_as BIGINT,
            dated DOUBLE PRECISION NOT NULL, rewound BIGINT NOT NULL DEFAULT 0, text TEXT NOT NULL
        );
        CREATE INDEX messages_line ON messages (transcript_id, line);
        CREATE INDEX messages_time ON messages (at);
        CREATE INDEX messages_digest ON messages (digest) WHERE digest IS NOT NULL;
        CREATE TABLE digests (
            agent {ordered_text} NOT NULL, session {ordered_text} NOT NULL, written_at DOUBLE PRECISION NOT NULL,
            summary TEXT NOT NULL, state TEXT, PRIMARY KEY (agent, session)
        );
        CREATE INDEX digests_latest ON digests (agent, written_at);
        CREATE TABLE memories (
            id {id}, capsule_id {ordered_text} NOT NULL UNIQUE, agent TEXT NOT NULL, shared BIGINT NOT NULL,
            essence TEXT NOT NULL, trajectory TEXT NOT NULL, context TEXT NOT NULL, dated DOUBLE PRECISION NOT NULL,
            written_at DOUBLE PRECISION NOT NULL, importance DOUBLE PRECISION NOT NULL, key TEXT, origin TEXT NOT NULL,
            fingerprint TEXT NOT NULL, state TEXT NOT NULL, uses BIGINT NOT NULL, used_at DOUBLE PRECISION
        );
        CREATE INDEX memories_fingerprint ON memories (fingerprint);
        CREATE INDEX memories_key ON memories (key, state) WHERE key IS NOT NULL;
        CREATE TABLE pointers (
            id {id}, memory_id BIGINT NOT NULL, ref TEXT NOT NULL, message_id BIGINT, UNIQUE (memory_id, ref)
        );
        CREATE INDEX pointers_message ON pointers (message_id);
        CREATE TABLE tags (memory_id BIGINT NOT NULL, tag {ordered_text} NOT NULL, PRIMARY KEY (memory_id, tag));
        CREATE TABLE forgotten (
            agent {ordered_text} NOT NULL, fingerprint {ordered_text} NOT NULL, PRIMARY KEY (agent, fingerprint)
        );
        CREATE TABLE backlog (message_id {number} PRIMARY KEY, agent TEXT NOT NULL, step BIGINT NOT NULL);
        CREATE INDEX backlog_step ON backlog (agent, step, message_id);
        CREATE TABLE passages (
            id {id}, agent TEXT, message_id BIGINT, memory_id BIGINT, transcript_id BIGINT, turn BIGINT,
            role TEXT NOT NULL, speaker TEXT, at DOUBLE PRECISION NOT NULL, start INTEGER NOT NULL,
            length INTEGER NOT NULL, traits BIGINT NOT NULL, embedded BIGINT NOT NULL, terms TEXT NOT NULL
        );
        CREATE INDEX passages_message ON passages (message_id) WHERE message_id IS NOT NULL;
        CREATE INDEX passages_memory ON passages (memory_id) WHERE memory_id IS NOT NULL;
        CREATE INDEX passages_turn ON passages (transcript_id, turn) WHERE transcript_id IS NOT NULL;
        CREATE INDEX passages_time ON passages (at, agent);
        CREATE TABLE vectors (
            id {id}, passage_id BIGINT NOT NULL UNIQUE, vector {bytes} NOT NULL, words {bytes} NOT NULL
        );
        CREATE TABLE settings (name {ordered_text} PRIMARY KEY, value TEXT NOT NULL);
        CREATE TABLE wakes (
            id {id}, agent TEXT NOT NULL, loop BIGINT NOT NULL, woken_at DOUBLE PRECISION NOT NULL, text TEXT NOT NULL,
            deliveries TEXT NOT NULL
        );
        CREATE INDEX wakes_agent ON wakes (agent, id);
        CREATE TABLE incidents (
            agent {ordered_text} NOT NULL, location {ordered_text} NOT NULL, lost {ordered_text} NOT NULL,
            place TEXT NOT NULL, table_name TEXT, fact TEXT NOT NULL, cause TEXT NOT NULL,
            saved_at DOUBLE PRECISION NOT NULL, PRIMARY KEY (agent, location, lost)
        )
    """,
    9: """
        ALTER TABLE notes ADD COLUMN session TEXT;
        CREATE TABLE sessions (
            agent {ordered_text} NOT NULL, session {ordered_text} NOT NULL, thread TEXT NOT NULL, continues TEXT,
            given TEXT, client TEXT, branch TEXT, folder TEXT, worktree TEXT, head TEXT, process TEXT,
            is_scripted BIGINT NOT NULL DEFAULT 0, is_slight BIGINT NOT NULL DEFAULT 0,
            in_loop BIGINT NOT NULL DEFAULT 0, started DOUBLE PRECISION, ended DOUBLE PRECISION,
            seen_at DOUBLE PRECISION, handed_off_at DOUBLE PRECISION, PRIMARY KEY (agent, session)
        );
        CREATE INDEX sessions_latest ON sessions (agent, handed_off_at) WHERE handed_off_at IS NOT NULL;
        CREATE INDEX sessions_process ON sessions (process, seen_at) WHERE process IS NOT NULL;
        ALTER TABLE notes ADD COLUMN shows_from DOUBLE PRECISION;
        ALTER TABLE memories ADD COLUMN pinned BIGINT NOT NULL DEFAULT 0;
        ALTER TABLE memories ADD COLUMN replaced_by {ordered_text};
        CREATE INDEX memories_pinned ON memories (id) WHERE pinned = 1;
        CREATE INDEX memories_replaced ON memories (replaced_by) WHERE replaced_by IS NOT NULL;
        UPDATE memories SET replaced_by = (
            SELECT capsule_id FROM memories later
            WHERE later.key = memories.key AND later.id > memories.id
                AND (later.agent = memories.agent OR later.shared + memories.shared = 2)
                AND later.shared >= memories.shared
            ORDER BY later.id LIMIT 1
        ) WHERE state = 'superseded';
        DROP INDEX IF EXISTS passages_waiting;
        CREATE INDEX passages_waiting ON passages ((memory_id IS NOT NULL), at, id) WHERE embedded = 0;
        DELETE FROM passages WHERE embedded = 2;
        INSERT INTO backlog
        SELECT m.id, t.agent, 0 FROM messages m JOIN transcripts t ON t.id = m.transcript_id
        WHERE m.role IN ('call', 'result') AND m.same_as IS NULL AND m.rewound = 0
            AND m.text <> '[removed after the retention period]'
        ON CONFLICT DO NOTHING;
        ALTER TABLE agents ADD COLUMN runner_seen_at DOUBLE PRECISION;
        ALTER TABLE memories ADD COLUMN hinted_at DOUBLE PRECISION;
        CREATE TABLE loops (
            id {id}, agent TEXT NOT NULL, loop BIGINT NOT NULL, began_at DOUBLE PRECISION NOT NULL,
            due_at DOUBLE PRECISION NOT NULL, ended_at DOUBLE PRECISION, failure TEXT, errors TEXT NOT NULL,
            tokens BIGINT, seen TEXT NOT NULL
        );
        CREATE INDEX loops_latest ON loops (agent, began_at);
        CREATE TABLE alerts (
            channel TEXT NOT NULL, problem TEXT NOT NULL, text TEXT NOT NULL, is_sent BIGINT NOT NULL,
            held_until DOUBLE PRECISION NOT NULL, PRIMARY KEY (channel, problem)
        )
    """,
    10: """
        ALTER TABLE memories ADD COLUMN author TEXT NOT NULL DEFAULT '';
        ALTER TABLE memories ADD COLUMN is_rule BIGINT NOT NULL DEFAULT 0;
        ALTER TABLE memories ADD COLUMN pinned_by TEXT;
        ALTER TABLE memories ADD COLUMN users_words TEXT;
        ALTER TABLE memories ADD COLUMN source TEXT;
        ALTER TABLE memories ADD COLUMN branch TEXT;
        ALTER TABLE memories ADD COLUMN commit_id TEXT;
        ALTER TABLE memories ADD COLUMN shows_from DOUBLE PRECISION;
        ALTER TABLE memories ADD COLUMN expires_at DOUBLE PRECISION;
        ALTER TABLE sessions ADD COLUMN earlier_branches TEXT;
        ALTER TABLE messages ADD COLUMN quotable TEXT;
        ALTER TABLE forgotten ADD COLUMN at DOUBLE PRECISION;
        ALTER TABLE notes ADD COLUMN memory_id BIGINT;
        CREATE INDEX notes_memory ON notes (memory_id) WHERE memory_id IS NOT NULL;
        ALTER TABLE settings RENAME TO old_settings;
        CREATE TABLE settings (
            name {ordered_text} NOT NULL, agent {ordered_text} NOT NULL, value TEXT NOT NULL, UNIQUE (name, agent)
        );
        ALTER TABLE memories ADD COLUMN cue TEXT;
        ALTER TABLE memories ADD COLUMN family TEXT;
        ALTER TABLE memories ADD COLUMN repeats BIGINT NOT NULL DEFAULT 0;
        ALTER TABLE memories ADD COLUMN is_merged BIGINT NOT NULL DEFAULT 0;
        CREATE INDEX memories_cued ON memories (id) WHERE cue IS NOT NULL;
        CREATE INDEX memories_family ON memories (family, capsule_id) WHERE family IS NOT NULL;
        CREATE INDEX memories_written ON memories (dated, agent, shared)
            WHERE author <> 'distiller' AND state = 'current';
        CREATE TABLE cues (cue BIGINT NOT NULL, memory_id BIGINT NOT NULL, PRIMARY KEY (cue, memory_id));
        CREATE TABLE code_changes (
            memory_id BIGINT NOT NULL, branch TEXT NOT NULL, name TEXT NOT NULL, commit_id TEXT NOT NULL, new_name TEXT,
            noted_at DOUBLE PRECISION NOT NULL, PRIMARY KEY (memory_id, branch, name)
        );
        ALTER TABLE agents ADD COLUMN runner_due_at DOUBLE PRECISION;
        ALTER TABLE agents ADD COLUMN runner_command TEXT;
        ALTER TABLE wakes ADD COLUMN session TEXT;
        ALTER TABLE wakes ADD COLUMN moment TEXT NOT NULL DEFAULT 'start';
        ALTER TABLE wakes ADD COLUMN why TEXT NOT NULL DEFAULT '';
        ALTER TABLE wakes ADD COLUMN memories TEXT NOT NULL DEFAULT '';
        CREATE INDEX wakes_moment ON wakes (agent, moment, id);
        CREATE INDEX wakes_session ON wakes (session);
        CREATE INDEX memories_dated ON memories (dated, id, state, agent, shared);
        CREATE INDEX memories_due ON memories (shows_from) WHERE shows_from IS NOT NULL;
        CREATE INDEX sessions_ended ON sessions (agent, ended, started);
        DROP TABLE IF EXISTS in_context;
        CREATE TABLE in_context (
            agent TEXT NOT NULL, session TEXT NOT NULL, helper TEXT NOT NULL, memory TEXT NOT NULL,
            moment TEXT NOT NULL, given_at DOUBLE PRECISION NOT NULL,
            PRIMARY KEY (agent, session, helper, memory, moment)
        );
        CREATE INDEX in_context_age ON in_context (given_at);
        DELETE FROM vectors WHERE length(words) % 2 = 0 OR length(vector) > (SELECT min(length(vector)) FROM vectors);
        UPDATE passages SET embedded = 0 WHERE embedded = 1 AND NOT EXISTS (
            SELECT 1 FROM vectors WHERE passage_id = passages.id
        )
    """,
}


def migrate(db: Database, also: Callable[[], None] = lambda: None) -> None:
    """Applies the missing steps together with their record, so that a crash leaves all or none.

    `also` takes in what an earlier release kept outside the store, within the same transaction.
    """
    if _version(db) == max(MIGRATIONS):
        return
    with db.writing():
        db.run("CREATE TABLE IF NOT EXISTS migrations (number BIGINT PRIMARY KEY, applied_at DOUBLE PRECISION)")
        missing = [number for number in MIGRATIONS if number > _version(db)]
        for number in missing:
            for statement in (*MIGRATIONS[number].format_map(db.column_types).split(";"), *db.own_steps[number]):
                db.run(statement)
            db.run("INSERT INTO migrations VALUES (?, ?)", number, db.now())
        if db.has_table("old_settings"):
            from capsulekit.store.old_records import upgrade_all

            upgrade_all(db)
        if missing:
            also()


def born(db: Database) -> float:
    """When the store was made, which tells it from any other."""
    return float(db.run("SELECT applied_at FROM migrations ORDER BY number LIMIT 1")[0][0])


def _version(db: Database) -> int:
    version = db.run("SELECT coalesce(max(number), 0) FROM migrations")[0][0] if db.has_table("migrations") else 0
    if version > max(MIGRATIONS):
        raise StoreError(
            f"the store has format {version}, and this capsulekit reads up to {max(MIGRATIONS)}. "
            "Upgrade capsulekit; the store was not changed."
        )
    return int(version)
