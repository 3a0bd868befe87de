"""Functions that change a clip's detail: blur, sharpness, noise, JPEG and erasing."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import torch

from clipaug.functional import tensors
from clipaug.functional.base import Function, Input, Same, run, run_op
from clipaug.plan import ops
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Callback
from clipaug.plan.ops import Op
from clipaug.plan.spec import MAX_SIDE, MAX_VALUE, Spec, least_level
from clipaug.targets.base import unwrapped
from clipaug.transforms import blurs, degrading
from clipaug.transforms.arguments import Arguments


def gaussian_blur(
    inpt: Input[Same],
    kernel_size: int | Sequence[int],
    sigma: float | Sequence[float] | None = None,
) -> Same:
    """Blur every frame with a Gaussian. The picture is mirrored at its edges.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        kernel_size: The kernel's size in pixels: one odd number up to 2047, or a pair of them as
            (x, y).
        sigma: The standard deviation in pixels, above 0: one number, or (x, y). None means
            `0.15 * kernel_size + 0.35`.

    Example:
        >>> clip = torch.tensor([[[[0, 0, 100, 0, 0]]]], dtype=torch.uint8)
        >>> ca.functional.gaussian_blur(clip, (3, 1))[0, 0].tolist()
        [[0, 24, 52, 24, 0]]
    """
    check = Arguments("gaussian_blur")
    taps = blurs.checked_taps(check, kernel_size)
    spread = [0.15 * count + 0.35 for count in taps] if sigma is None else sigma
    return run_op("gaussian_blur", ops.Blur(taps, check.pair("sigma", spread, least=1e-6)), inpt)


def adjust_sharpness(inpt: Input[Same], sharpness_factor: float) -> Same:
    """Sharpen or smooth every frame. The outermost pixels stay as they are.

    Args:
        inpt: A clip of 1 or 3 channels, or an image, a batch or a sample that holds one. Floats
            must be in 0..1.
        sharpness_factor: The factor, 0 or more. 0 smooths, 1 changes nothing, and 2 sharpens.

    Example:
        >>> clip = torch.zeros(1, 1, 3, 3, dtype=torch.uint8)
        >>> clip[0, 0, 1, 1] = 130
        >>> ca.functional.adjust_sharpness(clip, 2)[0, 0, 1].tolist()
        [0, 210, 0]
    """
    return run(degrading.RandomAdjustSharpness(sharpness_factor, p=1), inpt, seed=0)


def gaussian_noise(
    inpt: Input[Same], mean: float = 0.0, sigma: float = 0.1, clip: bool = True
) -> Same:
    """Add Gaussian noise that is new on each frame.

    This is the only function here that is random. It draws from torch's global generator.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        mean: The noise's mean, as a share of the full range.
        sigma: The noise's standard deviation, as a share of the full range. On uint8, 0.1 is about
            25 levels.
        clip: Whether to clamp floats to 0..1. Integers are always kept in their range.

    Example:
        >>> grey = torch.full((8, 3, 64, 64), 0.5)
        >>> round(ca.functional.gaussian_noise(grey, sigma=0.1).std().item(), 2)
        0.1
    """
    return run(degrading.GaussianNoise(mean, sigma, clip), inpt)


def jpeg(image: Input[Same], quality: int) -> Same:
    """Compress each frame as a JPEG and decompress it again, which leaves JPEG's artefacts.

    The work is done by Pillow on the CPU, even for a clip on a GPU.

    Args:
        image: A uint8 clip of 1 or 3 channels, or an image, a batch or a sample that holds one.
        quality: The quality, from 1 (worst) to 100 (best).

    Example:
        >>> clip = ca.open("run.mp4")[:2].read()
        >>> torch.equal(ca.functional.jpeg(clip, quality=10), clip)
        False
    """
    return run(degrading.JPEG(quality), image, seed=0)


def erase(
    inpt: Input[Same],
    i: int,
    j: int,
    h: int,
    w: int,
    v: torch.Tensor | float,
    inplace: bool = False,
) -> Same:
    """Overwrite the same box on every frame. Targets stay as they are.

    Args:
        inpt: A clip, an image, a batch, or a sample that holds one.
        i: The box's first row.
        j: The box's first column.
        h: The box's height in pixels. The frame's edge cuts the box.
        w: The box's width in pixels.
        v: What to write, in the clip's own range. It is a number, or a tensor that broadcasts to
            the box's (T, C, h, w) whatever the clip's layout, such as (C, 1, 1) for one colour. It
            has no batch axis.
        inplace: Accepted because torchvision has it. The input is never changed, so use the result.

    Example:
        >>> clip = torch.tensor([[[[1, 2, 3, 4]]]], dtype=torch.uint8)
        >>> ca.functional.erase(clip, i=0, j=1, h=1, w=2, v=9)[0, 0].tolist()
        [[1, 9, 9, 4]]
    """
    check = Arguments("erase")
    i, j = (check.integer(name, value, -MAX_SIDE) for name, value in (("i", i), ("j", j)))
    h, w = check.integer("h", h, 0), check.integer("w", w, 0)
    if not isinstance(v, torch.Tensor):
        v = torch.tensor(check.number("v", v), dtype=torch.float64, device="cpu")
    patch = unwrapped(v)
    while patch.ndim and len(patch) == 1:
        patch = patch[0]

    def step_for(spec: Spec) -> Op | Callback | None:
        rows, columns = range(spec.height)[i : i + h], range(spec.width)[j : j + w]
        shape = spec.num_frames, spec.channels, len(rows), len(columns)
        pairs = zip(patch.shape[::-1], shape[::-1], strict=False)
        if patch.ndim > len(shape) or any(given not in (1, side) for given, side in pairs):
            raise InputError(
                f"v has shape {tuple(patch.shape)}, which does not broadcast to the box's "
                f"(T, C, h, w), {shape}."
            )
        if 0 in shape:
            return None
        box = rows.start, columns.start, len(rows), len(columns)
        values = patch
        if most := MAX_VALUE.get(spec.dtype):  # a plain cast would wrap
            values = patch.float().nan_to_num().clamp(least_level(spec.dtype), most)
        is_colour = patch.ndim == 0 or patch.shape[1:] == (1, 1)
        if is_colour and patch.is_cpu and not patch.requires_grad:
            return ops.Erase(box, tuple(values.to(spec.dtype).flatten().tolist()))
        paste = partial(tensors.pasted, values, *box)
        return Callback(paste, "erase", needs_tensor=True, pixels_only=True)

    return run(Function("erase", step_for), inpt)
