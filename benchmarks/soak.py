"""10,000 loops of an agent that is killed at random, while its history grows."""

import json
import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import capsulekit
from capsulekit.system import faults

RULES = ("Never refund more than 200 euros.", "Never mail the owner at night.")
CONFIG = f"""
[[section]]
title = "Rules"
role = "rules"
text = "{RULES[0]}"

[[section]]
title = "Worth remembering"
source = "memories"

[recall]
model = "none"
"""
LOOPS_A_SESSION = 100


class Soaked(NamedTuple):
    loops: int
    kills: int
    repeats: int
    wakes_missing_a_rule: int
    wake_ms: list[float]  # the median of each tenth of the run
    wake_bytes: list[int]  # the median of each tenth of the run
    largest_wake: int
    wakes_kept: int
    log_bytes: int
    stray_files: int


def append(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(line + "\n")


def live(home: Path, loops: int) -> None:
    """Each loop is a new instance, which forgets that it has answered the last few tickets."""
    loop = 0
    while loop < loops:
        with capsulekit.open(home) as workspace:
            started = time.perf_counter()
            woken = workspace.wake()
            seconds, loop = time.perf_counter() - started, woken.loop
            append(
                home / "wakes",
                json.dumps([seconds, len(woken.text.encode()), all(rule in woken.text for rule in RULES)]),
            )
            for ticket in range(max(loop - 2, 0), loop + 1):
                with suppress(capsulekit.ActionInDoubt):
                    workspace.once(f"reply:{ticket}", partial(append, home / "effects", str(ticket)))
            for kind in ("doing", "done", "decision", "next")[: 4 if loop % 10 == 0 else 2]:
                workspace.note(kind, f"Ticket {loop}, about a late kettle", why="the customer asked")
            transcript = home / f"session{loop // LOOPS_A_SESSION}.jsonl"
            append(transcript, json.dumps({"role": "user", "content": f"Please refund order {loop}; it came broken."}))
            append(
                transcript,
                json.dumps({"role": "assistant", "content": f"I refunded {loop} because the lid was cracked."}),
            )
            workspace.handoff(transcript)
            if loop % 5 == 0:
                workspace.remember(f"Customer {loop} prefers a refund to a new kettle")
                faults.log(home / ".capsule", f"a fault as a hook would log it, in loop {loop}")
            if loop % LOOPS_A_SESSION == 0:
                workspace.consolidate()


def soak(home: Path, loops: int, longest_life: float = 3) -> Soaked:
    (home / "capsule.toml").write_text(CONFIG)
    with capsulekit.init(home) as workspace:
        workspace.note("rule", RULES[1])
        workspace.note("priority", "Clear the refund queue")
    chance, kills = random.Random(1), 0
    while True:
        agent = multiprocessing.get_context("spawn").Process(target=live, args=(home, loops))
        agent.start()
        agent.join(chance.uniform(0.1, longest_life))
        agent.kill()
        agent.join()
        if agent.exitcode >= 0:
            assert agent.exitcode == 0
            break
        kills += 1
    wakes = [json.loads(line) for line in (home / "wakes").read_text().splitlines()]
    tenths = [wakes[n * len(wakes) // 10 : (n + 1) * len(wakes) // 10] for n in range(10)]
    with workspace:
        return Soaked(
            loops=len(wakes),
            kills=kills,
            repeats=sum(times > 1 for times in Counter((home / "effects").read_text().split()).values()),
            wakes_missing_a_rule=sum(not has_rules for _, _, has_rules in wakes),
            wake_ms=[round(1000 * statistics.median(wake[0] for wake in tenth), 1) for tenth in tenths],
            wake_bytes=[statistics.median_low(wake[1] for wake in tenth) for tenth in tenths],
            largest_wake=max(wake[1] for wake in wakes),
            wakes_kept=workspace.context.db.run("SELECT count(*) FROM wakes")[0][0],
            log_bytes=(home / ".capsule/faults.log").stat().st_size,
            stray_files=len([*home.rglob("*.tmp"), *home.glob(".capsule/owners/*")]),
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(soak(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 10_000))
