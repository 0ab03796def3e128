"""`capsule run`: one new instance of the agent for each loop, none of which outlives its time."""

import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple, Protocol

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, CapsuleError
from capsulekit.runner import changes, heartbeat, output
from capsulekit.runner.alerts import send_alerts
from capsulekit.runner.heartbeat import sole_runner
from capsulekit.runner.status import HUNG, status
from capsulekit.sessions.instances import Start
from capsulekit.store import agents, loops, snapshots
from capsulekit.store.loops import LoopRow
from capsulekit.system.clock import HOUR, MINUTE, Progress, iso, span
from capsulekit.system.files import replace
from capsulekit.system.processes import Family, ending
from capsulekit.text.lines import one_line
from capsulekit.wake.deliver import Wake

_GRACE_SECONDS = 5
_BETWEEN_AUDITS, _BETWEEN_CONSOLIDATIONS = 4 * MINUTE, HOUR  # at the least
_TO_CONSOLIDATE = MINUTE


class Ended(NamedTuple):
    failure: str | None
    errors: str = ""
    tokens: int | None = None


class _Conversation(Protocol):
    def start(self, how: Start) -> Wake: ...


class FrontDoor(Protocol):
    """The verbs of a workspace that a loop needs."""

    @property
    def context(self) -> Context: ...
    def conversation(self) -> _Conversation: ...
    def handoff(self) -> object: ...
    def shadow(self) -> object: ...
    def consolidate(self, *, progress: Progress) -> object: ...


class Schedule(NamedTuple):
    every: float  # from one start to the next
    timeout: float
    if_changed: bool
    longest_rest: float | None


class _TimeIsUp(BaseException):
    """Like Ctrl-C, it loses nothing: the next consolidation goes on."""


class Runner:
    def __init__(
        self, workspace: FrontDoor, command: Sequence[str], schedule: Schedule, log: Callable[[str], None]
    ) -> None:
        if not shutil.which(command[0]):
            raise BadInput(f"cannot start {command[0]}: no such program, or it is not executable. Correct it.")
        self.workspace, self.command, self.schedule, self.log = workspace, command, schedule, log
        self._context = workspace.context  # the last good one, for while capsule.toml is broken
        self._can_start, self._is_resting, self._next_audit = True, False, 0.0

    def run(self, most: int | None) -> bool:
        """Runs that many loops, or for ever; a skipped one counts. Returns whether any did not fail."""
        failures, any_well = 0, False
        with sole_runner(self._context, self._command_line(most)) as family:
            for number in count(1):
                started = time.monotonic()
                failures = 0 if self._loop(family) else failures + 1
                any_well |= not failures
                self._or_log(self._alert)
                if self._can_start:
                    self._or_log(self._consolidate)
                if number == most:
                    break
                self._wait(max(started + self.schedule.every - time.monotonic(), self._back_off(failures)))
        return any_well

    def _command_line(self, most: int | None) -> str:
        every, timeout, if_changed, longest_rest = self.schedule
        options = {"--every": every, "--timeout": timeout, "--max-rest": longest_rest, "--loops": most}
        words = [f"{name}={value:.15g}" for name, value in options.items() if value is not None]
        run = ("run", *words, *["--if-changed"] * if_changed, "--", *self.command)
        command = self._context.command("--home", str(self._context.paths.home), *run)
        return f"cd {shlex.quote(str(Path.cwd()))} && {command}"

    def _loop(self, family: Family) -> bool:
        try:
            context = self._context = self.workspace.context
            began, seen = context.db.now(), changes.digest_of_the_work(context) if self.schedule.if_changed else ""
            self._can_start = True
            if self.schedule.if_changed and changes.is_idle(context, seen, self.schedule.longest_rest):
                if not self._is_resting:
                    self.log("nothing has changed, so loops are skipped until something does")
                self._is_resting = True
                self._beat()
                return True
            self._is_resting = False
            woken = self.workspace.conversation().start(Start.LOOP)
            for warning in woken.warnings:
                self.log(warning)
            heartbeat.open_loop(
                context, LoopRow(woken.loop, began, context.db.now() + self.schedule.timeout, seen=seen)
            )
        except CapsuleError as error:
            self.log(f"no instance was started: {error}")
            self._can_start, cause = False, one_line(str(error), 500)
            self._or_log(lambda: self._record_no_start(cause))
            return False
        ended = Ended(loops.STOPPED)
        try:
            ended = self._instance(family, woken.text, woken.loop)
        finally:
            self.log(f"loop {woken.loop} {ended.failure or 'ended well'}")
            self._or_log(lambda: heartbeat.end_loop(context, *ended))
            self._or_log(self.workspace.handoff)
        self._or_log(self._audit)
        return ended.failure is None

    def _audit(self) -> None:
        if time.monotonic() > self._next_audit:
            self._next_audit = time.monotonic() + _BETWEEN_AUDITS
            self.workspace.shadow()
            snapshots.take_if_due(self._context.db, self._context.paths, in_a_hurry=False)

    def _consolidate(self) -> None:
        """The time is kept in a file, since under cron each loop has a new runner."""

        def watch_the_time(*_: object) -> None:
            if time.monotonic() > deadline:
                raise _TimeIsUp

        mark, deadline = self._context.agent_folder / "consolidated", time.monotonic() + _TO_CONSOLIDATE
        last = mark.read_text() if mark.exists() else None
        if last is not None and iso(time.time() - _BETWEEN_CONSOLIDATIONS) < last <= iso(time.time()):
            return
        replace(mark, iso(time.time()))
        if last is not None:
            self._beat()
            with suppress(_TimeIsUp):
                self.workspace.consolidate(progress=watch_the_time)
            self._beat()

    def _record_no_start(self, cause: str) -> None:
        db, agent = self._context.db, self._context.agent
        with db.writing():
            now = db.now()
            loops.add(db, agent, LoopRow(agents.find(db, agent).loop + 1, now, now, now, f"could not start: {cause}"))

    def _instance(self, family: Family, text: str, loop: int) -> Ended:
        context, process = self._context, None
        told = {"CAPSULE_HOME": str(context.paths.home), "CAPSULE_AGENT": context.agent, "CAPSULE_LOOP": str(loop)}
        try:
            with tempfile.TemporaryFile() as stdin:  # unlike a pipe, it cannot block on an agent that does not read
                stdin.write(text.encode())
                stdin.seek(0)
                self._or_log(lambda: heartbeat.mark_wake_given(context, stdin.fileno()))
                process = subprocess.Popen(
                    self.command,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    env=family.environment() | told,
                    start_new_session=True,
                )
                assert process.stdout
                assert process.stderr
                relays = output.Relay(process.stderr, 2), output.Relay(process.stdout, 1)
                is_in_time = self._wait(self.schedule.timeout, process)
        except OSError as error:
            return Ended(f"could not start: {error.strerror}")
        finally:
            family.end(_GRACE_SECONDS, process)
        errors, printed = (relay.ending() for relay in relays)
        failure = f"crashed: it {ending(process.returncode)}" if process.returncode else None
        failure = failure if is_in_time else f"{HUNG} of {span(self.schedule.timeout)}"
        return Ended(failure, output.last_words(errors, printed if failure else ""), output.tokens_in(errors, printed))

    def _wait(self, seconds: float, process: subprocess.Popen[bytes] | None = None) -> bool:
        """Keeps the heartbeat going until the time is up. Returns early, and true, if the process ends."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if process is None:
                self._beat(sleeps=min(left, heartbeat.BEAT_SECONDS))
                time.sleep(min(left, heartbeat.BEAT_SECONDS))
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(min(left, heartbeat.BEAT_SECONDS))
                    return True
            self._beat()
        return False

    def _beat(self, sleeps: float = 0) -> None:
        self._or_log(lambda: heartbeat.beat(self._context, can_start=self._can_start, sleeps=sleeps))

    def _alert(self) -> None:
        config = self._context.config
        if config.alert.command or config.alert.urls:
            watched = self._context._replace(read_config=lambda: self.workspace.context.config)
            for failure in send_alerts(self._context, config.alert, status(watched, config.agent.names).problems):
                self.log(failure)

    def _back_off(self, failures: int) -> float:
        longest = max(MINUTE, 12 * self.schedule.every)
        return min(max(self.schedule.every, 0.05) * 2.0 ** min(failures - 1, 20), longest) if failures else 0

    def _or_log(self, step: Callable[[], object]) -> None:
        """Bookkeeping that fails must not end the agent."""
        try:
            step()
        except (CapsuleError, OSError) as error:
            self.log(str(error))
