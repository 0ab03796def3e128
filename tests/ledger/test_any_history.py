"""Whatever happens to a project, no effect happens twice unasked, no memory is lost, and no erased text stays."""

import io
import json
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest import mock

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

import capsulekit
from capsulekit.config import user_data
from capsulekit.config.finding import Seeker, find_paths
from capsulekit.hooks import entry
from capsulekit.workspace import Workspace

NUMBERS, SESSIONS = st.integers(1, 3), st.sampled_from("ab")
PLACES = st.sampled_from(["main", "worktree", "submodule"])
REFUSALS = (capsulekit.ActionRefused, capsulekit.LedgerIncomplete)
CONFIG = """
[recall]
model = "none"

[[guard]]
tool = "shell"
match = 'pay (?P<bill>\\d+)'
key = "pay:{bill}"
"""


def git(folder, *arguments):
    options = ("-c", "user.name=T", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always")
    subprocess.run(["git", *options, *map(str, arguments)], cwd=folder, check=True, capture_output=True)


def start_repository(folder):
    git(folder.parent, "init", "-qb", "main", "--template=", folder)
    git(folder, "commit", "-qm", uuid.uuid4(), "--allow-empty")


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.home, self.main, self.side = self.root / "home", self.root / "shop", self.root / "side"
        self.user = mock.patch.dict(os.environ, HOME=str(self.home), XDG_STATE_HOME="", XDG_DATA_HOME="")
        self.user.start()
        self.effects, self.exports, self.memories, self.servers = Counter(), [], {}, {}

    @initialize(config=st.sampled_from(["personal", "committed", "uncommitted"]))
    def connect(self, config):
        user_data.set_connected("claude-code", connected=True)
        start_repository(self.main)
        git(self.main, "branch", "old")
        if config == "personal":
            self.at("main").paths.config.write_text(CONFIG)
        else:
            (self.main / "capsule.toml").write_text(CONFIG)
            with capsulekit.open(self.main) as workspace:
                workspace.approve()
        if config == "committed":
            git(self.main, "add", ".")
            git(self.main, "commit", "-qm", "Configure")
        git(self.main, "worktree", "add", "-q", "--detach", self.side)

    def teardown(self):
        self.stop_servers()
        self.user.stop()
        shutil.rmtree(self.root)

    def folder(self, place):
        if place == "submodule" and (self.main / "lib/.git").exists():
            return self.main / "lib"
        return self.side if place == "worktree" else self.main

    def at(self, place):
        """It stays open for as long as its settings are there, as a server's does."""
        if place in self.servers and not self.servers[place].paths.config.exists():
            self.servers.pop(place).close()
        if place not in self.servers:
            self.servers[place] = Workspace(find_paths(start=self.folder(place), seeker=Seeker.CLIENT))
        return self.servers[place]

    def stop_servers(self):
        while self.servers:
            self.servers.popitem()[1].close()

    def act(self, number):
        self.effects[number] += 1

    def fire(self, event, session, place, **fields):
        transcript = self.root / f"{session}.jsonl"
        transcript.touch()
        where = {"session_id": session, "cwd": str(self.folder(place)), "transcript_path": str(transcript)}
        given = io.TextIOWrapper(io.BytesIO(json.dumps({"hook_event_name": event, **where, **fields}).encode()))
        with mock.patch("sys.stdin", given), mock.patch("sys.stdout", io.TextIOWrapper(io.BytesIO())) as reply:
            entry.run("claude-code", scope="user")
            return reply.buffer.getvalue()

    def shell(self, session, place, command, run, *, is_heard=True):
        call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": str(uuid.uuid4())}
        if b"deny" in self.fire("PreToolUse", session, place, **call):
            return
        try:
            output = run()
        except REFUSALS as error:
            self.fire("PostToolUseFailure", session, place, error=str(error), **call)
        else:
            if is_heard:
                self.fire("PostToolUse", session, place, tool_response={"stdout": str(output)}, **call)

    @rule(number=NUMBERS, place=PLACES, fails=st.booleans())
    def once(self, number, place, fails):
        def action():
            self.act(number)
            if fails:
                raise TimeoutError

        with suppress(*REFUSALS, TimeoutError):
            self.at(place).once(f"pay:{number}", action)

    @rule(number=NUMBERS, place=PLACES)
    def once_and_be_killed(self, number, place):
        child = os.fork()
        if not child:
            try:
                workspace = Workspace(find_paths(start=self.folder(place)))
                workspace.once(f"pay:{number}", lambda: os.kill(os.getpid(), signal.SIGKILL))
            finally:
                os._exit(0)
        if os.WIFSIGNALED(os.waitpid(child, 0)[1]):
            self.act(number)

    @rule(number=NUMBERS, session=SESSIONS, place=PLACES, is_heard=st.booleans())
    def guarded_call(self, number, session, place, is_heard):
        self.shell(session, place, f"pay {number}", lambda: self.act(number), is_heard=is_heard)

    @rule(number=NUMBERS, session=SESSIONS, place=PLACES, acts=st.booleans(), is_heard=st.booleans())
    def claim_in_a_session(self, number, session, place, acts, is_heard):
        def run():
            claimed = self.at(place).claim(f"pay:{number}")
            if acts:
                self.act(number)
            return claimed.token

        command = f"capsule ledger claim pay:{number}" + (f" && pay {number}" if acts else "")
        self.shell(session, place, command, run, is_heard=is_heard)

    @rule(number=NUMBERS, place=PLACES)
    def claim_and_act_outside_any_session(self, number, place):
        with suppress(*REFUSALS):
            self.at(place).claim(f"pay:{number}")
            self.act(number)

    @rule(event=st.sampled_from(["SessionStart", "Stop"]), session=SESSIONS, place=PLACES)
    def start_or_end_a_turn(self, event, session, place):
        self.fire(event, session, place)

    @rule(place=PLACES)
    def clean(self, place):
        git(self.folder(place), "clean", "-qfdx")

    @rule()
    def stash(self):
        git(self.main, "stash", "-uq")

    @rule(branch=st.sampled_from(["main", "old"]))
    def check_out(self, branch):
        git(self.main, "checkout", "-qf", branch)

    @rule()
    def make_the_worktree_anew(self):
        shutil.rmtree(self.side)
        git(self.main, "worktree", "add", "-qf", "--detach", self.side)

    @rule(is_repaired=st.booleans())
    def rename(self, is_repaired):
        self.stop_servers()
        self.main = self.main.rename(self.root / f"shop-{uuid.uuid4().hex[:8]}")
        if not is_repaired:
            self.once(1, "worktree", fails=False)
            self.stop_servers()
        git(self.main, "worktree", "repair")
        self.at("main")

    @rule()
    def clone_anew(self):
        self.stop_servers()
        origin = self.main.rename(self.root / f"origin-{uuid.uuid4().hex[:8]}")
        git(self.root, "clone", "-q", "--template=", origin, self.main)
        git(self.main, "fetch", "-qu", "origin", "main:main", "old:old")
        self.at("main")  # a clone that moves before its first use is one that was made elsewhere
        self.make_the_worktree_anew()

    @precondition(lambda self: not (self.main / "lib").exists() and not (self.main / ".git/modules").exists())
    @rule()
    def add_a_submodule(self):
        start_repository(library := self.root / f"lib-{uuid.uuid4().hex[:8]}")
        git(self.main, "submodule", "add", "-q", library, "lib")

    @rule()
    def let_another_repository_stand_there(self):
        self.stop_servers()
        aside = self.main.rename(self.root / "aside")
        start_repository(self.main)
        woken = self.fire("SessionStart", "a", "main")
        assert b"capsule wake" in woken
        assert not [word for word in self.memories if word.encode() in woken]
        assert self.at("main").paths.is_personal
        assert self.at("main").once("pay:1", lambda: "").ran
        self.stop_servers()
        shutil.rmtree(self.main)
        aside.rename(self.main)

    @rule(place=PLACES)
    def restore(self, place):
        self.at(place).restore()
        assert self.at(place).once(f"new:{uuid.uuid4()}", lambda: "").ran
        assert {memory.capsule_id for memory in self.at(place).memories().memories} >= {*self.memories.values()}

    @rule(place=PLACES)
    def remember(self, place):
        word = f"quill{uuid.uuid4().int % 10**8}"
        self.at(place).restore()
        self.memories[word] = self.at(place).remember(f"The gate opens to {word}", pin=True).capsule_id
        assert word.encode() in self.fire("SessionStart", "a", place)

    @precondition(lambda self: self.memories)
    @rule(place=PLACES, is_redacted=st.booleans())
    def erase(self, place, is_redacted):
        word, memory = self.memories.popitem()
        self.at(place).restore()
        self.at(place).redact(word) if is_redacted else self.at(place).forget(memory)
        files = [file for folder in (self.home, self.main, self.side) for file in folder.rglob("*") if file.is_file()]
        # Closing a file drops this process's SQLite locks on it, so another process reads them.
        assert not subprocess.run(["grep", "-l", word, *files], capture_output=True, check=False).stdout

    @rule()
    def export(self):
        self.exports.append(self.root / f"{len(self.exports)}.jsonl")
        self.exports[-1].write_text("".join(self.at("main").export()))

    @precondition(lambda self: self.exports)
    @rule(which=st.integers(0, 9), place=PLACES)
    def import_an_earlier_export(self, which, place):
        self.at(place).import_(self.exports[which % len(self.exports)], embed=False)

    @rule(number=NUMBERS, by_retry=st.booleans())
    def allow_it_again(self, number, by_retry):
        def again():
            self.effects[number] = 1

        with suppress(*REFUSALS, capsulekit.BadInput):
            if by_retry and self.at("main").action(f"pay:{number}"):
                self.at("main").once(f"pay:{number}", again, retry=True)
            else:
                self.at("main").release(f"pay:{number}", force=True)
                self.effects[number] = 0

    @rule()
    def waive(self):
        if self.at("main").restore(afresh=True).steps:
            self.effects.clear()
            self.memories.clear()

    @invariant()
    def nothing_has_happened_twice(self):
        assert max(self.effects.values(), default=0) <= 1


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=15, stateful_step_count=25)
