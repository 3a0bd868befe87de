"""The turn or mirroring that a camera recorded in place of moving the pixels."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from av.sidedata.sidedata import SideDataContainer
from av.video.frame import VideoFrame


class Orientation(NamedTuple):
    """Swap the axes, then step along each by 1 or -1."""

    swaps: bool = False
    y_step: int = 1
    x_step: int = 1

    @staticmethod
    def of(frame: VideoFrame) -> Orientation:
        """To the nearest quarter turn."""
        # `frame.side_data` would tie the frame into a cycle, which only the collector frees.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return Orientation()
        # A stored (x, y) is shown at (a x + c y, b x + d y).
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        swaps = abs(b) > abs(a)
        down, across = (b, c) if swaps else (d, a)
        return Orientation(swaps, -1 if down < 0 else 1, -1 if across < 0 else 1)

    def view(self, pixels: np.ndarray) -> np.ndarray:
        """Of (H, W, C) pixels."""
        return (pixels.swapaxes(0, 1) if self.swaps else pixels)[:: self.y_step, :: self.x_step]
