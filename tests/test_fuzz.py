import random

import pytest
from fuzz import TARGETS, mutated


@pytest.mark.parametrize("name", TARGETS)
def test_a_reader_takes_or_refuses_odd_input(tmp_path_factory, name):
    """Each target makes its own assertions, such as that the store is usable afterwards."""
    chance, seeds = random.Random(1), list(TARGETS[name].seeds())
    for _ in range(20):
        TARGETS[name].attempt(tmp_path_factory.mktemp("home"), mutated(chance.choice(seeds), chance))
