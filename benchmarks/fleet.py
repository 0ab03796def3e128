"""Agents race over the same keys on PostgreSQL while the server crashes twice. Then the cost of one agent's loop."""

import multiprocessing
import os
import random
import statistics
import tempfile
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from postgres_server import PostgresServer

import capsulekit


class Tally(NamedTuple):
    effects: int
    twice: int
    acknowledged: int  # actions and notes
    lost: int
    unrecorded: int  # happened, yet neither done nor in doubt
    states: Counter[str]


def host(folder: Path, url: str, agents: int, number: int) -> capsulekit.Workspace:
    """Each agent has a folder of its own, as on another machine."""
    names = ", ".join(f'"agent{each}"' for each in range(agents))
    (folder / str(number)).mkdir(exist_ok=True)
    settings = f'[agent]\nname = "agent0"\nothers = [{names}]\n[store]\nurl = "{url}"\nworkspace = "fleet"\n'
    (folder / str(number) / "capsule.toml").write_text(settings)
    return capsulekit.open(folder / str(number), agent=f"agent{number}")


def append(path: Path, line: str) -> None:
    with path.open("a") as file:
        file.write(line + "\n")


def work(folder: Path, url: str, agents: int, number: int, keys: int) -> None:
    """All move through the keys together, each in its own order within a window."""
    workspace, chance = host(folder, url, agents, number), random.Random(number)
    for key in (f"key:{n}" for n in sorted(range(keys), key=lambda n: n + 64 * chance.random())):
        while True:
            try:
                with suppress(capsulekit.ActionRunning, capsulekit.ActionInDoubt):
                    if workspace.once(key, partial(append, folder / "effects", key)).ran:
                        append(folder / "acknowledged", key)
                        append(folder / "acknowledged", workspace.note("observation", f"noted:{key}").text)
                break
            except capsulekit.StoreError:
                time.sleep(0.2)


def race(folder: Path, server: PostgresServer, agents: int, keys: int) -> Tally:
    (folder / "effects").touch()
    start = multiprocessing.get_context("spawn").Process
    workers = [start(target=work, args=(folder, server.url, agents, n, keys), daemon=True) for n in range(agents)]
    for worker in workers:
        worker.start()
    for share in (0.3, 0.6):
        while len((folder / "effects").read_text().split()) < share * keys and any(map(start.is_alive, workers)):
            time.sleep(0.01)
        server.stop()
        server.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0
    happened, acknowledged = (
        Counter((folder / "effects").read_text().split()),
        (folder / "acknowledged").read_text().split(),
    )
    views = [host(folder, server.url, agents, number) for number in range(agents)]
    states, kept = {action.key: action.state for action in views[0].actions().actions}, set()
    for view in views:
        with view:
            kept |= {note.text for note in view.notes()}
    kept |= {key for key, state in states.items() if state == "done"}
    return Tally(
        effects=len(happened),
        twice=sum(times > 1 for times in happened.values()),
        acknowledged=len(acknowledged),
        lost=len(set(acknowledged) - kept),
        unrecorded=sum(states.get(key) not in ("done", "in_doubt") for key in happened),
        states=Counter(states.values()),
    )


def loops(folder: Path, url: str, agents: int, number: int, seconds: float) -> list[float]:
    """A loop is a new connection, a wake, three notes, an action and a handoff."""
    workspace, times, deadline = host(folder, url, agents, number), [], time.monotonic() + seconds
    while (started := time.monotonic()) < deadline:
        with workspace:
            workspace.wake()
            for kind in ("doing", "done", "observation"):
                workspace.note(kind, f"Step {len(times)} of the work", why="a reason")
            workspace.once(os.urandom(8).hex(), str)
            workspace.handoff()
        times.append(time.monotonic() - started)
    return times


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, PostgresServer() as server:
        print("32 agents, 5,000 keys, two crashes:", race(Path(folder), server, 32, 5000), flush=True)
    with tempfile.TemporaryDirectory() as folder, PostgresServer() as server:
        alone = loops(Path(folder), server.url, 1000, 0, 10)
        print(f"one loop, with 1,000 agents declared: {statistics.median(alone) * 1000:.0f} ms")
        with multiprocessing.get_context("spawn").Pool(8) as pool:
            together = pool.starmap(loops, [(Path(folder), server.url, 1000, number, 20) for number in range(8)])
        print(f"8 agents at once: {sum(map(len, together)) / 20:.0f} loops a second")


if __name__ == "__main__":
    main()
