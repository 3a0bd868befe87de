"""The random source: SplitMix64 over Python integers, so no library version changes a draw."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NoReturn, TypeVar

import numpy as np

from clipaug.plan.errors import InputError

T = TypeVar("T")

# For fewer clips, NumPy's cost for each operation is more than it saves.
FEWEST_IN_ARRAYS = 12

_MASK = (1 << 64) - 1
_GOLDEN = 0x9E3779B97F4A7C15
# The same constants for arrays. NumPy takes an array of no axes faster than a scalar.
_64 = partial(np.array, dtype=np.uint64)
_LAST_SHIFT_64, _SPARE_BITS_64 = _64(31), _64(11)
_ROUNDS_64 = [(_64(30), _64(0xBF58476D1CE4E5B9)), (_64(27), _64(0x94D049BB133111EB))]


def _scramble(z: int) -> int:
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & _MASK
    return z ^ z >> 31


def extend_key(key: int, number: int) -> int:
    """The key of a seed that has `number` appended. Integers of any size and sign count whole."""
    while not 0 <= number <= _MASK:
        key = _scramble((key ^ number) + (3 if number < 0 else 2) * _GOLDEN & _MASK)
        number = abs(number) >> 64
    return _scramble((key ^ number) + _GOLDEN & _MASK)


def make_key(numbers: Sequence[int]) -> int:
    key = 0x636C6970617567
    for number in numbers:
        key = extend_key(key, number)
    return key


def extended_keys(key: int, count: int) -> list[int]:
    """`extend_key` for each of the numbers 0 to `count` - 1."""
    if count < FEWEST_IN_ARRAYS:
        return [extend_key(key, number) for number in range(count)]
    keys: list[int] = (
        BatchRng(np.arange(count, dtype=np.uint64) ^ np.uint64(key)).bits(1)[:, 0].tolist()
    )
    return keys


@lru_cache(maxsize=4096)
def substreams(stream: int, count: int) -> tuple[int, ...]:
    """The stream ids of `count` steps inside the step whose id is `stream`."""
    return tuple(extend_key(stream, index) for index in range(count))


class Rng:
    """The random numbers that one transform uses for one clip.

    `Transform.draw` gets one. Take all random numbers from it, or ``seed=`` will not repeat the
    result. The methods are named after those of NumPy's ``Generator``, but make one draw at a time.

    `Drift` draws twice, for the first frame and for the last. `random`, `choice` and `permutation`
    give the same result both times, so use them to decide what to do. The other methods give two
    results, so use them to decide how much.

    Args:
        state: An integer that fixes the sequence. You need to pass one only to test a ``draw``.

    Example:
        >>> class RandomBorder(ca.Transform):
        ...     def draw(self, rng, spec):
        ...         return ca.Pad(rng.integers(1, 9)) if rng.random() < 0.5 else None
        >>> clip = torch.zeros(4, 3, 32, 32)
        >>> RandomBorder()(clip, seed=3).shape == RandomBorder()(clip, seed=3).shape
        True
    """

    __slots__ = ("_state",)

    def __init__(self, state: int) -> None:
        self._state = state

    def _below(self, count: int) -> int:
        self._state = state = self._state + _GOLDEN & _MASK
        return _scramble(state) * count >> 64

    def random(self) -> float:
        """Draw a float uniformly from [0, 1)."""
        self._state = state = self._state + _GOLDEN & _MASK
        return (_scramble(state) >> 11) * 2.0**-53

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        """Draw a float uniformly from [low, high).

        Args:
            low: The lower end, which is included.
            high: The upper end, which is excluded.
        """
        self._state = state = self._state + _GOLDEN & _MASK
        return low + (high - low) * (_scramble(state) >> 11) * 2.0**-53

    def integers(self, low: int, high: int | None = None) -> int:
        """Draw one integer uniformly from [low, high).

        Args:
            low: The smallest possible result. If it is the only argument, the range is [0, low).
            high: One more than the largest possible result.

        Raises:
            ValueError: If the range is empty.
        """
        if high is None:
            low, high = 0, low
        if high <= low:
            raise InputError(f"integers: [{low}, {high}) is empty. The upper end is excluded.")
        return low + self._below(int(high - low))

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        """Draw a float from a normal distribution.

        Args:
            loc: The mean.
            scale: The standard deviation.
        """
        radius = math.sqrt(-2.0 * math.log(1.0 - self.random()))
        return loc + scale * radius * math.cos(math.tau * self.random())

    def dirichlet(self, alpha: Sequence[float]) -> list[float]:
        """Draw shares that add up to 1 from a Dirichlet distribution.

        Args:
            alpha: A positive concentration for each share. Larger ones make the shares vary less.

        Returns:
            A list with one float for each concentration.
        """
        logs = [self._log_gamma(shape) for shape in alpha]
        weights = [math.exp(log - max(logs)) for log in logs]
        return [weight / sum(weights) for weight in weights]

    def beta(self, a: float, b: float) -> float:
        """Draw a float in [0, 1] from a beta distribution, whose mean is ``a / (a + b)``.

        Args:
            a: A positive concentration that pulls the result towards 1.
            b: A positive concentration that pulls the result towards 0.
        """
        return self.dirichlet((a, b))[0]

    def _log_gamma(self, shape: float) -> float:
        """Marsaglia and Tsang's method for shape + 1, scaled down. Small shapes need the log."""
        d = shape + 2 / 3
        while True:
            x = self.normal()
            v = (1 + x / math.sqrt(9 * d)) ** 3
            if v > 0 and math.log(1 - self.uniform()) < x * x / 2 + d * (1 - v + math.log(v)):
                return math.log(d * v) + math.log(1 - self.uniform()) / shape

    def choice(self, options: Sequence[T], p: Sequence[float] | None = None) -> T:
        """Pick one item of a sequence.

        Args:
            options: The items to pick from.
            p: A weight for each item. The weights need not add up to 1. By default, all items are
                equally likely.

        Raises:
            ValueError: If ``p`` has the wrong length, has a negative weight, or is all zeros.
        """
        if p is None:
            return options[self._below(len(options))]
        if len(p) != len(options) or min(p) < 0 or not sum(p) > 0:
            raise ValueError(
                f"choice: p must be {len(options)} weights, none negative and not all zero, "
                f"got {p!r}."
            )
        left = self.random() * sum(p)
        possible = [(option, weight) for option, weight in zip(options, p, strict=True) if weight]
        for option, weight in possible:
            left -= weight
            if left < 0:
                return option
        return possible[-1][0]

    def permutation(self, count: int) -> list[int]:
        """Draw a list of the numbers from 0 to ``count - 1`` in random order.

        Args:
            count: How many numbers to shuffle.
        """
        order = list(range(count))
        for last in range(count - 1, 0, -1):
            other = self._below(last + 1)
            order[last], order[other] = order[other], order[last]
        return order


class DriftRng(Rng):
    """Both ends of a drift make the same decisions, but draw their own amounts."""

    __slots__ = ("_amounts",)

    def __init__(self, state: int, end: int) -> None:
        super().__init__(state)
        self._amounts = Rng(extend_key(state, end))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> float:
        return self._amounts.uniform(low, high)

    def integers(self, low: int, high: int | None = None) -> int:
        return self._amounts.integers(low, high)

    def normal(self, loc: float = 0.0, scale: float = 1.0) -> float:
        return self._amounts.normal(loc, scale)


@lru_cache(maxsize=64)
def _steps(count: int) -> np.ndarray:
    """How far a state has moved at each of its first `count` draws."""
    return np.array([_GOLDEN * draws & _MASK for draws in range(1, count + 1)], np.uint64)


class BatchRng:
    """The random numbers of one transform for several clips, as arrays with a row for each clip.

    A clip's nth number is a hash of its state and n, so all of them can be made at once.
    """

    def __init__(self, states: np.ndarray) -> None:
        self._states = states[:, None]

    def __len__(self) -> int:
        return len(self._states)

    def bits(self, count: int) -> np.ndarray:
        """The 64 bits behind each of the first `count` draws that a clip's `Rng` would make."""
        z: np.ndarray = self._states + _steps(count)
        for shift, factor in _ROUNDS_64:
            z ^= z >> shift
            z *= factor
        z ^= z >> _LAST_SHIFT_64
        return z

    def resumed(self, clips: np.ndarray, count: int) -> list[Rng]:
        """The `Rng` of each of these clips, as it is after `count` draws."""
        states = self._states[clips, 0] + np.uint64(count * _GOLDEN & _MASK)
        return list(map(Rng, states.tolist()))

    @staticmethod
    def random(bits: np.ndarray) -> np.ndarray:
        """What `Rng.random` makes of these bits. `uniform` is low + (high - low) times that."""
        values: np.ndarray = (bits >> _SPARE_BITS_64) * 2.0**-53
        return values

    @staticmethod
    def below(bits: int, count: int) -> int:
        """What `Rng.integers(count)` makes of these bits. NumPy has no 128-bit product."""
        return bits * count >> 64

    @staticmethod
    def permutations(bits: np.ndarray) -> list[list[int]]:
        """What `Rng.permutation` makes of each row, which has one number fewer than it orders."""
        orders, count = [], bits.shape[1] + 1
        for row in bits.tolist():
            order, last = list(range(count)), count
            for number in row:
                other, last = number * last >> 64, last - 1
                order[last], order[other] = order[other], order[last]
            orders.append(order)
        return orders


class CapturedRng(Rng):
    """For CUDA graph capture. It refuses any draw, so steps that make none are still captured."""

    def __init__(self, state: int) -> None:
        pass

    def __getattr__(self, name: str) -> NoReturn:  # every draw reads the state, which is unset
        raise InputError(
            "a CUDA graph is being captured, and every replay would repeat this one random draw. "
            "Run the pipeline outside the graph, and copy its result to the graph's input. If one "
            "fixed draw is what you want, pass seed=."
        )


def noise_key(rng: Rng) -> int:
    """32 bits, for an op that hashes them with each pixel's position."""
    return rng._below(1 << 32)


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return low * math.pow(high / low, rng.uniform())


def random_walk(
    rng: Rng, first: float, bounds: Sequence[float], step: float, count: int
) -> list[float]:
    """Each value is within `step` of the one before, and stops at the bounds.

    With no step there is only the first, which then serves all frames.
    """
    values = [first]
    for _ in range(count - 1 if step else 0):
        moved = values[-1] + rng.uniform(-step, step)
        values.append(min(max(moved, bounds[0]), bounds[1]))
    return values
