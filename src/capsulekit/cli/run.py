"""`capsule run`."""

import signal
import sys

import click

from capsulekit.cli.console import warn
from capsulekit.cli.shared import Verb, opened
from capsulekit.system.clock import seconds


@click.command(
    cls=Verb,
    reports=False,
    example="capsule run --every 5m -- claude -p",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("command", metavar="-- COMMAND...", nargs=-1, required=True)
@click.option("--every", metavar="DURATION", help="From one start to the next. Default: 5m, or no wait with --loops.")
@click.option("--loops", type=click.IntRange(1), help="Stop after this many. Default: never.")
@click.option("--timeout", metavar="DURATION", default="1h", show_default=True, help="The time limit of one loop.")
def run(command: tuple[str, ...], every: str | None, loops: int | None, timeout: str) -> None:
    """Run an agent loop after loop.

    Each instance gets the wake text on its stdin. Exits 1 if every loop failed, or if the agent has a runner already.
    """

    def stop(number: int, _: object) -> None:
        for each in stopping:  # a second signal must not cut the clean-up short
            signal.signal(each, signal.SIG_IGN)
        sys.exit(0 if number == signal.SIGTERM else 128 + number)

    stopping = [
        each for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN
    ]
    for number in stopping:
        signal.signal(number, stop)
    interval = seconds(every or ("0" if loops else "5m"), zero=True)
    sys.exit(not opened().run_loops(command, interval, seconds(timeout), loops, warn))
