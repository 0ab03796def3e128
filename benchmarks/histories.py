"""Random histories of a project: none may repeat an action, lose a memory or keep erased text.

    python benchmarks/histories.py [SEQUENCES] [SEED]

The steps are those of tests/ledger/test_any_history.py. TMPDIR=/dev/shm makes it quicker.
"""

import os
import sys
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import invariant, run_state_machine_as_test

sys.path.insert(0, str(Path(__file__).parent.parent / "tests" / "ledger"))

from test_any_history import History

STEPS = 20
counts = Counter[str]()


class Counted(History):
    def teardown(self) -> None:
        counts["sequences"] += 1
        super().teardown()

    @invariant()
    def count_the_step(self) -> None:
        counts["steps"] += 1


def main(sequences: int = 10_000, chosen_seed: int = 0) -> None:
    options = settings(
        max_examples=sequences,
        stateful_step_count=STEPS,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(chosen_seed)(Counted), settings=options)
    seconds = sum(os.times()[:4])
    print(f"{counts['sequences']} sequences, {counts['steps']} steps, {seconds:.0f} CPU s: no repeat, loss or leak")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
