"""Whatever happens around it, no effect happens twice unless someone has said that it may."""

import io
import json
import os
import shutil
import signal
import tempfile
import uuid
from collections import Counter
from contextlib import suppress
from pathlib import Path
from unittest import mock

from helpers import Site
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import capsulekit
from capsulekit.hooks import entry

NUMBERS, SESSIONS, PLACES = st.integers(1, 3), st.sampled_from("ab"), st.integers(0, 1)
REFUSALS = (capsulekit.ActionRefused, capsulekit.LedgerIncomplete)


class History(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp()).resolve()
        self.site = Site(self.root / "main")
        guard = {"tool": "shell", "match": r"pay (?P<bill>\d+)", "key": "pay:{bill}"}
        self.site.configure(guard=[guard], recall={"model": "none"})
        self.site.git("init", "-q")
        self.site.git("add", ".")
        self.site.git("commit", "-qm", "Start")
        self.site.git("worktree", "add", "-q", "../side")
        self.folders = [self.site.home, self.root / "side"]
        self.workspaces = [capsulekit.open(folder) for folder in self.folders]  # open throughout, as a server's is
        self.effects, self.exports = Counter(), []

    def teardown(self):
        for workspace in (*self.workspaces, self.site.workspace):
            workspace.close()
        shutil.rmtree(self.root)

    def act(self, number):
        self.effects[number] += 1

    def fire(self, event, session, place, **fields):
        transcript = self.root / f"{session}.jsonl"
        transcript.touch()
        where = {"session_id": session, "cwd": str(self.folders[place]), "transcript_path": str(transcript)}
        given = io.TextIOWrapper(io.BytesIO(json.dumps({"hook_event_name": event, **where, **fields}).encode()))
        with mock.patch("sys.stdin", given), mock.patch("sys.stdout", io.TextIOWrapper(io.BytesIO())) as reply:
            entry.run("claude-code")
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
            self.workspaces[place].once(f"pay:{number}", action)

    @rule(number=NUMBERS, place=PLACES)
    def once_and_be_killed(self, number, place):
        child = os.fork()
        if not child:
            try:
                capsulekit.open(self.folders[place]).once(f"pay:{number}", lambda: os.kill(os.getpid(), signal.SIGKILL))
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
            claimed = self.workspaces[place].claim(f"pay:{number}")
            if acts:
                self.act(number)
            return claimed.token

        command = f"capsule ledger claim pay:{number}" + (f" && pay {number}" if acts else "")
        self.shell(session, place, command, run, is_heard=is_heard)

    @rule(number=NUMBERS, place=PLACES)
    def claim_and_act_outside_any_session(self, number, place):
        with suppress(*REFUSALS):
            self.workspaces[place].claim(f"pay:{number}")
            self.act(number)

    @rule(event=st.sampled_from(["SessionStart", "Stop"]), session=SESSIONS, place=PLACES)
    def start_or_end_a_turn(self, event, session, place):
        self.fire(event, session, place)

    @rule(place=PLACES)
    def clean(self, place):
        self.site.git("-C", str(self.folders[place]), "clean", "-qfdx")

    @rule()
    def make_the_worktree_anew(self):
        self.site.git("worktree", "remove", "--force", "../side")
        self.site.git("worktree", "add", "-q", "../side")

    @rule(place=PLACES)
    def restore(self, place):
        self.workspaces[place].restore()
        assert self.workspaces[place].once(f"new:{uuid.uuid4()}", lambda: "").ran

    @rule()
    def export(self):
        self.exports.append(self.root / f"{len(self.exports)}.jsonl")
        self.exports[-1].write_text("".join(self.workspaces[0].export()))

    @precondition(lambda self: self.exports)
    @rule(which=st.integers(0, 9), place=PLACES)
    def import_an_earlier_export(self, which, place):
        self.workspaces[place].import_(self.exports[which % len(self.exports)], embed=False)

    @rule(number=NUMBERS, by_retry=st.booleans())
    def allow_it_again(self, number, by_retry):
        def again():
            self.effects[number] = 1

        with suppress(*REFUSALS, capsulekit.BadInput):
            if by_retry and self.workspaces[0].action(f"pay:{number}"):
                self.workspaces[0].once(f"pay:{number}", again, retry=True)
            else:
                self.workspaces[0].release(f"pay:{number}", force=True)
                self.effects[number] = 0

    @rule()
    def waive(self):
        if self.workspaces[0].restore(afresh=True).steps:
            self.effects.clear()

    @invariant()
    def nothing_has_happened_twice(self):
        assert max(self.effects.values(), default=0) <= 1


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=int(os.environ.get("HISTORIES", "40")), stateful_step_count=30)
