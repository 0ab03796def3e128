"""The cost of `once` beside the disk's own sync, and of `once` and `wake` with 1,000,000 keys."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from harness import CAPSULE, against_baseline, elapsed

import capsulekit
from capsulekit.store import actions
from capsulekit.store.actions import ActionRow


def median_ms(step: Callable[[], object], runs: int = 1000) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        step()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000


def report(label: str, workspace: capsulekit.Workspace) -> None:
    def new_key() -> str:
        return f"reply:{os.urandom(6).hex()}"

    with (workspace.home / "probe").open("wb", buffering=0) as probe:
        sync = median_ms(lambda: (probe.write(b"x" * 4096), os.fsync(probe.fileno())))
    call = median_ms(lambda: workspace.once(new_key(), lambda: "sent"))
    workspace.close()
    print(f"{label}: workspace.once {call:.2f} ms, of which two syncs {2 * sync:.2f} ms")
    print(
        "  capsule once:", against_baseline(lambda: elapsed((CAPSULE, "once", new_key(), "--", "true"), workspace.home))
    )
    print("  capsule wake:", against_baseline(lambda: elapsed((CAPSULE, "wake"), workspace.home)))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        workspace = capsulekit.init(Path(folder))
        report("new ledger", workspace)
        db = workspace.context.db
        with db.writing():
            for number in range(1_000_000):
                row = ActionRow(f"reply:{os.urandom(6).hex()}", "done", "main", number, "sent", "", None, None, 0)
                actions.change(db, None, row)
        report("1,000,000 keys", workspace)


if __name__ == "__main__":
    main()
