"""Refuses a process of release 0.1 that connected before the upgrade, and so has not looked at the format since.

It may still record how an action or a loop ended. The first release's connections are known by their settings.
"""

_ITS_PRAGMAS = "(SELECT * FROM pragma_fullfsync) = 1 AND (SELECT * FROM pragma_journal_size_limit) = -1"
_REFUSAL = "the store was upgraded by a later capsulekit, so nothing was changed; upgrade and restart this process"
_LATER_LOOP = 'NEW."loop" > coalesce((SELECT max("loop") FROM agents WHERE agent = NEW.agent), 0)'
_REFUSED = {
    "INSERT ON agents": f"NEW.open_loop IS NOT NULL OR {_LATER_LOOP}",
    "INSERT ON actions": "NEW.state = 'running'",
    "UPDATE ON actions": "NEW.state = 'running' AND OLD.token <> NEW.token",
    **dict.fromkeys((f"INSERT ON {table}" for table in ("notes", "memories", "settings", "transcripts")), "1 = 1"),
    "UPDATE ON transcripts": "1 = 1",
}

IN_SQLITE = [
    f"CREATE TRIGGER refusal_{number} BEFORE {event} WHEN ({condition}) "
    f"AND {_ITS_PRAGMAS} BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
    for number, (event, condition) in enumerate(_REFUSED.items())
]
IN_POSTGRES = [
    statement
    for number, (event, condition) in enumerate(_REFUSED.items())
    for statement in (
        f"CREATE FUNCTION refusal_{number}() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN IF {condition} THEN RAISE '{_REFUSAL}'; END IF; RETURN NEW; END $$",
        f"CREATE TRIGGER refusal_{number} BEFORE {event} FOR EACH ROW "
        f"WHEN (current_setting('application_name') = 'capsulekit') EXECUTE FUNCTION refusal_{number}()",
    )
]
