"""Random steps that take a user's numbers, and those built like them, each with its formula."""

import colorsys

import numpy as np
import torch
from torch.nn import functional as F

import clipaug as ca
from clipaug.functional import Function
from clipaug.plan import ops
from clipaug.plan.spec import full_level
from tests.support.clips import random_side
from tests.support.steps import Step


def _numbers(rand, low, high, *shape):
    return np.random.default_rng(rand.getrandbits(32)).uniform(low, high, shape).astype("f4")


def _step(spec, transform, formula, tolerance=1e-4):
    """`formula` works on a float64 array of shares of white."""
    top = full_level(spec.dtype)

    def reference(clip):
        return torch.as_tensor(np.array(formula(clip.double().numpy() / top) * top))

    return Step(transform, reference, tolerance)


def matrix(rand, spec, most):
    rows = rand.choice([spec.channels, spec.channels, 1, 3])
    weights, offset = (
        _numbers(rand, -0.3, 0.7, rows, spec.channels),
        _numbers(rand, -0.1, 0.2, rows),
    )
    step = ca.ColorMatrix(weights, offset)
    return _step(
        spec, step, lambda x: np.einsum("oc,tchw->tohw", weights, x) + offset[:, None, None]
    )


def table_or_gain(rand, spec, most):
    planes = rand.choice([1, spec.channels])
    if rand.random() < 0.5:
        size = rand.choice([spec.size, (rand.randint(1, 5), rand.randint(1, 5))])
        gains = _numbers(rand, 0, 1.5, planes, *size)
        stretched = F.interpolate(torch.from_numpy(gains)[None], spec.size, mode="bilinear")
        return _step(spec, ca.Multiply(gains), lambda x: x * stretched.numpy())
    tables = np.sort(_numbers(rand, 0, 1, planes, rand.choice([2, 7, 256])))[:, ::-1]
    places = np.linspace(0, 1, tables.shape[1])

    def formula(x):
        return np.stack(
            [np.interp(x[:, c], places, tables[c % planes]) for c in range(spec.channels)], 1
        )

    return _step(spec, ca.Lookup(tables), formula)


def shifts(rand, spec, most):
    hue, saturation, value = (rand.uniform(-0.3, 0.3) for _ in range(3))
    if spec.channels != 3 or spec.height * spec.width > 2000:
        step = rand.choice([ca.RGBShift((value, value), 1), ca.ColorJitter(offset=(value, value))])
        return _step(spec, step, lambda x: (x + value).clip(0, 1))

    def shifted(colour):
        h, s, v = colorsys.rgb_to_hsv(*colour.clip(0, 1))
        s = min(max(s + saturation, 0), 1) if s else 0
        return colorsys.hsv_to_rgb((h + hue) % 1, s, min(max(v + value, 0), 1))

    step = ca.HSVShift((hue, hue), (saturation, saturation), (value, value), 1)
    return _step(spec, step, lambda x: np.apply_along_axis(shifted, 1, x))


def _squares(x, shape, mode):
    sides = [(0, 0), (0, 0), *((side // 2, (side - 1) // 2) for side in shape)]
    return np.lib.stride_tricks.sliding_window_view(np.pad(x, sides, mode), shape, (2, 3))


def convolve(rand, spec, most):
    shape = rand.randint(1, 11), rand.randint(1, 11)
    down, across = (_numbers(rand, 0.1, 1, side) for side in shape)
    kernel = rand.choice([
        _numbers(rand, -0.5, 1, *shape) * (_numbers(rand, 0, 1, *shape) < 0.7) + np.eye(*shape),
        np.outer(down, across),
        np.outer(down + down[::-1], across + across[::-1]),
    ])  # fmt: skip
    kernel = (kernel / abs(kernel).sum()).astype("f4")
    step = ca.Convolve(kernel)
    return _step(
        spec, step, lambda x: np.einsum("tcyxij,ij->tcyx", _squares(x, shape, "reflect"), kernel)
    )


def median(rand, spec, most):
    side = rand.choice([3, 3, 5, 7, 9] if most > 40 and spec.nbytes < 9000 else [3, 5])

    def reference(clip):
        return torch.from_numpy(np.median(_squares(clip.numpy(), (side, side), "edge"), (4, 5)))

    return Step(ca.MedianBlur(side, 1), reference)


def _weights(old, new, filter):
    scale, edges = old / new, np.arange(old)
    starts = np.arange(new)[:, None] * scale
    distance = (edges + 0.5 - starts - scale / 2) / max(scale, 1)
    weights = np.sinc(distance) * np.sinc(distance / 3) * (abs(distance) < 3)
    if filter == "area":
        weights = (np.minimum(edges + 1, starts + scale) - np.maximum(edges, starts)).clip(0)
    return weights / weights.sum(1, keepdims=True)


def lanczos_or_area(rand, spec, most):
    size, filter = [random_side(rand, most) for _ in range(2)], rand.choice(["lanczos", "area"])
    down, across = (_weights(*sides, filter) for sides in zip(spec.size, size, strict=True))
    return _step(spec, ca.Resize(size, filter), lambda x: down @ x @ across.T, 1e-3)


def remap(rand, spec, most):
    """Through a matrix or a grid, with each border."""
    mode = rand.choice(["constant", "edge", "reflect", "symmetric"])
    size, fill = [random_side(rand, min(most, 40)) for _ in range(2)], rand.randint(0, 1)
    inverse = np.eye(3)
    inverse[:2] += _numbers(rand, -0.3, 0.3, 2, 3) * (1, 1, 20)
    inverse[0] *= rand.choice([1, 1, -1])
    points = np.dstack(
        [*np.meshgrid(np.arange(size[1]) + 0.5, np.arange(size[0]) + 0.5), np.ones(size)]
    )
    points = (points @ inverse.T)[..., :2]
    step = ca.Warp(np.linalg.inv(inverse), size, fill=fill, padding_mode=mode)
    if rand.random() < 0.5:
        grid = ((points + _numbers(rand, -1, 1, *size, 2)) * 2 / spec.size[::-1] - 1).astype("f4")
        step, points = (
            ca.Remap(grid, fill=fill, padding_mode=mode),
            (grid + 1.0) * spec.size[::-1] / 2,
        )

    def reference(clip):
        room = int(abs(points).max()) + 2
        options = {"constant_values": fill} if mode == "constant" else {}
        padded = np.pad(clip.numpy(), [(0, 0), (0, 0), (room, room), (room, room)], mode, **options)
        grid = torch.from_numpy((points + room) * 2 / padded.shape[:1:-1] - 1)
        grids = grid.expand(len(clip), -1, -1, -1)
        return F.grid_sample(torch.from_numpy(padded).double(), grids, align_corners=False)

    return Step(step, reference, 1e-3)


def tiles_or_photons(rand, spec, most):
    """Against the torch backend, which tests/test_opencv.py holds to OpenCV and to the formula."""
    op = ops.ShotNoise(rand.uniform(0, 0.05), rand.getrandbits(32))
    if spec.channels in (1, 3) and spec.dtype is torch.uint8 and rand.random() < 0.8:
        op = ops.LocalEqualize(rand.uniform(1, 40), (rand.randint(1, 4), rand.randint(1, 4)))
    reference = ca.Compose([Function("step", op)], backend="torch", layout="TCHW")
    return Step(Function("step", op), reference, 1e-4, runs_on_own_dtype=True)


MAKERS = [matrix, table_or_gain, shifts, convolve, median, lanczos_or_area, remap, tiles_or_photons]
