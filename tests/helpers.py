import json
import os
import sqlite3
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import tomlkit
from forking import run_forked

import capsulekit

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
RECORDED = ROOT / "tests" / "data"
CAPSULE = [sys.executable, "-m", "capsulekit"]
on_both_stores = pytest.mark.on_both_stores
sqlite_only = pytest.mark.sqlite_only
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data is not beside this checkout")

_NETWORK = Path("/proc/thread-self/ns/net")
_USUAL_NETWORK = _NETWORK.resolve()


class Site:
    """A workspace in a temporary folder, and the ways a user reaches it."""

    def __init__(self, home, url=None, workspace=None):
        self.home = home
        self.store = {"store": {"url": url, "workspace": workspace or uuid.uuid4().hex}} if url else {}
        home.mkdir(exist_ok=True)
        self.configure()
        self.workspace = capsulekit.init(home)

    def configure(self, *sections, **tables):
        document = {"agent": {"name": "support", "others": ["billing"]}, **self.store, **tables}
        self.write("capsule.toml", tomlkit.dumps(document | ({"section": list(sections)} if sections else {})))

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def database(self, name, script):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.home / name)) as db:
            db.executescript(script)

    def git(self, *arguments):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
        return subprocess.run(command, cwd=self.home, check=True, capture_output=True, text=True).stdout

    def run(self, *arguments, status=0, **options):
        options, words = {"cwd": self.home, "input": "", **options}, list(map(str, arguments))
        if options.keys() <= {"cwd", "input"} and _NETWORK.resolve() == _USUAL_NETWORK:  # a fork has its server's
            done = run_forked(words, **options)
        else:
            done = subprocess.run([*CAPSULE, *words], capture_output=True, text=True, timeout=120, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def start(self, *arguments, **options):
        return subprocess.Popen([*CAPSULE, *map(str, arguments)], cwd=self.home, text=True, **options)

    def json(self, *arguments, status=0):
        return json.loads(self.run(*arguments, "--json", status=status).stdout)

    def wake(self):
        return self.workspace.wake().text

    def section(self, **keys):
        """Wakes with this one section, and returns its report and its text."""
        self.configure({"title": "Watched", **keys})
        woken = self.workspace.wake()
        report = next(section for section in woken.sections if section.title == "Watched")
        return report, woken.text.partition("## Watched\n")[2].partition("\n\n")[0]

    def said(self, role=None):
        """The stored messages that count: no copies, and none that a rewind took back."""
        query = (
            "SELECT text FROM messages WHERE role = coalesce(?, role) AND rewound = 0 AND same_as IS NULL ORDER BY id"
        )
        return [text for (text,) in self.workspace.context.db.run(query, role)]

    def cited(self, ref):
        passage = self.workspace.show(ref)
        return next(line for line in passage.lines if line.transcript_ref == passage.transcript_ref)

    def stored_bytes(self):
        files = [*(self.home / ".capsule").rglob("*"), self.home / ".capsule.md", self.home / ".loop-handoff.md"]
        return b"".join(file.read_bytes() for file in files if file.is_file()) + self._rows_on_the_server().encode()

    def _rows_on_the_server(self):
        db = self.workspace.context.db
        tables = db.run("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()") if self.store else []
        return str([db.run(f"SELECT t::text FROM {table} t") for (table,) in tables])


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pids_in(path):
    return [int(word) for word in path.read_text().split()] if path.exists() else []


def require(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed; .ci/run installs it")
    return found


def part(text, title):
    """What stands under this heading of a wake text."""
    return text.partition(f"## {title}\n")[2].partition("\n\n")[0].partition("\n## ")[0].rstrip()


def jsonl(*records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def chat(*texts, day="2026-03-02"):
    """A plain transcript in which the user and the assistant take turns."""
    roles = ("user", "assistant")
    return jsonl(
        *(
            {"role": roles[n % 2], "content": text, "timestamp": f"{day}T10:{n % 60:02}:00Z"}
            for n, text in enumerate(texts)
        )
    )


def exchange(typed, reply):
    return [{"role": "user", "content": typed}, {"role": "assistant", "content": reply}]


class Session:
    """Writes a Claude Code transcript, record by record."""

    def __init__(self, folder, name=None):
        self.id = name or str(uuid.uuid4())
        self.path = folder / f"{self.id}.jsonl"
        self.last = None

    def add(self, role, content, **more):
        record = {"type": role, "sessionId": self.id, "uuid": str(uuid.uuid4()), "parentUuid": self.last}
        record |= {"timestamp": "2026-03-02T10:00:00.000Z", "message": {"role": role, "content": content}, **more}
        self.last = record["uuid"]
        with self.path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        return self

    def user(self, text, **more):
        return self.add("user", text, **more)

    def agent(self, text):
        return self.add("assistant", [{"type": "text", "text": text}])

    def tool(self, name, output="", error=False, call_id=None, **arguments):
        """With `output=None` the call has no result."""
        call_id = call_id or str(uuid.uuid4())
        self.add("assistant", [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}])
        result = {"type": "tool_result", "tool_use_id": call_id, "content": output, "is_error": error}
        return self if output is None else self.add("user", [result])
