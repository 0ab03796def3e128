"""What the fuzzer starts from, and how it changes JSON."""

import json
import random
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RECORDED = ROOT / "tests/data"
DATABASES = {"opencode": "opencode/opencode.db", "openclaw": "openclaw/openclaw-agent.sqlite"}
ODD_VALUES = (
    *(None, True, -1, 0, 2**70, 1e308),
    *("", "\0", "\ud800", "a\n## b", "9999-99-99", "0001-01-01", "é" * 2000),
    *([], {}, [[]], {"": None}, [None]),
)
REPLIES = (
    "Done.\n\nRemember (rule): Use pnpm here, never npm.",
    "- **Remember (lesson, replaces 3f2a9c1e):** The pump is loud when `intake` is blocked.\r\n",
    "```\nRemember: code\n```\n> Remember: quoted\n1. 📌 _Remember_（决定）：用甲，不用乙。 (replaces 0a1b2c3d)",
    "Remember (rule, when app/[id]/*.ts): Ask first.\nRemember (event; key trip, on 2 March): Ana sails.",
)
GUARD = """[[guard]]\ntool = "shell"\nmatch = 'refund (?P<order>\\d+)'\nkey = "refund:{order}"\n"""


def configurations() -> Iterator[bytes]:
    yield (ROOT / "examples/support/capsule.toml").read_bytes()
    for page in sorted((ROOT / "docs").glob("*.md")):
        yield from (part.partition(b"```")[0] for part in page.read_bytes().split(b"```toml\n")[1:])


def exports() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in sorted(ROOT.glob("tests/releases/*/export.jsonl")))
    yield b'[{"capsule_id": 7, "essence": "A", "context": {"date": "2 May 2026"}, "transcript_ref": "a#1"}]'


def replies() -> Iterator[bytes]:
    return map(str.encode, REPLIES)


def transcripts() -> Iterator[bytes]:
    for path in sorted(RECORDED.rglob("*-*.jsonl")):
        first, *rest = (line for line in path.read_bytes().splitlines(keepends=True) if len(line) < 3000)
        yield from (b"".join([first, *rest[start : start + 12]]) for start in range(0, len(rest), 12))
    yield from map(
        Path.read_bytes, (ROOT / "examples/ships_log/stormy_night.md", *sorted(RECORDED.glob("histories/*")))
    )
    call = {"id": "1", "function": {"name": "send", "arguments": "{}"}}
    said = {"role": "user", "name": "A", "content": "I decided it.", "timestamp": "2026-03-02", "tool_calls": [call]}
    turn = {"uuid": "m", "parent_message_uuid": "r", "sender": "human", "text": "Hi", "created_at": "2026-03-02"}
    message = {"id": "m", "author": {"role": "user"}, "create_time": 1.7e9, "content": {"parts": ["Hi"]}}
    node = {"id": "m", "parent": None, "children": [], "message": message | {"metadata": {}}}
    documents = (
        *(said, [said], {"messages": [said]}),
        [{"uuid": "c", "name": "t", "chat_messages": [turn | {"attachments": [{"extracted_content": "x"}]}]}],
        [{"conversation_id": "c", "title": "t", "current_node": "m", "mapping": {"m": node}}],
        *([said, {"role": "assistant", "content": reply}] for reply in REPLIES),
    )
    yield from (json.dumps(each).encode() + b"\n" for each in documents)


def cues() -> Iterator[bytes]:
    yield b"git push --force, `npm publish`\ncd web && git -C . push --force"
    yield b"db/**/*.sql or app/[id]/\ncat ./db/v2/a.sql"


def messages() -> Iterator[bytes]:
    asked = {"role": "user", "name": "Ana", "content": "Send it.", "timestamp": "2026-03-02"}
    function = {"name": "send", "arguments": '{"to": "Ana"}'}
    use = {"type": "tool_use", "id": "1", "name": "Bash", "input": {"command": "ls"}}
    calls = (
        [{"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}, {"role": "tool", "content": "ok"}],
        [{"type": "function_call", "call_id": "1", **function}, {"type": "function_call_output", "output": "ok"}],
        [{"role": "assistant", "content": [use]}, {"role": "user", "content": [{"type": "tool_result"}]}],
        [],
    )
    for called, reply in zip(calls, REPLIES, strict=True):
        yield json.dumps([asked, *called, {"role": "assistant", "content": [{"type": "text", "text": reply}]}]).encode()
    yield from replies()


def instructions() -> Iterator[bytes]:
    yield b"# Shop\r\n@AGENTS.md `@input`\r\n<!-- old -->\r\n1. **Prices** are whole pence. Be brief.\r\n"
    yield b"<!-- capsule share: begin -->\n- Ask. (When: `rm`) <!-- memory 3f2a9c1e -->\n<!-- capsule share: end -->"


def auto_memories() -> Iterator[bytes]:
    front = b"---\nname: tides\nmetadata:\n  type: reference\n  modified: 2026-04-01T09:00:00Z\n---\n"
    yield from (front + body for body in (b"Use the almanac.\n\n**Why:** it is right.\n", b"<private>A</private> b\n"))


def copilot_events() -> Iterator[bytes]:
    started = {"content": "<command started in background with shellId: 0>"}
    events = {
        "session.start": {"sessionId": "s", "context": {"cwd": "/shop", "branch": "main"}},
        "user.message": {"content": "Refund order 88.", "source": None},
        "tool.execution_start": {"toolCallId": "1", "toolName": "bash", "arguments": {"command": "refund 88"}},
        "tool.execution_complete": {"toolCallId": "1", "success": True, "result": started, "error": None},
        "system.notification": {"content": "It has ended.", "kind": {"shellId": "0", "exitCode": 0}},
        "assistant.message": {"content": REPLIES[0]},
        "session.title_changed": {"title": "Refunds"},
        "session.compaction_complete": {"success": True, "summaryContent": "Order 88 is refunded."},
        "session.snapshot_rewind": {"upToEventId": "assistant.message"},
    }
    records = ({"type": kind, "data": data, "id": kind, "timestamp": "2026-03-02"} for kind, data in events.items())
    yield "".join(json.dumps(record) + "\n" for record in records).encode()


def payloads() -> Iterator[bytes]:
    call = {"tool_name": "Bash", "tool_input": {"command": "refund 88"}}
    result = {"result_type": "success", "text_result_for_llm": "<shellId: 0 completed with exit code 0>"}
    helper = {"agent_id": "h", "parent_agent_id": "s", "prompt": "Tidy rates.py"}
    for events in (
        {"SessionStart": {"source": "new"}, "UserPromptSubmit": {"prompt": "Refund order 88."}},
        {"PreToolUse": call, "PostToolUse": call | {"tool_result": result}},
        {"PreToolUse": call, "PostToolUseFailure": call | {"error": "Denied"}, "Stop": {"transcript_path": "none"}},
        {"PreToolUse": {"tool_name": "Agent", "tool_input": helper}, "UserPromptSubmit": helper},
    ):
        whole = ({"hook_event_name": name, "session_id": "s", **fields} for name, fields in events.items())
        yield "\n".join(map(json.dumps, whole)).encode()


def settings() -> Iterator[bytes]:
    ours = {"matcher": "Bash", "hooks": [{"type": "command", "command": "capsule hook copilot"}]}
    hooks = {"Stop": [{"type": "command", "bash": "true"}, ours]}
    yield json.dumps({"version": 1, "hooks": hooks, "mcpServers": {"capsule": {"args": ["mcp"]}}}).encode()
    yield b"\xef\xbb\xbf// mine\r\n{hooks: {'Stop': [],}, /* none */\r\n}"


def rows() -> Iterator[bytes]:
    """Each row of the clients' databases, with the JSON in its columns opened up for changes."""
    for client, name in DATABASES.items():
        with closing(sqlite3.connect(f"{(RECORDED / name).as_uri()}?immutable=1", uri=True)) as db:
            db.row_factory = sqlite3.Row
            for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
                for number, row in enumerate(db.execute(f"SELECT * FROM {table} ORDER BY rowid")):
                    cells = {key: _opened(cell) for key, cell in dict(row).items() if isinstance(cell, str | int)}
                    yield f"{client} {table} {number}\n{json.dumps(cells)}\n".encode()


def mutated(data: bytes, chance: random.Random) -> bytes:
    """Puts an odd value somewhere in one line's JSON, which changes of single bytes seldom manage."""

    def changed(value: Any) -> Any:
        if not (isinstance(value, dict | list) and value) or chance.random() < 0.15:
            return chance.choice(ODD_VALUES)
        place = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value[place] = changed(value[place])
        return value

    lines = data.splitlines() or [b""]
    number = chance.choice([n for n, line in enumerate(lines) if line.startswith(b"{")] or range(len(lines)))
    try:
        lines[number] = json.dumps(changed(json.loads(lines[number]))).encode()
    except (ValueError, RecursionError):
        lines[number] = lines[number].partition(b"=")[0] + b"= " + json.dumps(chance.choice(ODD_VALUES)).encode()
    return b"\n".join(lines) + b"\n"


def _opened(cell: str | int) -> Any:
    return json.loads(cell) if isinstance(cell, str) and cell.startswith("{") else cell
