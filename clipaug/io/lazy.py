"""`LazyClip`, the base of all lazy clips, with slices of one and a wrapper for torchcodec."""

from __future__ import annotations

import operator
import os
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, SupportsIndex, TypeGuard, overload

import numpy as np
import torch

from clipaug.io import restore_clip
from clipaug.io.files import ReadError, check_frame_size, check_memory, is_system_error
from clipaug.plan.spec import Spec, with_length
from clipaug.plan.stage import Region
from clipaug.plan.text import counted

# Tolerance in seconds: far above a float's rounding error, and far below any video clock's tick.
_TIME_SLACK = 1e-8
# Matroska, FLV and many annotation files keep milliseconds. GIF and some others keep hundredths.
_MILLISECOND, _HUNDREDTH = 1e-3, 1e-2
_FLOAT32_PRECISION = 2**-23
_NEARBY_FRAMES = 8
_STREAMED_FRAMES = 4

_ONE_PROCESS = (
    "A torchcodec VideoDecoder works only in the process that made it. "
    "Make it in Dataset.__getitem__, or give clipaug.open the path."
)


class LazyClip(ABC):
    """A clip whose frames are decoded only when they are read. `ca.open` makes one.

    A pipeline that is called on a lazy clip draws its random values first. It then decodes only the
    frames that it picked, keeps only the region that it needs, and returns a tensor.

    - `len(clip)` is the number of frames that really decode, whatever the file's header says.
    - `clip[i]` decodes one frame, as a tensor of shape (C, H, W), or (H, W) for a mask.
    - `clip[start:stop:step]` is another lazy clip, whose frames keep their timestamps. The slice
      must run forwards and hold at least one frame.

    A clip may be read from several threads, and in forked or spawned workers, each of which opens
    the file for itself. A pickle holds the path, or the bytes, and the options. It names only the
    function `clipaug.io.restore_clip`, which later releases keep.

    Attributes:
        name: What messages call the clip. This is its path, if it has one.
        is_mask: Whether the frames hold ids in one channel. In a sample, such a clip is a mask.
        device: Where decoded frames arrive. This is the CPU, unless the clip was made from a
            torchcodec decoder on a GPU.

    Note:
        If the file is replaced or written to after it was opened, reading raises `ReadError`. Open
        it again to get the new frames.

        - A video that only grows, such as a recording in progress, keeps the frames that it had.
        - A change is noticed by the file's size, modification time and inode, not by its contents.
        - In a folder, the first frame and the last 32 are checked in that way. Any other frame
          counts as changed if it was modified after the clip was opened.
        - A pickled clip opens whatever its path holds by then.

    Example:
        >>> video = ca.open("run.mp4")
        >>> video[0].shape
        torch.Size([3, 240, 320])
        >>> every_fourth = video[::4]
        >>> len(every_fourth), every_fourth.fps
        (30, 7.5)
    """

    is_mask: bool = False
    device = torch.device("cpu")
    name: str = "<clip>"

    @property
    @abstractmethod
    def spec(self) -> Spec:
        """The clip's length, channels, frame size and dtype, as a `Spec`."""

    @property
    def timestamps(self) -> np.ndarray | None:
        """When each frame is shown, as an array of seconds from the source's first frame.

        This is None for pictures or an array that were opened without `fps=`.
        """
        return None if self.fps is None else np.arange(len(self)) / self.fps

    @property
    def fps(self) -> float | None:
        """The average frames per second, or None for pictures or an array opened without `fps=`."""
        return None

    @abstractmethod
    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray | torch.Tensor]:
        """Decodes `region` of the ascending `frames`, each as (C, H, W) with the same strides."""

    def _stream(self, frames: Sequence[int], region: Region) -> Iterator[np.ndarray | torch.Tensor]:
        """Like `_decode`, but holds only a few frames in memory at a time."""
        for start in range(0, len(frames), _STREAMED_FRAMES):
            yield from self._decode(frames[start : start + _STREAMED_FRAMES], region)

    @property
    def size(self) -> tuple[int, int]:
        """The (height, width) of a frame, in pixels."""
        return self.spec.size

    def __len__(self) -> int:
        return self.spec.num_frames

    def read(self, indices: Iterable[SupportsIndex] | None = None) -> torch.Tensor:
        """Decode frames into a new tensor.

        Every frame of a video equals the one that a plain decode from the start gives. To reach it,
        clipaug seeks to the keyframe before it, and skips the H.264 and HEVC frames that are
        neither wanted nor referred to. It stops at the last frame needed, and frames that are read
        in order are decoded only once. If a keyframe turns out not to decode on its own, the read
        starts again from the first frame.

        Args:
            indices: Frame numbers from 0, in any order. They may repeat, and negative ones count
                from the end. None reads all the frames.

        Returns:
            The frames, with shape (T, C, H, W), or (T, H, W) for a mask.

        Raises:
            IndexError: The clip has no such frame.
            ReadError: A frame is damaged, or the file has changed since it was opened.

        Example:
            >>> ca.open("run.mp4").read([8, 0, 0, -1]).shape
            torch.Size([4, 3, 240, 320])
        """
        spec = self.spec
        picked = range(len(self)) if indices is None else self._positions(indices)
        shape = len(picked), spec.channels, *spec.size
        result = torch.empty(shape, dtype=spec.dtype, device=self.device)
        distinct = sorted(set(picked))
        if distinct:
            decoded = dict(zip(distinct, self._decode(distinct, Region.whole(spec)), strict=True))
            for target, index in zip(result, picked, strict=True):
                frame = decoded[index]
                if isinstance(frame, torch.Tensor):
                    target.copy_(frame)
                else:
                    np.copyto(target.numpy(), frame)
        return result.squeeze(1) if self.is_mask else result

    def _positions(self, indices: Iterable[SupportsIndex]) -> list[int]:
        try:
            given = list(indices.tolist() if hasattr(indices, "tolist") else indices)
            if bool in map(type, given):
                raise TypeError
            numbers = [operator.index(index) for index in given]
        except TypeError:
            raise TypeError(
                f"{self.name}: read takes whole frame numbers, such as [0, 4, 8], not {indices!r}."
            ) from None
        length = len(self)
        for index in numbers:
            if not -length <= index < length:
                frames = counted(length, "frame")
                raise IndexError(f"{self.name}: there is no frame {index} in {frames}.")
        return [index % length for index in numbers]

    @overload
    def __getitem__(self, key: SupportsIndex) -> torch.Tensor: ...
    @overload
    def __getitem__(self, key: slice) -> LazyClip: ...
    def __getitem__(self, key: SupportsIndex | slice) -> torch.Tensor | LazyClip:
        """A slice is a lazy clip. A number is that frame, decoded."""
        if not isinstance(key, slice):
            if not hasattr(key, "__index__"):
                raise TypeError(
                    f"{self.name}: a clip takes a frame number or a slice, not {key!r}. "
                    "Use read([...]) for several frames."
                )
            return self.read([key])[0]
        frames = range(len(self))[key]
        if frames.step < 0:
            raise ValueError(f"{self.name}: a slice cannot run backwards. Use read([...]).")
        if not frames:
            raise IndexError(f"{self.name}: {key} picks none of its {counted(len(self), 'frame')}.")
        return SubClip(self, frames)

    def between(self, start: float = 0.0, end: float | None = None) -> LazyClip:
        """Take the frames from `start` up to, but not including, `end`. Nothing is decoded.

        A time that differs from a frame's only by rounding counts as that frame's. So at 30 fps,
        0.066667, 0.067 and 0.07 all name frame 2, whether they are kept as float64 or as float32.

        Args:
            start: Where the part begins, in seconds from the source's first frame.
            end: Where it ends, in seconds from the source's first frame. None goes on to the last.

        Returns:
            A lazy clip, whose frames keep their timestamps.

        Raises:
            IndexError: No frame lies between the two times.
            ValueError: The clip has no timestamps. Open pictures or an array with `fps=`.

        Note:
            A time still names a frame if it is this much later than the frame:

            - Up to 1 ms, which is the tick of MKV, WebM and FLV, plus the precision of float32.
            - Up to 5.5 ms if the time is in whole hundredths of a second, or if the file rounds to
              hundredths, as GIF does.
            - At high frame rates, at most a third of the way to the next frame.

            If that would leave no frame, as in `between(t, t + 1e-6)`, the times are taken exactly.

        Example:
            >>> second = ca.open("run.mp4").between(1.0, 2.0)
            >>> len(second), float(second.timestamps[0])
            (30, 1.0)
        """
        times = self.timestamps
        if times is None:
            raise ValueError(f"{self.name}: its frames have no times. Open it with fps=.")
        span = np.array([start, np.inf if end is None else end], dtype=float)
        first, stop = np.searchsorted(times, [_unrounded(time, times) for time in span]).tolist()
        if first >= stop:  # a span that is shorter than the rounding is meant exactly
            first, stop = np.searchsorted(times, span - _TIME_SLACK).tolist()
        if first >= stop or np.isnan(span).any():
            raise IndexError(
                f"{self.name}: no frame lies from {span[0]:g} s to {span[1]:g} s. "
                f"Its frames are at {times[0]:g} s to {times[-1]:g} s."
            )
        return self[first:stop]

    def close(self) -> None:  # noqa: B027 (most clips hold nothing)
        """Close the file now, as leaving a `with` block does. A later read opens it again.

        Closing is optional. Between reads, a process keeps at most four videos open and no other
        file, however many clips it holds.
        """

    def __enter__(self) -> LazyClip:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        rate = f" at {self.fps:.4g} fps" if self.fps else ""
        return f"<LazyClip {self.name}: {self.spec}{' mask' * self.is_mask}{rate}>"


class SubClip(LazyClip):
    """Evenly spaced frames of another clip. They keep their timestamps."""

    def __init__(self, clip: LazyClip, frames: range) -> None:
        self._clip, self._frames = clip, frames
        self._slice = slice(frames.start, frames.stop, frames.step)
        self.name, self.is_mask, self.device = clip.name, clip.is_mask, clip.device

    @property
    def spec(self) -> Spec:
        return with_length(self._clip.spec, len(self._frames))

    @property
    def timestamps(self) -> np.ndarray | None:
        times = self._clip.timestamps
        return None if times is None else times[self._slice]

    @property
    def fps(self) -> float | None:
        source_fps = self._clip.fps
        return average_rate(self.timestamps, source_fps and source_fps / self._frames.step)

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray | torch.Tensor]:
        return self._clip._decode([self._frames[index] for index in frames], region)

    def _stream(self, frames: Sequence[int], region: Region) -> Iterator[np.ndarray | torch.Tensor]:
        return self._clip._stream([self._frames[index] for index in frames], region)

    def close(self) -> None:
        self._clip.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_clip, ("part", {"clip": self._clip, "frames": self._frames})


def _unrounded(time: float, times: np.ndarray) -> float:
    """The timestamp just before `time` if they differ only by rounding, and otherwise `time`."""
    after = int(np.searchsorted(times, time))
    if after == 0 or not np.isfinite(time):
        return time
    before = float(times[after - 1])
    noise = _TIME_SLACK + abs(time) * _FLOAT32_PRECISION
    slack = _MILLISECOND
    # On a clock of hundredths, the gaps of a steady video differ by one tick.
    gaps = np.diff(times[max(after - _NEARBY_FRAMES, 0) : after + _NEARBY_FRAMES])
    has_coarse_clock = len(gaps) and abs(np.ptp(gaps) - _HUNDREDTH) < _TIME_SLACK
    if has_coarse_clock or abs(time - round(time, 2)) <= noise:
        slack = (_HUNDREDTH + _MILLISECOND) / 2
    if len(gaps):  # at a high rate, that much would reach to the next frame
        last = min(after, len(times) - 1)
        slack = min(slack, (times[last] - times[last - 1]) / 3)
    return before if time - before <= slack + noise else time


def average_rate(times: np.ndarray | None, stated: float | None) -> float | None:
    """The frame rate. `stated` has no rounding error, so it wins unless `times` contradict it."""
    if times is None or times[-1] <= times[0]:
        return stated
    steps, span = len(times) - 1, float(times[-1] - times[0])
    return stated if stated and abs(span * stated - steps) < 0.5 + steps / 100 else steps / span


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
