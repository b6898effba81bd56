"""The core keeps its promises whatever the order of events. A failure gives its seed and last outputs."""

from collections import Counter
from typing import get_args

import pytest
from chaos import play

from chimein.core.events import Fact

STEPS = 500


@pytest.mark.parametrize("seeds", [40, pytest.param(2000, marks=pytest.mark.live)])
def test_the_promises_hold_after_every_step(seeds):
    kinds = Counter(type(fact) for seed in range(seeds) for fact in play(seed, STEPS))
    assert set(kinds) == set(get_args(Fact))
    print(f"{seeds * STEPS:,} steps:", {kind.__name__: number for kind, number in kinds.items()})


def test_a_seed_always_plays_the_same():
    assert play(7, 200) == play(7, 200)
