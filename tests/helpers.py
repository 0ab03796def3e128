import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import psutil
import pytest
import tomlkit

import capsulekit

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
CAPSULE = [sys.executable, "-m", "capsulekit"]
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public data is not beside this checkout")


class Site:
    """A workspace in a temporary folder, and the ways a user reaches it."""

    def __init__(self, home):
        self.home = home
        home.mkdir(exist_ok=True)
        self.configure()
        self.workspace = capsulekit.init(home)

    def configure(self, *sections, **tables):
        document = {"agent": {"name": "support", "others": ["billing"]}, **tables}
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
        options = {"cwd": self.home, "input": "", **options}
        done = subprocess.run([*CAPSULE, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options)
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

    def stored_bytes(self):
        files = [*(self.home / ".capsule").rglob("*"), self.home / ".capsule.md", self.home / ".loop-handoff.md"]
        return b"".join(file.read_bytes() for file in files if file.is_file())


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
