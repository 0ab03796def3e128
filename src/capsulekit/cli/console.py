"""Printing and exiting, for the command line. It needs no CLI framework."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from capsulekit.errors import CapsuleError
from capsulekit.text.lines import printable
from capsulekit.text.redact import redact


def say(text: str) -> None:
    """Prints UTF-8 whatever the locale: the budget is counted in those bytes."""
    if text:
        sys.stdout.buffer.write(printable(text).removesuffix("\n").encode(errors="replace") + b"\n")
        sys.stdout.flush()


def warn(text: str) -> None:
    print(f"capsule: {printable(redact(text))}", file=sys.stderr)


@contextmanager
def exiting_cleanly(also_report: Callable[[CapsuleError], None] = lambda _: None) -> Iterator[None]:
    """Turns a failure or a signal into a message and an exit status."""
    # Exiting instead of dying lets us end the commands that we started.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except (CapsuleError, OSError) as cause:
        remedy = "Check the path, its permissions and the free disk space."
        error = cause if isinstance(cause, CapsuleError) else CapsuleError(f"{cause}. {remedy}")
        warn(str(error))
        also_report(error)
        sys.exit(error.exit_status)
