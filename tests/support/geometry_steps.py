"""Random flips, crops, resizes, pads and casts, each with what torchvision makes of it."""

from functools import partial

import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as TF

import clipaug as ca
from clipaug.plan.spec import DTYPES, MAX_VALUE
from tests.support.clips import random_side
from tests.support.steps import Step


def flip(rand, spec, most):
    if rand.random() < 0.6:
        return Step(ca.RandomHorizontalFlip(p=1), TF.horizontal_flip)
    return Step(ca.RandomVerticalFlip(p=1), TF.vertical_flip)


def crop(rand, spec, most):
    height, width = rand.randint(1, spec.height), rand.randint(1, spec.width)
    region = (
        rand.randint(0, spec.height - height),
        rand.randint(0, spec.width - width),
        height,
        width,
    )
    return Step(ca.Crop(*region), lambda clip: TF.crop(clip, *region))


def center_crop(rand, spec, most):
    size = [max(side + rand.randint(-9, 5), 1) for side in spec.size]
    return Step(ca.CenterCrop(size), partial(TF.center_crop, output_size=size))


def _resize(rand, spec, most, interpolation, antialias):
    size = [side if rand.random() < 0.1 else random_side(rand, most) for side in spec.size]
    mode = InterpolationMode(interpolation)

    def reference(clip):
        if mode.value.startswith("nearest"):  # by the float32 formula, whatever the dtype
            # Packed in 4 channels: torch's other x86 kernel breaks a few ties the other way.
            index = torch.arange(spec.height * spec.width).float().view(*spec.size, 1)
            index = index.repeat(1, 1, 4).permute(2, 0, 1)
            return clip.flatten(2)[..., TF.resize(index, size, mode)[0].long()]
        if size[1] == 1:  # torch's antialiased kernel misplaces rows in a result one pixel wide
            return TF.resize(clip.mT.contiguous(), size[::-1], mode, antialias=antialias).mT
        return TF.resize(clip, size, mode, antialias=antialias)

    tolerance = 0.0 if interpolation.startswith("nearest") else 1e-3
    return Step(ca.Resize(size, interpolation, antialias=antialias), reference, tolerance)


def nearest(rand, spec, most):
    return _resize(rand, spec, most, rand.choice(["nearest", "nearest-exact"]), True)


def bilinear(rand, spec, most):
    return _resize(rand, spec, most, "bilinear", rand.random() < 0.7)


def bicubic(rand, spec, most):
    return _resize(rand, spec, most, "bicubic", rand.random() < 0.5)


def pad(rand, spec, most):
    mode = rand.choice(["constant", "constant", "edge", "reflect", "symmetric"])
    sides = [spec.width, spec.height] * 2
    # torchvision mirrors only once, and of what cropping leaves.
    limits = [12 if mode in ("constant", "edge") else (side - 1) // 2 for side in sides]
    padding = [
        rand.randint(-((side - 1) // 4), limit) for side, limit in zip(sides, limits, strict=True)
    ]
    top = MAX_VALUE.get(spec.dtype)
    values = [rand.randint(0, top) if top else rand.random() for _ in range(spec.channels)]
    fill = values if mode == "constant" and min(padding) >= 0 else values[0]
    reference = partial(TF.pad, padding=padding, fill=fill, padding_mode=mode)
    return Step(ca.Pad(padding, fill, mode), reference)


def to_dtype(rand, spec, most):
    dtype = rand.choice([*DTYPES, torch.float32, torch.uint8])
    # Unscaled, these overflow, where torch wraps and clipaug saturates.
    scale = rand.random() < 0.7 or spec.dtype in (torch.uint16, torch.int16)

    def reference(clip):
        if dtype is spec.dtype:
            return clip
        if clip.dtype in (torch.float16, torch.bfloat16):
            clip = clip.float()
        if dtype is torch.uint16 and clip.is_floating_point():  # in float32, 1.0 would wrap to 0
            clip = clip.double()
        half = dtype in (torch.float16, torch.bfloat16)
        return TF.to_dtype(clip, torch.float32 if half else dtype, scale).to(dtype)

    return Step(ca.ToDtype(dtype, scale), reference, 1e-4, runs_on_own_dtype=True)


def normalize(rand, spec, most):
    if not spec.dtype.is_floating_point:
        return to_dtype(rand, spec, most)
    count = rand.choice([1, spec.channels])
    mean, std = ([rand.uniform(0.2, 0.6) for _ in range(count)] for _ in range(2))
    return Step(ca.Normalize(mean, std), partial(TF.normalize, mean=mean, std=std), 1e-4)


MAKERS = [flip, crop, center_crop, nearest, bilinear, bicubic, pad, to_dtype, normalize]
