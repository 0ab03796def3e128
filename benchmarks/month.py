"""A support agent runs for 30 days on a fake clock, with mail, crashes, an outage and a killed runner.

The runner, each instance and the alert command are real processes. They read the time from one file.
"""

import json
import multiprocessing
import os
import random
import re
import signal
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import capsulekit

DAY, EVERY = 86400, 300
CONFIG = """
[[section]]
title = "Tickets"
source = "sql"
database = "shop.db"
query = "SELECT id, answered FROM tickets WHERE answered = 0 ORDER BY id"
limit = 4

[[section]]
title = "Stock"
source = "file"
path = "stock.txt"

[recall]
model = "none"

[alert]
command = "cat >> alerts"
"""
# When each trouble begins, as a share of the run, and for how many seconds it lasts.
CRASHES, OUTAGE, KILL, DOUBT = (0.2, 3 * 3600), (0.4, 2 * 3600), (0.6, 1800), (0.8, 3 * 3600)
ALERTED = ("failed in a row", "keeps failing", "is dead", "is in doubt")


class Month(NamedTuple):
    loops: int
    idle_skipped: float
    alerts: dict[str, tuple[int, int]]  # how often each was told, and its end
    other_alerts: int
    customers: int
    unanswered: int
    answered_twice: int
    uncounted_in_wake: int
    changes_missed: int
    wake_ms: tuple[float, float]  # the medians of the first tenth and the last


class World:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.start, self.length = json.loads((home / "span").read_text())
        time.time = self.now

    def now(self) -> float:
        return float((self.home / "clock").read_text())

    def is_in(self, trouble: tuple[float, float]) -> bool:
        return 0 <= self.now() - self.start - trouble[0] * self.length < trouble[1]

    def is_over(self) -> bool:
        return self.now() > self.start + self.length

    def shop(self, query: str, *values: object) -> list[tuple[int, ...]]:
        with closing(sqlite3.connect(self.home / "shop.db")) as db, db:
            db.execute("PRAGMA synchronous = OFF")
            return db.execute(query, values).fetchall()

    def log(self, name: str, entry: object) -> None:
        with (self.home / name).open("a") as file:
            print(json.dumps(entry), file=file)

    def waiting(self) -> list[int]:
        return [row[0] for row in self.shop("SELECT id FROM tickets WHERE answered = 0")]

    def pass_time(self, seconds: float) -> None:
        (self.home / "clock.new").write_text(str(self.now() + max(seconds, 0.001)))
        (self.home / "clock.new").replace(self.home / "clock")
        self.shop("INSERT OR IGNORE INTO tickets SELECT id, 0 FROM coming WHERE at <= ?", self.now())
        stock, away = self.home / "stock.txt", self.home / "stock.away"
        with suppress(FileNotFoundError):
            stock.rename(away) if self.is_in(OUTAGE) else away.rename(stock)


def instance(world: World) -> None:
    """It knows only what wake tells it, and answers two customers at most."""
    text, workspace = sys.stdin.read(), capsulekit.open()
    shown = [int(each) for each in re.findall(r"id=(\d+), answered=0", text)]
    counted = re.search(r"\((\d+) more[^\n]*Tickets", text)
    world.log("uncounted", len(world.waiting()) - len(shown) - int(counted[1] if counted else 0))
    if world.is_in(CRASHES):
        sys.exit("credit balance is too low")
    if world.is_in(KILL) and not (world.home / "killed").exists():
        (world.home / "killed").touch()
        os.kill(os.getppid(), signal.SIGKILL)
        return
    for ticket in shown[:2]:

        def send(ticket: int = ticket) -> None:
            world.log("sent", ticket)
            if world.is_in(DOUBT) and not (world.home / "doubted").exists():
                (world.home / "doubted").touch()
                os._exit(1)

        with suppress(capsulekit.ActionInDoubt):
            workspace.once(f"reply:{ticket}", send)
            world.shop("UPDATE tickets SET answered = 1 WHERE id = ?", ticket)
    workspace.note("done", f"Loop {os.environ['CAPSULE_LOOP']}: answered {len(shown[:2])}")


def runner(home: Path) -> None:
    from capsulekit.runner import changes, loop
    from capsulekit.wake import deliver

    def sleep(seconds: float) -> None:
        world.pass_time(seconds)
        if world.now() > world.start + DOUBT[0] * world.length + DOUBT[1] and (home / "doubted").exists():
            for action in workspace.actions("in_doubt").actions:  # the operator has looked into it
                workspace.done(action.key)
        if world.is_over():
            sys.exit()

    def timed_wake(*arguments: object, **options: object) -> object:
        started = time.perf_counter()
        woken = wake(*arguments, **options)
        world.log("wakes", time.perf_counter() - started)
        return woken

    def watched(*arguments: object) -> bool:
        world.log("checks", [skipped := is_idle(*arguments), world.waiting()])
        return skipped

    world, workspace, wake, is_idle = World(home), capsulekit.open(home), deliver.wake, changes.is_idle
    loop.time = SimpleNamespace(time=world.now, monotonic=world.now, sleep=sleep)
    deliver.wake, changes.is_idle = timed_wake, watched
    loop.heartbeat.BEAT_SECONDS = EVERY
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    command = [sys.executable, __file__, "instance", str(home)]
    workspace.run(command, every=EVERY, timeout=3600, if_changed=True, log=lambda _: None)


def cron(home: Path) -> None:

    world, workspace = World(home), capsulekit.open(home)
    for _ in range(3):
        world.pass_time(EVERY)
        workspace.alert(workspace.status())


def month(home: Path, days: float = 30) -> Month:
    start, chance = time.time(), random.Random(1)
    times = [chance.uniform(0, days * DAY - 7200) for _ in range(int(8 * days))]
    times += [share * days * DAY + 60 for share, _ in (CRASHES, KILL, DOUBT) for _ in range(7)]
    for name, text in {"capsule.toml": CONFIG, "clock": start, "span": [start, days * DAY], "stock.txt": 9}.items():
        (home / name).write_text(str(text))
    with closing(sqlite3.connect(home / "shop.db")) as db, db:
        db.executescript("CREATE TABLE tickets (id INTEGER PRIMARY KEY, answered); CREATE TABLE coming (id, at)")
        db.executemany("INSERT INTO coming VALUES (?, ?)", enumerate((start + at for at in sorted(times)), 1000))
    for step in (runner, cron, runner):
        process = multiprocessing.get_context("spawn").Process(target=step, args=(home,))
        process.start()
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
    return _judged(home, len(times))


def _judged(home: Path, customers: int) -> Month:
    def logged(name: str) -> list:
        return [json.loads(line) for line in (home / name).read_text().splitlines()]

    checks, wakes, sent = logged("checks"), logged("wakes"), Counter(logged("sent"))
    alerts, tenth = (home / "alerts").read_text().splitlines(), max(len(wakes) // 10, 1)
    told = {
        words: tuple(sum(words in line and line.startswith(kind) for line in alerts) for kind in ("Problem", "Over"))
        for words in ALERTED
    }
    missed, last_run = 0, None
    for skipped, waiting in checks:
        missed, last_run = missed + (skipped and waiting != last_run), last_run if skipped else waiting
    return Month(
        loops=len(wakes),
        idle_skipped=round(statistics.fmean(skipped for skipped, waiting in checks if not waiting), 3),
        alerts=told,
        other_alerts=len(alerts) - sum(map(sum, told.values())),
        customers=customers,
        unanswered=customers - len(sent),
        answered_twice=sum(times > 1 for times in sent.values()),
        uncounted_in_wake=sum(map(abs, logged("uncounted"))),
        changes_missed=missed,
        wake_ms=(round(1000 * statistics.median(wakes[:tenth]), 1), round(1000 * statistics.median(wakes[-tenth:]), 1)),
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["instance"]:
        instance(World(Path(sys.argv[2])))
    else:
        with tempfile.TemporaryDirectory() as folder:
            print(month(Path(folder)))
