"""A clip so small that a call's own cost is most of its time."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from benchmarks.measuring import print_table
from benchmarks.transforms import BILINEAR, _race
from benchmarks.workloads import MEAN, STD, textured_clip


def _crop(T: Any) -> list[Any]:
    return [T.RandomResizedCrop(24, scale=(0.3, 1.0)), T.RandomHorizontalFlip()]


def _finish(T: Any) -> list[Any]:
    return [T.ToDtype(torch.float32, scale=True), T.Normalize(MEAN, STD)]


def _colour(T: Any) -> list[Any]:
    return [T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomGrayscale(0.2), T.GaussianBlur(3)]


def _policy(T: Any) -> Any:
    return T.RandAugment(4, 7, interpolation=BILINEAR)


# The workloads' pipelines with sizes to suit the clip, and some lone transforms.
_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "flip-resize-crop": lambda T: T.Compose(
        [T.RandomHorizontalFlip(), T.Resize((28, 28)), T.CenterCrop(20), _finish(T)[0]]
    ),
    "kinetics": lambda T: T.Compose([*_crop(T), *_finish(T)]),
    "contrastive": lambda T: T.Compose([*_crop(T), *_colour(T), *_finish(T)]),
    "randaugment": lambda T: T.Compose([_policy(T), *_crop(T), *_finish(T), T.RandomErasing(0.25)]),
    "tracking": lambda T: T.Compose(
        [T.RandomHorizontalFlip(), T.Resize(24), T.ColorJitter(0.4, 0.4, 0.4, 0.2), *_finish(T)]
    ),
    "Resize": lambda T: T.Resize(24),
    "RandomResizedCrop": lambda T: _crop(T)[0],
    "CenterCrop": lambda T: T.CenterCrop(24),
    "RandomCrop": lambda T: T.RandomCrop(24),
    "RandomHorizontalFlip": lambda T: T.RandomHorizontalFlip(1),
    "UniformTemporalSubsample": lambda T: T.UniformTemporalSubsample(4),
    "ToDtype": lambda T: _finish(T)[0],
}


def main(rounds: int) -> None:
    torch.set_num_threads(1)
    clip, rows = textured_clip(8, 32, 32), []
    cases = [(name, build, (clip,)) for name, build in _BUILDERS.items()]
    cases.insert(2, ("kinetics, with a label", _BUILDERS["kinetics"], (clip, 3)))
    for name, build, inputs in cases:
        times = _race(build, inputs, rounds, 0.1)
        row: dict[str, str | float] = {
            "pipeline": name,
            "speed-up": f"{times['torchvision'] / times['clipaug']:.1f}x",
        }
        rows.append(row | {library: 1e3 * ms for library, ms in times.items()})
    print_table("Microseconds for a uint8 clip of 8x3x32x32, 1 thread", rows)
