"""Running a command at most once, with its input, output, signals and exit status passed on."""

import os
import select
import signal
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from capsulekit.config.context import Context
from capsulekit.errors import NotStarted
from capsulekit.ledger import transitions
from capsulekit.ledger.keys import key_named
from capsulekit.ledger.listing import describe
from capsulekit.ledger.once import Check, Outcome, Policy, attempting, settle_doubt
from capsulekit.store import actions
from capsulekit.system.capture import capture
from capsulekit.system.owners import Presence
from capsulekit.system.processes import Family, ending
from capsulekit.text.markers import without_private
from capsulekit.text.redact import redact

CHECK_SECONDS = 60
_KEPT_BYTES = 2**16
_FROM_THE_TERMINAL = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_TERMINAL, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Ran(NamedTuple):
    outcome: Outcome
    status: int
    message: str  # for a repeat or a failure


def run_once(context: Context, key: str, command: Sequence[str], policy: Policy, output: int) -> Ran:
    """`output` is the descriptor that gets the command's standard output."""
    key = key_named(context, key)
    settle_doubt(context, key, policy)
    with attempting(context, key, policy) as attempt:
        if attempt.earlier:
            return Ran(attempt.repeat(), 0, describe(context, attempt.earlier))
        status, last_words = _run(command, attempt.presence, output)
        if status == 0:
            return Ran(attempt.succeed(last_words), 0, "")
        transitions.let_go(context, key, attempt.presence.owner.token, "in_doubt", f"the command {ending(status)}")
    row, status = actions.find(context.db, key), 128 - status if status < 0 else status
    if row is None:  # the store has vanished meanwhile, which the next claim notices
        return Ran(Outcome(key, "in_doubt", True, ""), status, "")
    message = describe(context, row) if row.state == "in_doubt" and not policy.retry else ""
    return Ran(Outcome(key, row.state, True, row.detail), status, message)


def shell_check(command: str) -> Check:
    """Like grep: 0 is yes, 1 is no. A 1 with a complaint is more likely a crash, which proves nothing."""

    def check() -> bool | None:
        try:
            result = capture(("/bin/sh", "-c", command), Path.cwd(), CHECK_SECONDS)
        except TimeoutError:
            return None
        return True if result.status == 0 else False if result.status == 1 and not result.errors.strip() else None

    return check


def _run(command: Sequence[str], presence: Presence, output: int) -> tuple[int, str]:
    os.set_inheritable(presence.descriptor, True)
    try:
        # Descriptors stay open: the command holds our lock with us, and keeps any that the caller gave it.
        process = subprocess.Popen(
            command, env=Family(presence.owner.token).environment(), stdout=subprocess.PIPE, close_fds=False
        )
    except OSError as error:
        raise NotStarted(
            f"cannot start {command[0]}: {error.strerror}. The key is free; correct the command."
        ) from None
    with process, _passing_signals(process):
        assert process.stdout
        tail = _copy(process, process.stdout, output)
        status = process.wait()
    text = redact(without_private(tail.decode(errors="replace"))).strip()
    return status, text if len(text) <= transitions.RESULT_LENGTH else "…" + text[1 - transitions.RESULT_LENGTH :]


def _copy(process: subprocess.Popen[bytes], pipe: IO[bytes], output: int | None) -> bytearray:
    """Passes the output on until the command exits, and returns its end."""
    tail, after_exit = bytearray(), 0
    while after_exit <= 2**20:  # more than a pipe holds
        ended = process.poll() is not None
        if select.select([pipe], [], [], 0 if ended else 0.05)[0]:
            if not (chunk := os.read(pipe.fileno(), _KEPT_BYTES)):
                return tail
            tail = tail[-_KEPT_BYTES:] + chunk
            if ended:
                after_exit += len(chunk)
            output = _passed_on(chunk, output)
        elif ended:
            break
    with suppress(OSError):  # a background child still writes to the pipe; without a reader it would die of that
        subprocess.Popen(["cat"], stdin=pipe, stdout=output or subprocess.DEVNULL)
    return tail


def _passed_on(chunk: bytes, output: int | None) -> int | None:
    """None once the output takes no more, which must not stop the action halfway."""
    while chunk and output is not None:
        try:
            chunk = chunk[os.write(output, chunk) :]
        except BlockingIOError:
            select.select([], [output], [])
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                with suppress(OSError):
                    os.write(2, f"capsule: the command goes on, but its output is lost: {error.strerror}.\n".encode())
            return None
    return output


@contextmanager
def _passing_signals(process: subprocess.Popen[bytes]) -> Iterator[None]:
    def pass_on(number: int, _: object) -> None:
        if number not in _FROM_THE_TERMINAL or not _in_foreground():
            process.send_signal(number)

    before = {number: signal.signal(number, pass_on) for number in _PASSED_ON}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    """If so, the terminal has sent its signal to the command already."""
    with suppress(OSError), Path("/dev/tty").open("rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
