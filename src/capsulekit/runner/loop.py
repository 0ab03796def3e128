"""`capsule run`: one new instance of the agent for each loop, none of which outlives its time."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from capsulekit.config.context import Context
from capsulekit.errors import BadInput, CapsuleError
from capsulekit.runner import changes, heartbeat, output
from capsulekit.runner.alerts import send_alerts
from capsulekit.runner.chores import Chores
from capsulekit.runner.sole_runner import sole_runner
from capsulekit.runner.status import HUNG, status
from capsulekit.sessions.instances import Instance, Start
from capsulekit.store import agents, loops
from capsulekit.store.loops import LoopRow
from capsulekit.system.clock import MINUTE, span
from capsulekit.system.processes import Family, ending
from capsulekit.text.lines import one_line
from capsulekit.wake.deliver import handoff, wake

_GRACE_SECONDS = 5


class Ended(NamedTuple):
    failure: str | None
    errors: str = ""
    tokens: int | None = None


@dataclass
class Runner:
    current_context: Callable[[], Context]  # follows edits to `capsule.toml`
    command: Sequence[str]
    every: float  # from one start to the next
    timeout: float
    log: Callable[[str], None]
    if_changed: bool = False
    longest_rest: float | None = None
    before_a_wake: Callable[[Context], None] = lambda _: None

    def __post_init__(self) -> None:
        if not shutil.which(self.command[0]):
            raise BadInput(f"cannot start {self.command[0]}: no such program, or it is not executable. Correct it.")
        self._context = self.current_context()  # the last good one, for while capsule.toml is broken
        self._can_start, self._is_resting, self._chores = True, False, Chores(self._beat)

    def run(self, most: int | None) -> bool:
        """Runs that many loops, or for ever; a skipped one counts. Returns whether any did not fail."""
        failures, any_well = 0, False
        with sole_runner(self._context) as family:
            for number in count(1):
                started = time.monotonic()
                failures = 0 if self._loop(family) else failures + 1
                any_well |= not failures
                self._alert()
                if self._can_start:
                    self._or_log(lambda: self._chores.consolidate(self._context))
                if number == most:
                    break
                self._wait(max(started + self.every - time.monotonic(), self._back_off(failures)))
        return any_well

    def _loop(self, family: Family) -> bool:
        try:
            context = self._context = self.current_context()
            began, seen = context.db.now(), changes.digest_of_the_work(context) if self.if_changed else ""
            self._can_start = True
            if self.if_changed and changes.is_idle(context, seen, self.longest_rest):
                if not self._is_resting:
                    self.log("nothing has changed, so loops are skipped until something does")
                self._is_resting = True
                self._beat()
                return True
            self._is_resting = False
            self.before_a_wake(context)
            woken = wake(context, record=True, instance=Instance(start=Start.LOOP))
            for warning in woken.warnings:
                self.log(warning)
            heartbeat.open_loop(context, LoopRow(woken.loop, began, context.db.now() + self.timeout, seen=seen))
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
            self._or_log(lambda: handoff(self.current_context()))
        self._or_log(lambda: self._chores.audit(self.current_context()))
        return ended.failure is None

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
                is_in_time = self._wait(self.timeout, process)
        except OSError as error:
            return Ended(f"could not start: {error.strerror}")
        finally:
            family.end(_GRACE_SECONDS, process)
        errors, printed = (relay.ending() for relay in relays)
        failure = f"crashed: it {ending(process.returncode)}" if process.returncode else None
        failure = failure if is_in_time else f"{HUNG} of {span(self.timeout)}"
        return Ended(failure, output.last_words(errors, printed if failure else ""), output.tokens_in(errors, printed))

    def _wait(self, seconds: float, process: subprocess.Popen[bytes] | None = None) -> bool:
        """Keeps the heartbeat going until the time is up. Returns early, and true, if the process ends."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if process is None:
                time.sleep(min(left, heartbeat.BEAT_SECONDS))
            else:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(min(left, heartbeat.BEAT_SECONDS))
                    return True
            self._beat()
        return False

    def _beat(self) -> None:
        self._or_log(lambda: heartbeat.beat(self._context, can_start=self._can_start))

    def _alert(self) -> None:
        config = self._context.config
        if config.alert.command or config.alert.urls:
            watched = self._context._replace(read_config=lambda: self.current_context().config)
            try:
                for failure in send_alerts(self._context, config.alert, status(watched, config.agent.names).problems):
                    self.log(failure)
            except (CapsuleError, OSError) as error:
                self.log(str(error))

    def _back_off(self, failures: int) -> float:
        longest = max(MINUTE, 12 * self.every)
        return min(max(self.every, 0.05) * 2.0 ** min(failures - 1, 20), longest) if failures else 0

    def _or_log(self, step: Callable[[], object]) -> None:
        """Bookkeeping that fails must not end the agent."""
        try:
            step()
        except (CapsuleError, OSError) as error:
            self.log(str(error))
