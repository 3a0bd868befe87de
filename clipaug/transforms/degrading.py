"""Sharpness, noise, erasing and compression."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from clipaug.plan import ops
from clipaug.plan.random import Rng, log_uniform, noise_key, random_walk
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments, is_sequence
from clipaug.transforms.base import Sometimes, Transform
from clipaug.transforms.crops import random_place
from clipaug.transforms.ranges import (
    ASPECTS,
    SHARE,
    IntegerInterval,
    Interval,
    IntervalOrNumber,
    Number,
    NumberOrInterval,
    Ranges,
    checked,
    drawn,
)


def _has_range(name: str) -> Callable[[Any, Spec], bool]:
    return lambda step, spec: bool(np.ptp(getattr(step, name)))


class RandomAdjustSharpness(Sometimes):
    """Sharpen or soften a whole clip by a factor, with probability `p`.

    The outermost pixels of each frame are not filtered. The clip needs 1 or 3 channels, and floats
    are clamped to 0..1.

    Args:
        sharpness_factor: The strength, at least 0. A factor of 0 smooths, 1 changes nothing, and 2
            sharpens. Give (min, max) to draw it for each clip.
        p: The probability that a clip is changed, from 0 to 1.

    Example:
        >>> ca.RandomAdjustSharpness(2)(torch.rand(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 160])
    """

    _argument_ranges: ClassVar[Ranges] = {
        "sharpness_factor": NumberOrInterval(0, usual=(0, 4), step=0.05)
    }

    def __init__(self, sharpness_factor: float | Sequence[float], p: float = 0.5) -> None:
        super().__init__(p)
        self.sharpness_factor = checked(self, "sharpness_factor", sharpness_factor)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        return ops.Sharpen(drawn(rng, self.sharpness_factor))


class GaussianNoise(Transform):
    """Add Gaussian noise to a clip. Every frame, channel and pixel gets noise of its own.

    A given seed gives the same noise on every backend, up to rounding.

    Args:
        mean: The mean of the noise, as a share of the full range from black to white. So 0.1 is
            25.5 levels of a uint8 clip.
        sigma: The standard deviation of the noise, at least 0, as a share of the full range from
            black to white. Give (min, max) to draw it for each clip.
        clip: Whether to clamp a float result to 0..1. Pass False after `Normalize`. An integer
            result is always clamped to the range of its dtype.
        grey: The probability that all channels of a clip get the same noise, from 0 to 1.
        walk: The most by which `sigma` changes from one frame to the next, in a random walk within
            its (min, max).

    Example:
        >>> noisy = ca.GaussianNoise(sigma=0.05)(torch.full((8, 3, 90, 160), 0.5))
        >>> round(noisy.std().item(), 2), torch.equal(noisy[0], noisy[1])
        (0.05, False)
    """

    _argument_ranges: ClassVar[Ranges] = {
        "mean": Number(usual=(-0.5, 0.5)),
        "sigma": NumberOrInterval(0, usual=(0, 1)),
        "grey": SHARE,
        "walk": Number(0, usual=(0, 0.05), step=0.0002, applies=_has_range("sigma")),
    }
    grey = walk = 0.0

    def __init__(
        self,
        mean: float = 0.0,
        sigma: float | Sequence[float] = 0.1,
        clip: bool = True,
        *,
        grey: float = 0.0,
        walk: float = 0.0,
    ) -> None:
        super().__init__()
        check = Arguments(self)
        self.mean, self.sigma = checked(self, "mean", mean), checked(self, "sigma", sigma)
        self.clip = check.flag("clip", clip)
        self.grey, self.walk = checked(self, "grey", grey), checked(self, "walk", walk)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        key, sigma = noise_key(rng), drawn(rng, self.sigma)
        noise = ops.Noise(self.mean, sigma, self.clip, key, grey=rng.random() < self.grey)
        if not (self.walk and isinstance(self.sigma, tuple)):
            return noise
        sigmas = enumerate(random_walk(rng, sigma, self.sigma, self.walk, spec.num_frames))
        return ops.per_frame([(noise.replace(sigma=own, frame=at),) for at, own in sigmas])


class PoissonNoise(Sometimes):
    """Add a camera's shot noise, which grows with brightness, with probability `p`.

    Every frame, channel and pixel gets noise of its own, and black gets none. The noise has the
    mean and variance of a count of photons, and nearly its skew, but is not made of whole photons.
    A given seed gives the same noise on every backend. Floats are clamped to 0..1.

    Args:
        scale: The (min, max) of the share of white that one photon adds, from 0 to 1, or one
            number. A value `x`, from 0 to 1, gets a variance of `scale * x`.
        p: The probability that a clip gets noise, from 0 to 1.
        gain: The (min, max) of a factor on the noise, at least 0, or one number.
        grey: The probability that all channels of a clip get the same random numbers, from 0 to 1.
        walk: The most by which `gain` changes from one frame to the next, in a random walk within
            its (min, max).

    Example:
        >>> noisy = ca.PoissonNoise(0.01, p=1)(torch.full((8, 3, 90, 160), 0.25))
        >>> round(noisy.std().item(), 2)
        0.05
    """

    _argument_ranges: ClassVar[Ranges] = {
        "scale": IntervalOrNumber(0, 1, usual=(0, 0.1), step=0.001),
        "gain": IntervalOrNumber(0, 1000, usual=(0, 4), step=0.05),
        "grey": SHARE,
        "walk": Number(0, usual=(0, 0.5), step=0.005, applies=_has_range("gain")),
    }

    def __init__(
        self,
        scale: float | Sequence[float] = (0.002, 0.02),
        p: float = 0.5,
        *,
        gain: float | Sequence[float] = (1.0, 1.0),
        grey: float = 0.0,
        walk: float = 0.0,
    ) -> None:
        super().__init__(p)
        self.scale, self.gain = checked(self, "scale", scale), checked(self, "gain", gain)
        self.grey, self.walk = checked(self, "grey", grey), checked(self, "walk", walk)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        scale, key, grey = rng.uniform(*self.scale), noise_key(rng), rng.random() < self.grey
        first = rng.uniform(*self.gain)
        gains = enumerate(random_walk(rng, first, self.gain, self.walk, spec.num_frames))
        return ops.per_frame([(ops.ShotNoise(scale * g * g, key, at, grey),) for at, g in gains])


def _checked_value(step: Transform, value: float | Sequence[float] | str) -> Any:
    check = Arguments(step)
    if isinstance(value, str):
        return check.one_of("value, as a word,", value, ("random",))
    items = check.items("value", value, (), "a number, or one for each channel")
    values = tuple(checked(step, "value", item) for item in items)
    return values if len(values) > 1 else values[0]


def _erase(rng: Rng, spec: Spec, value: Any, box: tuple[int, int, int, int]) -> ops.Op:
    if value != "random":
        return ops.Erase(box, tuple(value) if is_sequence(value) else (value,))
    mean, sigma = (0.0, 1.0) if spec.dtype.is_floating_point else (0.5, 0.25)
    return ops.Noise(mean, sigma, False, noise_key(rng), box)


class RandomErasing(Sometimes):
    """Erase a random rectangle with probability `p`. All frames of a clip get the same rectangle.

    If ten attempts find no rectangle that is smaller than the frame along both axes, nothing is
    erased. Targets stay as they are, even where they are hidden. For other rectangles on each
    frame, see `RandomOcclusion`, or wrap this transform in `PerFrame`.

    Args:
        p: The probability that a clip gets a rectangle, from 0 to 1.
        scale: The (min, max) of the rectangle's area, as shares of the frame's, from 0 to 1.
        ratio: The (min, max) of the rectangle's height divided by its width, above 0.
        value: What fills the rectangle: one number, or one for each channel, in the clip's range at
            this step (0 to 255 for uint8, 0 to 1 for floats). `"random"` fills it with noise,
            which, unlike torchvision's, is new on each frame. On floats that noise is standard
            normal, which suits a step after `Normalize`. On integers its mean is half of the range,
            and its standard deviation a quarter.
        inplace: Accepted so that code written for torchvision runs, and ignored. The input is never
            changed, so use the result.

    Example:
        >>> erased = ca.RandomErasing(p=1)(torch.ones(8, 3, 90, 160), seed=0)
        >>> erased.min(), torch.equal(erased[0], erased[7])
        (tensor(0.), True)
    """

    _argument_ranges: ClassVar[Ranges] = {
        "scale": Interval(0, 1),
        "ratio": ASPECTS,
        "value": Number(unit="level"),
    }

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: float | Sequence[float] | str = 0.0,
        inplace: bool = False,
    ) -> None:
        super().__init__(p)
        self.scale = checked(self, "scale", scale)
        self.ratio = checked(self, "ratio", ratio)
        self.value = _checked_value(self, value)
        self.inplace = Arguments(self).flag("inplace", inplace)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        for _ in range(10):
            area = spec.height * spec.width * rng.uniform(*self.scale)
            ratio = log_uniform(rng, *self.ratio)
            height, width = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if height < spec.height and width < spec.width:
                box = random_place(rng, spec, height, width)
                return _erase(rng, spec, self.value, (box.top, box.left, height, width))
        return _erase(rng, spec, self.value, (0, 0, 0, 0))

    _draw_batch = Sometimes._draw_acting_clips


class CoarseDropout(Sometimes):
    """Erase a few random rectangles with probability `p`. All frames of a clip get the same ones.

    Targets stay as they are, even where they are hidden. For other rectangles on each frame, wrap
    this transform in `PerFrame`.

    Args:
        count: The (min, max) number of rectangles, with both ends included, or one integer for a
            fixed number. It is from 0 to 1024.
        scale: The (min, max) of a rectangle's sides, as shares of the frame's, from 0 to 1, or one
            number. Height and width are drawn separately, and are at least one pixel.
        value: What fills the rectangles: one number, or one for each channel, in the clip's range
            at this step, or `"random"` for the noise that `RandomErasing` describes.
        p: The probability that a clip gets rectangles, from 0 to 1.

    Example:
        >>> holed = ca.CoarseDropout(1, 0.5, p=1)(torch.ones(8, 3, 90, 160))
        >>> holed.mean()
        tensor(0.7500)
    """

    _argument_ranges: ClassVar[Ranges] = {
        "count": IntegerInterval(0, 1024, usual=(0, 16)),
        "scale": IntervalOrNumber(0, 1),
        "value": Number(unit="level"),
    }

    def __init__(
        self,
        count: int | Sequence[int] = (1, 2),
        scale: float | Sequence[float] = (0.1, 0.2),
        value: float | Sequence[float] | str = 0.0,
        p: float = 0.5,
    ) -> None:
        super().__init__(p)
        self.count = checked(self, "count", count)
        self.scale = checked(self, "scale", scale)
        self.value = _checked_value(self, value)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        holes = []
        for _ in range(rng.choice(range(self.count[0], self.count[1] + 1))):
            height, width = (max(int(side * rng.uniform(*self.scale)), 1) for side in spec.size)
            box = random_place(rng, spec, height, width)
            holes.append(_erase(rng, spec, self.value, (box.top, box.left, height, width)))
        return holes


class JPEG(Transform):
    """Add JPEG artefacts, by compressing and decompressing each frame.

    The clip must be uint8 with 1 or 3 channels, so put this step before `ToDtype`.

    This step always runs on the torch backend and goes through Pillow on the CPU, so a GPU clip is
    copied there and back. The steps around it stay on the fast backend.

    Args:
        quality: An integer from 1 (worst) to 100 (best), or a (min, max) to draw it from, with both
            ends included.
        walk: The most by which the quality changes from one frame to the next, in a random walk
            within its (min, max). With 0, all frames of a clip get the same.

    Example:
        >>> clip = torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)
        >>> ca.JPEG((30, 90))(clip).shape
        torch.Size([8, 3, 90, 160])
    """

    _uses_codec = True
    _argument_ranges: ClassVar[Ranges] = {
        "quality": IntegerInterval(1, 100),
        "walk": Number(0, 100, usual=(0, 20), step=0.5, applies=_has_range("quality")),
    }
    walk = 0.0

    def __init__(self, quality: int | Sequence[int], *, walk: float = 0.0) -> None:
        super().__init__()
        self.quality, self.walk = checked(self, "quality", quality), checked(self, "walk", walk)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        first = rng.integers(self.quality[0], self.quality[1] + 1)
        qualities = random_walk(rng, first, self.quality, self.walk, spec.num_frames)
        return ops.per_frame([(ops.Jpeg(round(quality)),) for quality in qualities])


class VideoCompression(Sometimes):
    """Add a video codec's artefacts, by encoding and decoding the clip, with probability `p`.

    The codec stores colour as 4:2:0. Unlike with `JPEG`, frames are predicted from each other,
    so blocks smear and drift as they do in real video. The clip must be uint8 with 1 or 3 channels
    and up to 8,192 pixels a side. The codec runs on the CPU, so a GPU clip is copied there and
    back. A seed gives the same result only with the same version of PyAV.

    Args:
        crf: The (min, max) of x264's constant rate factor, with both ends included, or one integer.
            It is from 0 to 51, where 23 is usual for the web and higher is worse.
        p: The probability that a clip is compressed, from 0 to 1.
        bitrate: The (min, max) of the bits a second, or one integer, in place of `crf`.
        codec: "h264", or "mpeg4" for MPEG-4 Part 2, which needs `bitrate`.
        fps: The frame rate by which the codec spends its bits, whatever the clip's own is.

    Example:
        >>> clip = torch.randint(256, (8, 3, 90, 160), dtype=torch.uint8)
        >>> ca.VideoCompression((30, 45), p=1)(clip).shape
        torch.Size([8, 3, 90, 160])
    """

    _uses_codec = True
    _argument_ranges: ClassVar[Ranges] = {
        "crf": IntegerInterval(0, 51, applies=lambda step, spec: not step.bitrate),
        "bitrate": IntegerInterval(1000, 10**9, optional=True, usual=(1000, 500_000), step=1000),
        "fps": Number(0.1, 240, usual=(1, 60), step=1),
    }

    def __init__(
        self,
        crf: int | Sequence[int] = (23, 40),
        p: float = 0.5,
        *,
        bitrate: int | Sequence[int] | None = None,
        codec: Literal["h264", "mpeg4"] = "h264",
        fps: float = 25.0,
    ) -> None:
        super().__init__(p)
        self.crf, self.bitrate = checked(self, "crf", crf), checked(self, "bitrate", bitrate)
        self.codec = Arguments(self).one_of("codec", codec, ("h264", "mpeg4"))
        self.fps = checked(self, "fps", fps)
        if codec == "mpeg4" and bitrate is None:
            Arguments(self).refuse("bitrate", 'given for the codec "mpeg4"', bitrate)

    def _loosest(self, value: Any) -> Any:
        return {"codec": ["h264"], "bitrate": [1000]}

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        least, most = self.bitrate or self.crf
        amount = rng.integers(least, most + 1)
        crf, bitrate = (None, amount) if self.bitrate else (amount, None)
        return ops.Codec(self.codec, crf, bitrate, self.fps)
