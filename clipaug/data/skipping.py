"""`skip_bad`: putting another video in the place of one that cannot be read."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from clipaug.io.files import ReadError
from clipaug.plan.text import counted

_MOST_TRIES = 100


class Skipped(Exception):
    """A video is unreadable, and has been reported."""


class Skipping:
    """Replaces unreadable videos, and flags them in memory that workers share."""

    def __init__(self, flags: torch.Tensor | np.ndarray) -> None:
        # A flag for each video needs no lock, where a shared counter would.
        self.flags = torch.as_tensor(flags, device="cpu").share_memory_()

    def videos(self) -> list[int]:
        return [int(video) for video in np.flatnonzero(self.flags.numpy())]

    def flag(self, video: int, cause: str) -> None:
        if not self.flags[video]:
            self.flags[video] = True
            warnings.warn(f"Skipping a video: {cause}", stacklevel=5)

    def only(self, video: int, load: Callable[[int], Any]) -> Any:
        """`load(video)`, for a caller that has its own choice of videos to put in its place."""
        try:
            return load(video)
        except ReadError as error:
            self.flag(video, str(error))
            raise Skipped from None

    def first_good(self, video: int, load: Callable[[int], Any]) -> Any:
        """`load(video)`, or if that video is unreadable, `load` of the next candidate.

        Flagged videos are tried again, so a result never depends on what was read before.
        """
        count = len(self.flags)
        tries, stride = min(count, _MOST_TRIES), _retry_stride(count)
        causes = []
        for candidate in ((video + attempt * stride) % count for attempt in range(tries)):
            try:
                return load(candidate)
            except ReadError as error:
                causes.append(str(error))
            self.flag(candidate, causes[-1])
        raise ReadError(
            f"{counted(tries, 'video')} in a row cannot be read, so none is left to try. Check "
            f"that the dataset's folder is right. The first: {causes[0]}"
        )


def _retry_stride(count: int) -> int:
    """A stride that visits every video, and jumps clear of a bad stretch such as a whole class."""
    stride = round(count * 0.618)
    while math.gcd(stride, count) > 1:
        stride += 1
    return stride
