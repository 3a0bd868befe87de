"""`LazyClip`, the base of all lazy clips, and `SubClip`, which is some frames of another."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Any, SupportsIndex, overload

import numpy as np
import torch

from clipaug.io import restore_clip
from clipaug.io.times import average_rate, end_time, exceeds, frames_between, nearest_frames
from clipaug.plan.spec import Spec, with_length
from clipaug.plan.stage import Region
from clipaug.plan.text import counted

_STREAMED_FRAMES = 4


class LazyClip(ABC):
    """A clip whose frames are decoded only when they are read. `ca.open` makes one.

    A pipeline that is called on a lazy clip draws its random values first. It then decodes only the
    frames that it picked, keeps only the region that it needs, and returns a tensor.

    - `len(clip)` is the number of frames that really decode, whatever the file's header says.
    - `clip[i]` decodes one frame, as a tensor of shape (C, H, W), or (H, W) for a mask.
    - `clip[start:stop:step]` is another lazy clip, whose frames keep their timestamps. The slice
      must run forwards and hold at least one frame.
    - `clip[[0, 0, 3]]` is a lazy clip too. Its frames may repeat and be in any order, and each is
      decoded once. The numbers may be in a list, an array or a tensor, though a tensor of one
      number counts as that number.

    A clip may be read from several threads, and in forked or spawned workers, each of which opens
    the file for itself. A pickle holds the path, or the bytes, and the options. Of clipaug it names
    only the function `clipaug.io.restore_clip`, which later releases keep.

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
        - On an fsspec file system, a change is noticed by the size and by the ETag, checksum or
          time that the file system reports. Pictures there are not checked.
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
    _is_shuffled = False  # whether its timestamps may go backwards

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

    @property
    def start_time(self) -> float:
        """When the source's first frame is shown on its file's own clock, in seconds.

        A file's streams share that clock, and need not start together. Subtract this from the time
        of a sound or a subtitle to compare it with `timestamps`. It is 0 for pictures and arrays.
        """
        return 0.0

    @property
    def pixel_aspect(self) -> float:
        """How many times wider than high a pixel is meant to be shown.

        It is 1 for most videos, but not for DVDs, DV tapes and some television. Open those with
        `square_pixels=True` to have them stretched, and it is then 1.
        """
        return 1.0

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
                f"{self.name}: needs whole frame numbers, such as [0, 4, 8], not {indices!r}."
            ) from None
        length = len(self)
        for index in numbers:
            if not -length <= index < length:
                frames = counted(length, "frame")
                raise IndexError(f"{self.name}: there is no frame {index} in {frames}.")
        return [index % length for index in numbers]

    @overload
    def __getitem__(self, key: slice | list[int] | np.ndarray | torch.Tensor) -> LazyClip: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, key: SupportsIndex) -> torch.Tensor: ...
    def __getitem__(self, key: Any) -> torch.Tensor | LazyClip:
        """A slice or a list of numbers is a lazy clip. A number is that frame, decoded."""
        is_lone_tensor = isinstance(key, torch.Tensor) and key.numel() == 1  # an index to torch
        if isinstance(key, list | range) or (getattr(key, "ndim", 0) > 0 and not is_lone_tensor):
            return self._picked(self._positions(key))
        if not isinstance(key, slice):
            if not hasattr(key, "__index__"):
                raise TypeError(
                    f"{self.name}: a clip takes a frame number, a slice or a list of frame "
                    f"numbers, not {key!r}."
                )
            return self.read([key])[0]
        frames = range(len(self))[key]
        if frames.step < 0:
            raise ValueError(f"{self.name}: a slice cannot run backwards. List the frames.")
        if not frames:
            raise IndexError(f"{self.name}: {key} picks none of its {counted(len(self), 'frame')}.")
        return SubClip(self, frames)

    def _picked(self, frames: list[int]) -> LazyClip:
        if not frames:
            raise IndexError(f"{self.name}: a clip needs at least one frame, and none is picked.")
        return SubClip(self, tuple(frames))

    def _known_times(self) -> np.ndarray:
        if (times := self.timestamps) is None:
            raise ValueError(f"{self.name}: its frames have no times. Open it with fps=.")
        return times

    def at(self, times: Iterable[float] | float, tolerance: float | None = None) -> LazyClip:
        """Take the frame that is nearest to each of some times. Nothing is decoded.

        Args:
            times: Seconds from the source's first frame, in a list, an array or a tensor. They may
                repeat and be in any order. One number gives a clip of one frame. A time midway
                between two frames takes the earlier.
            tolerance: How many seconds a frame may be from its time. With None, any time is allowed
                from half a frame before the clip's first frame to the end of its last.

        Returns:
            A lazy clip with a frame for each time. The frames keep their own timestamps.

        Raises:
            ValueError: A time has no frame near enough, or the clip has no timestamps. Open
                pictures or an array with `fps=`.

        Example:
            >>> frames = ca.open("run.mp4").at([0.5, 0.5, 2.01], tolerance=0.02)
            >>> frames.timestamps.tolist()
            [0.5, 0.5, 2.0]
        """
        try:
            given = times.tolist() if hasattr(times, "tolist") else times
            moments = np.array([*given] if isinstance(given, Iterable) else [given], float)
            if moments.ndim != 1 or isinstance(given, str) or not np.isfinite(moments).all():
                raise ValueError
        except (TypeError, ValueError):
            raise ValueError(
                f"{self.name}: at takes seconds, such as [0.5, 1.0], not {times!r}."
            ) from None
        if tolerance is not None and not tolerance >= 0:
            raise ValueError(f"{self.name}: tolerance must be 0 or more seconds, not {tolerance}.")
        own = self._known_times()
        order = np.argsort(own, kind="stable") if self._is_shuffled else None
        ascending = own if order is None else own[order]
        frames = nearest_frames(ascending, moments)
        if tolerance is None:
            last, end = ascending[-1], end_time(ascending, self.fps)
            outside = np.maximum(ascending[0] - (end - last) / 2 - moments, moments - end)
            is_far = exceeds(outside, 0, moments)
        else:
            is_far = exceeds(np.abs(ascending[frames] - moments), tolerance, moments)
        if is_far.any():
            at = is_far.argmax()
            near = "at" if tolerance is None else f"within {tolerance:g} s of"
            raise ValueError(
                f"{self.name}: no frame lies {near} {moments[at]:g} s. The nearest is at "
                f"{ascending[frames[at]]:g} s."
            )
        return self._picked((frames if order is None else order[frames]).tolist())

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
        times = self._known_times()
        ascending = np.sort(times) if self._is_shuffled else times
        start, end = float(start), np.inf if end is None else float(end)
        if not (frames := frames_between(ascending, start, end)):
            raise IndexError(
                f"{self.name}: no frame lies from {start:g} s to {end:g} s. "
                f"Its frames are at {ascending[0]:g} s to {ascending[-1]:g} s."
            )
        if self._is_shuffled:
            return self[np.flatnonzero(np.isin(times, ascending[frames]))]
        return self[frames.start : frames.stop]

    def close(self) -> None:  # noqa: B027 (most clips hold nothing)
        """Close the file now, as leaving a `with` block does. A later read opens it again.

        Closing is optional. Between reads, a process keeps its last four videos open and no other
        file, however many clips it holds. If it keeps coming back to the same videos, it keeps up
        to 128 of those open as well, even once their clips are gone. It keeps fewer where their
        decoders would take over 1 GB, or where half its file descriptors are in use.
        """

    def __enter__(self) -> LazyClip:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        rate = f" at {self.fps:.4g} fps" if self.fps else ""
        return f"<LazyClip {self.name}: {self.spec}{' mask' * self.is_mask}{rate}>"


class SubClip(LazyClip):
    """Some frames of another clip, in any order. They keep their timestamps."""

    def __init__(self, clip: LazyClip, frames: range | tuple[int, ...]) -> None:
        self._clip, self._frames = clip, frames
        self._ascends = isinstance(frames, range) or all(a <= b for a, b in pairwise(frames))
        self._is_shuffled = clip._is_shuffled or not self._ascends
        self.name, self.is_mask, self.device = clip.name, clip.is_mask, clip.device

    @property
    def spec(self) -> Spec:
        return with_length(self._clip.spec, len(self._frames))

    @property
    def timestamps(self) -> np.ndarray | None:
        times, frames = self._clip.timestamps, self._frames
        if times is None or not isinstance(frames, range):
            return None if times is None else times[list(frames)]
        return times[frames.start : frames.stop : frames.step]

    @property
    def fps(self) -> float | None:
        source_fps, step = self._clip.fps, getattr(self._frames, "step", 1)
        times = None if self._is_shuffled else self.timestamps
        return average_rate(times, source_fps and source_fps / step)

    @property
    def start_time(self) -> float:
        return self._clip.start_time

    @property
    def pixel_aspect(self) -> float:
        return self._clip.pixel_aspect

    @property
    def _is_excerpt(self) -> bool:
        """Whether it is a run of frames from a longer clip."""
        frames = self._frames
        return isinstance(frames, range) and len(frames) * frames.step < len(self._clip)

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[np.ndarray | torch.Tensor]:
        wanted = [self._frames[index] for index in frames]
        distinct = sorted(set(wanted))
        decoded = dict(zip(distinct, self._clip._decode(distinct, region), strict=True))
        return [decoded[frame] for frame in wanted]

    def _stream(self, frames: Sequence[int], region: Region) -> Iterator[np.ndarray | torch.Tensor]:
        wanted = [self._frames[index] for index in frames]
        if not self._ascends:  # a few at a time, each read would seek backwards
            yield from self._decode(frames, region)
            return
        decoded = self._clip._stream(sorted(set(wanted)), region)
        for _, repeats in groupby(wanted):  # no name holds a frame while the next is decoded
            yield from [next(decoded)] * len([*repeats])
        next(decoded, None)  # lets it hand its decoder back

    def close(self) -> None:
        self._clip.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_clip, ("part", {"clip": self._clip, "frames": self._frames})
