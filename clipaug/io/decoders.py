"""A torchcodec `VideoDecoder` as a lazy clip. This does not import torchcodec."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Sequence
from typing import Any, Protocol, TypeGuard

import numpy as np
import torch

from clipaug.io.files import ReadError, check_frame_size, check_memory, is_system_error
from clipaug.io.lazy import LazyClip
from clipaug.plan.spec import Spec
from clipaug.plan.stage import Region

_ONE_PROCESS = (
    "A torchcodec VideoDecoder works only in the process that made it. "
    "Make it in Dataset.__getitem__, or give clipaug.open the path."
)


class VideoDecoder(Protocol):
    """What clipaug uses of torchcodec's `VideoDecoder`, so that typing needs no torchcodec."""

    @property
    def metadata(self) -> Any: ...

    def __len__(self) -> int: ...

    def get_frames_at(self, indices: list[int]) -> Any: ...


def is_decoder(source: object) -> TypeGuard[VideoDecoder]:
    # If torchcodec has not been imported, `source` cannot be one of its decoders.
    module = sys.modules.get("torchcodec.decoders")
    return module is not None and isinstance(source, module.VideoDecoder)


class TorchcodecClip(LazyClip):
    """A torchcodec `VideoDecoder` as a lazy clip, with the decoder's length, pixels and rate."""

    name = "<torchcodec VideoDecoder>"

    def __init__(self, decoder: VideoDecoder) -> None:
        self._decoder, self._lock, self._process = decoder, threading.Lock(), os.getpid()
        check_frame_size(self.name, decoder.metadata.height or 0, decoder.metadata.width or 0)
        # The metadata omits the device, the axis order and any transforms, so decode a frame.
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

    @property
    def start_time(self) -> float:
        return float(self._decoder.metadata.begin_stream_seconds or 0)

    @property
    def pixel_aspect(self) -> float:
        return float(self._decoder.metadata.pixel_aspect_ratio or 1)

    def _frames(self, frames: Sequence[int]) -> torch.Tensor:
        if os.getpid() != self._process:
            raise RuntimeError(_ONE_PROCESS)
        try:
            with self._lock:
                data: torch.Tensor = self._decoder.get_frames_at(list(frames)).data
        except (RuntimeError, IndexError) as error:
            if isinstance(error, torch.OutOfMemoryError) or is_system_error(error):
                raise
            check_memory(self.name)
            raise ReadError(f"{self.name}: cannot decode its video: {error}") from error
        return data

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray | torch.Tensor]:
        data = self._frames(frames)
        data = data.permute(0, 3, 1, 2) if self._is_packed else data
        return data[..., region.top : region.bottom, region.left : region.right].unbind()

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError(_ONE_PROCESS)
