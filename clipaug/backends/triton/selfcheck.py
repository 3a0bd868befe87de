"""Checking each compiled variant against torch, the first time that a device uses it.

That is also when Triton compiles it, or loads it from its cache on disk.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch

from clipaug.backends import torch as torch_backend
from clipaug.backends.launch import Job, Launch, Output
from clipaug.backends.sources import DenseSource, Source
from clipaug.backends.triton import device as launching
from clipaug.backends.triton.launches import PackedLaunch
from clipaug.backends.triton.variants import ALL, Variant
from clipaug.plan import ops
from clipaug.plan.fusion import fuse
from clipaug.plan.spec import Spec, full_level

# Of 255. Rounding to the source's dtype and to the target's can each go the other way.
_LEVELS_ALLOWED = 2.01
_SECONDS_IN_SILENCE = 2.0
_FRAMES, _HEIGHT, _WIDTH = 2, 14, 44
_JITTER = ("brightness", 0.9), ("contrast", 0.6, False), ("saturation", 1.2), ("hue", 0.2)

_passed: set[tuple[torch.device, Variant, torch.dtype]] = set()


def first_use_fault(packed: PackedLaunch) -> str | None:
    """What is wrong with a variant that `packed` is the first to use for its target's dtype."""
    device, kernels = packed.launch.device, packed.kernels
    uses = {(device, kernel.variant, dtype) for kernel in kernels for dtype in kernel.targets}
    if uses <= _passed:
        return None
    with _explained_if_slow(device):
        for use in uses - _passed:
            if fault := variant_fault(*use):
                return fault
            _passed.add(use)
    return None


@cache
def _explain_once(device: torch.device) -> None:
    logging.getLogger("clipaug").warning(
        f"clipaug is compiling and checking its GPU kernels for {device}. Each takes a few seconds "
        "when it is first needed. Triton keeps them on disk for later runs."
    )


@contextmanager
def _explained_if_slow(device: torch.device) -> Iterator[None]:
    timer = threading.Timer(_SECONDS_IN_SILENCE, _explain_once, [device])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def variant_fault(
    device: torch.device, variant: Variant, target: torch.dtype = torch.float32
) -> str | None:
    """What is wrong with a variant that stores `target`, as the end of a sentence, or None."""
    try:
        packed = PackedLaunch(*tiny_launch(device, variant, target))
        packed.allocate()
        launching.run_kernels(packed)
        result = packed.result.cpu()
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Triton's compiler and driver raise many kinds
        return f"{variant} failed to build or run on {device}: {type(error).__name__}: {error}"
    wanted = torch_backend.run(*tiny_launch(torch.device("cpu"), variant, target))
    levels = float((result.float() - wanted.float()).abs().max()) * 255 / full_level(target)
    if levels <= _LEVELS_ALLOWED:
        return None
    return f"{variant} differs from torch on {device} by {levels:g} levels."


def tiny_launch(
    device: torch.device, variant: Variant, target: torch.dtype
) -> tuple[Launch, list[Source]]:
    """A batch that runs on `variant`, and on no other that a real launch could do without."""
    # The second half of a blur reads float32, whatever the clip is.
    dtype = variant.result if variant.source is torch.float32 and variant.result else variant.source
    width = max(_WIDTH, 4 * variant.taps)
    spec, top = Spec(_FRAMES, 3, _HEIGHT, width, dtype), full_level(dtype)
    levels = torch.arange(2 * _FRAMES * 3 * _HEIGHT * width, device="cpu") ** 2 % 101 + 20
    clips = (levels * (top / 255)).to(dtype).to(device)
    clips = clips.view(2, _FRAMES, _HEIGHT, width, 3).movedim(-1, -3)
    clips = clips if variant.packed else clips.contiguous()

    chains = [[*chain, ops.Cast(target, True)] for chain in _chains(variant, top, width)]
    if target.is_floating_point:
        chains[0].append(ops.Normalize((0.1, 0.2, 0.3), (1.0, 1.1, 1.2)))
    jobs = [
        Job(0, fuse(spec, chain)[0], clip, 1 if variant.kernel == "mix" else None)
        for clip, chain in enumerate(chains)
    ]
    output = Output.of(ops.spec_after(spec, chains[0]), "TCHW", len(jobs), 5)
    return Launch(jobs, output, device), DenseSource.of_batch(clips, spec)


def _chains(variant: Variant, top: int, width: int) -> list[list[ops.Op]]:
    """The ops of each clip. They all end in one size."""
    flips = [ops.Flip(True), ops.Flip(False)]
    match variant.kernel:
        case "stream_resample":
            resize = ops.Resize(5, 8, "bicubic" if variant.cubic else "bilinear", True)
            length = (2 if variant.cubic else 4) * variant.taps
            shrinking, enlarging = ops.Crop(1, 0, 12, length), ops.Crop(0, 0, 3, length)
            return [[shrinking, resize, *flips], [*flips, enlarging, resize]]
        case "resample":
            filters = ("bilinear", True), ("bicubic", True), ("lanczos", False), ("area", False)
            return [[ops.Resize(5, 2, *filter)] for filter in filters]
        case "stream_blur":
            return [[ops.Blur((variant.taps, variant.taps), (4.0, 3.0)), *flips]]
        case "convolve":
            return [[ops.Blur((25, 3), (9.0, 0.8)), *flips]]
        case "warp":
            interpolation = {1: "nearest", 2: "bilinear", 4: "bicubic"}[variant.taps]
            # With no depth, no point is near a pixel's edge, where nearest may go either way.
            depth = (0.004, -0.003) if variant.taps > 1 else (0.0, 0.0)
            matrix = 1.0, 0.25, -1.93, -0.125, 1.0, 2.03, *depth
            warp = ops.Perspective(matrix, interpolation, (top / 3,), True)
            lens = ops.Lens(0.3, interpolation, (0,), False, mode="reflect")
            return [[warp, *flips], [lens]]
        case "sharpen":
            return [[ops.Sharpen(1.3), *flips]]
        case "mix":
            return [[ops.Mix(0.3, (2, 3, 8, 11), "roll", 0.3, None, 0.0, None)]]
        case "correlate":
            return [[ops.Correlate((3, 5), _floats(15, -0.1, 0.2)), *flips]]
        case "median":
            return [[ops.Median(1), *flips], [ops.Median(2)]]
    if variant.instructions == ALL:
        return _array_chains(width)
    if variant.instructions:
        noise = ops.Noise(0.0, 0.05, True, 0xDEADBEEF)
        # Steps that sort values into levels would magnify the last bit of a gamma.
        return [[ops.Colours((("gamma", 1.3, 0.9), *_JITTER)), ops.Flip(True)], [noise]]
    return _pointwise_chains(top, ops.Crop(0, 1, _HEIGHT, width))


def _floats(count: int, least: float, most: float) -> bytes:
    return np.linspace(least, most, count, dtype="<f4").tobytes()


def _array_chains(width: int) -> list[list[ops.Op]]:
    matrix = (0.5, 0.2, 0.1, 0.1), (0.0, 0.9, 0.2, 0.0), (0.3, 0.1, 0.4, 0.05)
    return [
        [ops.ChannelMix(matrix), ops.Curve((3, 5), _floats(15, 0.9, 0.1))],
        [ops.Gain((1, 2, width), _floats(2 * width, 0.5, 1.5)), ops.Flip(True)],
        [ops.Occlude(((2, 3, 8, 11),)), ops.ShotNoise(0.002, 7)],
        [ops.HsvShift(0.1, 0.1, 0.1)],
        [ops.LocalEqualize(2.0, (2, 3))],
    ]


def _pointwise_chains(top: int, crop: ops.Crop) -> list[list[ops.Op]]:
    """Every other instruction, statistic and way of picking pixels."""
    return [
        [ops.Colours(_JITTER), ops.Flip(True)],
        [ops.Colours((("invert",), ("pick", (2, 0, 1))))],
        [ops.Autocontrast(False), ops.Pad(2, 1, 0, 0, "constant", (top / 3,)), crop],
        [ops.Equalize(True), ops.Pad(3, 2, 0, 0, "reflect", (0,)), crop],
        [ops.Posterize(6), ops.Lift(top * 0.21, top / 8), ops.Solarize(top * 0.405)],
        [ops.Erase((2, 3, 8, 11), (top / 3,)), ops.Colours((("grey",),))],
        [ops.Resize(2 * crop.height, 2 * crop.width, "nearest", False), crop],
    ]
