"""A torchcodec decoder as a lazy clip, which is how frames are decoded on a GPU."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from clipaug.io.errors import ReadError, check_frame_size
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region


def is_decoder(source: object) -> bool:
    # Whoever has a decoder has imported torchcodec.
    module = sys.modules.get("torchcodec.decoders")
    return module is not None and isinstance(source, module.VideoDecoder)


class TorchcodecClip(LazyClip):
    """Its length, pixels and rate are what the decoder says they are."""

    name = "<torchcodec VideoDecoder>"

    def __init__(self, decoder: Any) -> None:
        self._decoder, self._lock, self._process = decoder, threading.Lock(), os.getpid()
        check_frame_size(self.name, decoder.metadata.height or 0, decoder.metadata.width or 0)
        # Only a frame shows the device, the order of axes and the decoder's own transforms.
        first = self._frames([0])[0]
        self._is_packed = first.shape[0] != 3
        channels, height, width = (first.permute(2, 0, 1) if self._is_packed else first).shape
        self._spec = Spec(len(decoder), channels, height, width, first.dtype)
        self.device = first.device

    @property
    def spec(self) -> Spec:
        return self._spec

    @property
    def fps(self) -> float | None:
        rate: float | None = self._decoder.metadata.average_fps
        return rate

    def _frames(self, frames: Sequence[int]) -> torch.Tensor:
        if os.getpid() != self._process:
            raise RuntimeError(_ONE_PROCESS)
        try:
            with self._lock:
                data: torch.Tensor = self._decoder.get_frames_at(list(frames)).data
        except (RuntimeError, IndexError) as error:
            if isinstance(error, torch.OutOfMemoryError):
                raise
            raise ReadError(f"{self.name}: cannot decode its video: {error}") from error
        return data

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray | torch.Tensor]:
        data = self._frames(frames)
        data = data.permute(0, 3, 1, 2) if self._is_packed else data
        return data[..., region.top : region.bottom, region.left : region.right].unbind()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(_ONE_PROCESS)


_ONE_PROCESS = (
    "A torchcodec VideoDecoder works only in the process that made it. "
    "Make it in Dataset.__getitem__, or give clipaug.open the path."
)
