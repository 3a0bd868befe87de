"""Passing over videos that cannot be read, and keeping count across processes."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from clipaug.io.errors import ReadError
from clipaug.plan.wording import counted

_MOST_TRIES = 100


class Skipping:
    def __init__(self, flags: torch.Tensor | np.ndarray) -> None:
        # A flag for each video needs no lock, where a shared counter would.
        self.flags = torch.as_tensor(flags, device="cpu").share_memory_()

    def videos(self) -> list[int]:
        return [int(video) for video in np.flatnonzero(self.flags.numpy())]

    def first_good(self, video: int, load: Callable[[int], Any]) -> Any:
        """Flagged videos are tried again, so a result never depends on what was read before."""
        count = len(self.flags)
        tries, step = min(count, _MOST_TRIES), _step(count)
        causes = []
        for each in ((video + turn * step) % count for turn in range(tries)):
            try:
                return load(each)
            except ReadError as error:
                causes.append(str(error))
            if not self.flags[each]:
                self.flags[each] = True
                warnings.warn(f"Skipping a video: {causes[-1]}", stacklevel=4)
        raise ReadError(
            f"{counted(tries, 'video')} in a row cannot be read, so none is left to try. Check "
            f"that the dataset's folder is right. The first: {causes[0]}"
        )


def _step(count: int) -> int:
    """A stride that meets every video, and leaves a run of bad ones, such as a class, at once."""
    step = round(count * 0.618)
    while math.gcd(step, count) > 1:
        step += 1
    return step
