import json
import re

from helpers import Session, chat, on_both_stores

pytestmark = on_both_stores
MARK = "Zq7Zq7Zq7"
BODY = MARK + "x9Yw8Vu7Ts6Rq5Po4Nm3Lk2Ji1Hg"
SECRETS = [
    "AKIA" + MARK.upper() + "ABCDEFG",
    "ghp_" + BODY,
    "sk-ant-api03-" + BODY,
    "xoxb-1234567890-" + BODY,
    f"postgresql://me:{MARK}@db/shop",
    f"DB_PASSWORD={MARK}",
    f"AWS_SECRET_ACCESS_KEY={BODY}",
    f"Authorization: Bearer {BODY}",
]
KEY = f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----"
KEPT = ("9fceb02d0ae598e95dc970b74767f19372d61af8", "123e4567-e89b-12d3-a456-426614174000")
LINE = " ".join((*KEPT, *SECRETS))
TEXT = f"I decided on this because {LINE}\n{KEY}"


def plant_in_the_surroundings(site):
    site.git("init")
    site.git("commit", "--allow-empty", "-m", f"{SECRETS[1]} {SECRETS[5]}")
    site.database(
        "shop.db",
        f"CREATE TABLE tickets (id, status, body, password); INSERT INTO tickets VALUES (4471, 'open', '{TEXT}', "
        f"'{MARK}')",
    )
    site.write("app.log", TEXT)
    site.write("tasks.json", json.dumps([{"status": "open", "what": TEXT, "api_key": MARK}]))
    site.write(f"queue/{SECRETS[1]}.txt", TEXT)
    site.write("mine.py", f"def fail(request): raise ValueError({TEXT!r})")
    sources = [
        {"text": TEXT},
        {"file": "app.log"},
        {"source": "git"},
        {"source": "sql", "database": "shop.db", "query": "SELECT * FROM tickets"},
        {"source": "sql", "database": "shop.db", "query": f"SELECT {SECRETS[1]}"},
        {"source": "file", "path": "app.log"},
        {"source": "file", "path": "app.log", "limit": 2},
        {"source": "records", "path": "tasks.json"},
        {"source": "folder", "path": "queue"},
        {"source": "command", "command": "cat app.log"},
        {"source": "command", "command": f"echo {SECRETS[1]} >&2; false"},
        {"source": "python", "function": "mine.py:fail"},
    ]
    guard = {"tool": "shell", "match": r"send (?P<to>\S+)", "key": "send:{to}"}
    sections = ({"title": f"S{number} {SECRETS[1]}", **keys} for number, keys in enumerate(sources))
    site.configure(*sections, index={"app.log": LINE}, guard=[guard], recall={"model": "none"})


def plant_in_the_verbs(site, tmp_path):
    workspace = site.workspace
    session = Session(tmp_path).user(TEXT).agent(TEXT).tool("Bash", TEXT, command=f"curl -d x {TEXT}")
    session.tool("mcp__mail__send", TEXT, error=True, body=TEXT, password=MARK).tool("Write", file_path=SECRETS[1])
    export = [
        {"uuid": SECRETS[1], "name": LINE, "chat_messages": [{"uuid": SECRETS[2], "sender": "human", "text": TEXT}]}
    ]
    memory = {"essence": TEXT, "capsule_id": SECRETS[1], "context": {"password": MARK}, "transcript_ref": SECRETS[1]}
    files = {f"{SECRETS[2]}.jsonl": chat(TEXT, TEXT), "talk.md": TEXT, "conversations.json": json.dumps(export)}
    yield workspace.ingest(*(site.write(name, text) for name, text in files.items()))
    yield workspace.handoff(session.path)
    yield workspace.import_(site.write("bare.json", json.dumps(memory)))
    yield workspace.note("decision", TEXT, why=TEXT)
    yield workspace.remember(TEXT, key=SECRETS[1], tags=SECRETS, trajectory=LINE, context={"token": MARK, "a": TEXT})
    yield workspace.once(SECRETS[1], lambda: TEXT)
    yield workspace.release(workspace.claim(SECRETS[5]).key, TEXT)
    yield workspace.wake(), workspace.consolidate(), workspace.shadow(), workspace.shadow(drill=True), workspace.check()
    yield workspace.trace(f"ticket 4471 {LINE}", fix=True), workspace.recall(LINE), workspace.wake(), workspace.look()
    call = {"tool_name": "Bash", "tool_input": {"command": f"send {SECRETS[2]}"}, "tool_use_id": "1"}
    for payload in (
        {"hook_event_name": "PreToolUse", **call},
        {"hook_event_name": "PostToolUseFailure", "error": TEXT, **call},
        {"hook_event_name": "Stop", "transcript_path": str(session.path), "last_assistant_message": f"Well. {TEXT}"},
        {"hook_event_name": "Stop", "transcript_path": f"/{SECRETS[1]}"},
    ):
        yield site.run("hook", "claude-code", input=json.dumps(payload)).stdout
    yield site.run("show", SECRETS[1] + "x", status=2).stderr, site.run("doctor", status=1).stdout


def test_no_planted_secret_is_stored_or_printed(site, tmp_path):
    plant_in_the_surroundings(site)
    results = [*map(str, plant_in_the_verbs(site, tmp_path)), *site.workspace.export()]
    results.append(site.stored_bytes().decode(errors="replace"))
    leaks = [
        leak for text in results if MARK.lower() in text.lower() for leak in re.findall(f"(?is).{{0,70}}{MARK}", text)
    ]
    assert not leaks, "\n".join(map(repr, leaks))
    assert all(kept in site.workspace.notes("decision")[0].text and kept in site.said("user")[0] for kept in KEPT)
