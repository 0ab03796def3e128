"""`capsule run`: one new instance of the agent for each loop, none of which outlives its time."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from capsulekit.errors import BadInput, CapsuleError
from capsulekit.handoff import heartbeat
from capsulekit.handoff.askers import Asker, Start
from capsulekit.runner.sole_runner import sole_runner
from capsulekit.shadow.audit import audit
from capsulekit.store import snapshots
from capsulekit.store.context import Context
from capsulekit.system.clock import MINUTE, span
from capsulekit.system.processes import Family, ending
from capsulekit.wake.deliver import handoff, wake

_GRACE_SECONDS = 5
_AUDIT_SECONDS = 4 * MINUTE  # at the least, between two audits


@dataclass
class Runner:
    current_context: Callable[[], Context]  # follows edits to `capsule.toml`
    command: Sequence[str]
    every: float  # from one start to the next
    timeout: float
    log: Callable[[str], None]

    def __post_init__(self) -> None:
        if not shutil.which(self.command[0]):
            raise BadInput(f"cannot start {self.command[0]}: no such program, or it is not executable. Correct it.")
        self._context = self.current_context()  # heartbeats and endings go on while capsule.toml is broken

    def run(self, loops: int | None) -> bool:
        """Runs that many loops, or for ever. Returns whether any of them went well."""
        failures, any_well, next_audit = 0, False, 0.0
        with sole_runner(self._context) as family:
            for number in count(1):
                started = time.monotonic()
                failures = 0 if self._loop(family) else failures + 1
                any_well |= not failures
                if time.monotonic() > next_audit:
                    self._or_log(lambda: audit(self.current_context()))
                    snapshots.take_if_due(self._context, in_a_hurry=False)
                    next_audit = time.monotonic() + _AUDIT_SECONDS
                if number == loops:
                    break
                self._wait(max(started + self.every - time.monotonic(), self._back_off(failures)))
        return any_well

    def _loop(self, family: Family) -> bool:
        try:
            woken = wake(self.current_context(), record=True, asker=Asker(start=Start.LOOP))
            for warning in woken.warnings:
                self.log(warning)
            heartbeat.open_loop(self._context, woken.loop)
        except CapsuleError as error:
            self.log(f"no instance was started: {error}")
            return False
        failure: str | None = "was stopped with its runner"
        try:
            failure = self._instance(family, woken.text, woken.loop)
        finally:
            self.log(f"loop {woken.loop} {failure or 'ended well'}")
            self._or_log(lambda: heartbeat.end_loop(self._context, failure))
            self._or_log(lambda: handoff(self.current_context()))
        return failure is None

    def _instance(self, family: Family, text: str, loop: int) -> str | None:
        """Runs the command, and returns how it failed."""
        context = self._context
        told = {"CAPSULE_HOME": str(context.paths.home), "CAPSULE_AGENT": context.agent, "CAPSULE_LOOP": str(loop)}
        process = None
        try:
            with tempfile.TemporaryFile() as stdin:  # unlike a pipe, it cannot block on an agent that does not read
                stdin.write(text.encode())
                stdin.seek(0)
                environment = family.environment() | told
                process = subprocess.Popen(self.command, stdin=stdin, env=environment, start_new_session=True)
            if not self._wait(self.timeout, process):
                return f"hung, and was killed at its time limit of {span(self.timeout)}"
            return f"crashed: it {ending(process.returncode)}" if process.returncode else None
        except OSError as error:
            return f"could not start: {error.strerror}"
        finally:
            family.end(_GRACE_SECONDS, process)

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
            self._or_log(lambda: heartbeat.beat(self._context))
        return False

    def _back_off(self, failures: int) -> float:
        longest = max(MINUTE, 12 * self.every)
        return min(max(self.every, 0.05) * 2.0 ** min(failures - 1, 20), longest) if failures else 0

    def _or_log(self, step: Callable[[], object]) -> None:
        """Bookkeeping that fails must not end the agent."""
        try:
            step()
        except (CapsuleError, OSError) as error:
            self.log(str(error))
