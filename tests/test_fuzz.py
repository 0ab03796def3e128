import random

import fuzz
import pytest


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_a_reader_takes_or_refuses_odd_input(tmp_path_factory, target):
    """Each target asserts that the store is usable afterwards."""
    chance, seeds = random.Random(1), list(fuzz.seeds(target))
    for _ in range(150):
        fuzz.TARGETS[target](tmp_path_factory.mktemp("home"), fuzz.mutated(chance.choice(seeds), chance))
