"""What every lazy clip offers."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch

from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region


class LazyClip(ABC):
    """Frames that are decoded only when they are read."""

    #: Whether frames hold ids, in one channel. In a sample, such a clip is a mask.
    is_mask: bool = False
    device = torch.device("cpu")

    @property
    @abstractmethod
    def spec(self) -> Spec: ...

    @property
    def timestamps(self) -> np.ndarray | None:
        """When each frame is shown, in seconds, if the source says."""
        return None

    @property
    def fps(self) -> float | None:
        """The average frame rate, if the source says."""
        return None

    @abstractmethod
    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray | torch.Tensor]:
        """`region` of each of `frames`, which ascend, as (C, H, W) with the same strides."""
