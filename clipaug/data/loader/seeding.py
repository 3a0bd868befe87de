"""The global generators, for a user's code that draws from them."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from clipaug.plan.random import extend_key, make_key


def seed_generators(seed: Sequence[int]) -> None:
    # All three are Mersenne Twisters, which would give the same numbers for the same seed.
    key = make_key(seed)
    torch.default_generator.manual_seed(extend_key(key, 0))
    random.seed(extend_key(key, 1))
    # Seeded with a list, since an int holds only 32 bits here.
    np.random.seed(divmod(extend_key(key, 2), 1 << 32))


@contextmanager
def kept_generators() -> Iterator[None]:
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        torch.set_rng_state(states[0])
        random.setstate(states[1])
        np.random.set_state(states[2])
