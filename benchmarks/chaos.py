"""Workers race over the same keys, each appending to a file, while they are killed at random with `kill -9`."""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import capsulekit


class Tally(NamedTuple):
    effects: int
    twice: int
    unrecorded: int  # happened, yet neither done nor in doubt
    invented: int  # done, yet never happened
    states: Counter[str]


def effects(home: Path) -> list[str]:
    return (home / "effects").read_text().split()


def work(home: Path, keys: int, checked: bool, deadly: float) -> None:
    """With the chance `deadly`, a worker kills itself just before its effect or between effect and record."""

    def maybe_die() -> None:
        if random.random() < deadly:
            os.kill(os.getpid(), signal.SIGKILL)

    def act(key: str) -> None:
        maybe_die()
        with (home / "effects").open("a") as file:
            file.write(key + "\n")
        maybe_die()
        time.sleep(0.01 if deadly else 0)

    def happened(key: str) -> bool:
        return key in effects(home)

    workspace = capsulekit.open(home)
    for key in (f"key:{number}" for number in range(keys)):
        with suppress(capsulekit.ActionRunning, capsulekit.ActionInDoubt):
            workspace.once(key, partial(act, key), check=partial(happened, key) if checked else None)


def race(home: Path, keys: int, kills: int, *, checked: bool, workers: int = 8) -> Tally:
    """Some kills come from outside, at any moment; the others strike inside the action."""
    (home / "effects").touch()
    workspace, chance = capsulekit.init(home), random.Random(1)

    def start(deadly: float) -> subprocess.Popen[bytes]:
        return subprocess.Popen([sys.executable, __file__, "--work", home, str(keys), str(int(checked)), str(deadly)])

    _kill_at_random(partial(start, kills / keys / 3), workers, kills, chance)
    assert start(0).wait() == 0
    happened, states = Counter(effects(home)), {action.key: action.state for action in workspace.actions().actions}
    return Tally(
        effects=len(happened),
        twice=sum(times > 1 for times in happened.values()),
        unrecorded=sum(states.get(key) not in ("done", "in_doubt") for key in happened),
        invented=sum(state == "done" and key not in happened for key, state in states.items()),
        states=Counter(states.values()),
    )


def _kill_at_random(
    start: Callable[[], subprocess.Popen[bytes]], workers: int, kills: int, chance: random.Random
) -> None:
    running = [start() for _ in range(workers)]
    try:
        while kills > 0:
            time.sleep(chance.uniform(0, 0.4))
            chance.choice(running).kill()
            for index, worker in enumerate(running):
                if worker.poll() is not None:
                    assert worker.returncode in (0, -signal.SIGKILL)
                    kills -= worker.returncode != 0
                    running[index] = start()
    finally:
        for worker in running:
            worker.kill()
            worker.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs=4, help=argparse.SUPPRESS)
    if job := parser.parse_args().work:
        return work(Path(job[0]), int(job[1]), job[2] == "1", float(job[3]))
    for checked in (False, True):
        with tempfile.TemporaryDirectory() as home:
            print("with a check:" if checked else "without a check:", race(Path(home), 2000, 200, checked=checked))
    return None


if __name__ == "__main__":
    main()
