"""A user's own maths in a pipeline, and the steps that people know from other libraries."""

from __future__ import annotations

import importlib
import os
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

import clipaug as ca
from benchmarks.measuring import print_table, race
from benchmarks.workloads import WORKLOADS, textured_clip

Rows = list[dict[str, str | float]]


class Vignette(ca.Transform):
    """As in the guide, with a strength drawn for each clip."""

    def draw(self, rng: ca.Rng, spec: ca.Spec) -> Any:
        line = torch.linspace(-1, 1, 32) ** 2
        return ca.Multiply(1 - rng.uniform(0.1, 0.5) * (line[:, None] + line))


class Tint(ca.Transform):
    def draw(self, rng: ca.Rng, spec: ca.Spec) -> Any:
        rows = [[(a == b) + rng.uniform(-0.1, 0.1) for b in range(3)] for a in range(3)]
        return ca.ColorMatrix(rows)


def _vignette_function(clip: torch.Tensor) -> torch.Tensor:
    line = torch.linspace(-1, 1, clip.shape[-1]) ** 2
    return (clip * (1 - 0.3 * (line[:, None] + line))).round().to(clip.dtype)


def _own_steps(clip: torch.Tensor, rounds: int) -> Rows:
    crop, *rest = WORKLOADS["kinetics-256"].pipeline(ca).transforms
    spec = ca.Spec(*clip.shape, clip.dtype)
    extras = {
        "nothing": [],
        "a fixed colour matrix": [Tint().draw(ca.Rng(0), spec)],
        "a colour matrix drawn for each clip": [Tint()],
        "a fixed vignette": [Vignette().draw(ca.Rng(0), spec)],
        "a vignette drawn for each clip": [Vignette()],
        "the vignette as a function": [_vignette_function],
    }
    pipelines = {name: ca.Compose([crop, *extra, *rest]) for name, extra in extras.items()}
    times = race({name: partial(each, clip) for name, each in pipelines.items()}, rounds)
    return [
        {"kinetics-256 with": name, "ms": time, "added": f"{time / times['nothing'] - 1:.0%}"}
        for name, time in times.items()
    ]


def _twins(A: Any) -> dict[str, tuple[Any, Any]]:
    """Each acts on every call, with like amounts. Blurs have one size, the largest default."""
    always = {"p": 1}
    return {
        "MotionBlur": (ca.MotionBlur(7, **always), A.MotionBlur((7, 7), **always)),
        "BoxBlur": (ca.BoxBlur(7, **always), A.Blur((7, 7), **always)),
        "GaussianBlur, anisotropic": (
            ca.GaussianBlur(7, (0.2, 1.0), anisotropic=True),
            A.AdvancedBlur((7, 7), beta_limit=(0.999, 1.001), noise_limit=(1, 1), **always),
        ),
        **{
            f"MedianBlur, {n}": (ca.MedianBlur(n, **always), A.MedianBlur((n, n), **always))
            for n in (3, 5, 7)
        },
        "CLAHE": (ca.CLAHE(**always), A.CLAHE(**always)),
        "ColorJitter, offset": (
            ca.ColorJitter(offset=0.2),
            A.RandomBrightnessContrast(0.2, 0, **always),
        ),
        "HSVShift": (ca.HSVShift(**always), A.HueSaturationValue(**always)),
        "RGBShift": (ca.RGBShift(**always), A.RGBShift(**always)),
        "CoarseDropout": (ca.CoarseDropout(**always), A.CoarseDropout(**always)),
        "LensDistortion": (ca.LensDistortion(**always), A.OpticalDistortion(**always)),
        "PoissonNoise": (ca.PoissonNoise(**always), A.ShotNoise((0.002, 0.02), **always)),
        "Resize, area": (ca.Resize((112, 112), "area"), A.Resize(112, 112, interpolation=3)),
        "Resize, lanczos": (ca.Resize((224, 224), "lanczos"), A.Resize(224, 224, interpolation=4)),
        "RandomRotate90": (ca.RandomRotate90(), A.RandomRotate90(**always)),
        "RandomRotate90, transpose": (ca.RandomRotate90(0, transpose=1), A.Transpose(**always)),
    }


def _named_steps(clip: torch.Tensor, rounds: int) -> Rows:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    importlib.import_module("cv2").setNumThreads(1)
    library, array = importlib.import_module("albumentations"), clip.movedim(1, -1).contiguous()
    rows: Rows = []
    ratios = []
    for name, (ours, theirs) in _twins(library).items():
        contenders = {
            "clipaug": partial(ours, clip),
            "albumentations": partial(library.Compose([theirs]), images=array.numpy()),
        }
        times = race(contenders, rounds, seconds=0.1)
        ratios.append(times["albumentations"] / times["clipaug"])
        rows.append({"step": name, "speed-up": f"{ratios[-1]:.1f}x", **times})
    return [*rows, {"step": "median", "speed-up": f"{statistics.median(ratios):.1f}x"}]


_KORNIA: dict[str, Callable[[Any], Any]] = {
    "RandomClahe": lambda K: K.RandomClahe(p=1),
    "RandomMotionBlur": lambda K: K.RandomMotionBlur(7, 90.0, 0.5, p=1),
    "RandomMedianBlur": lambda K: K.RandomMedianBlur(p=1),
    "RandomPlanckianJitter": lambda K: K.RandomPlanckianJitter(p=1),
    "RandomAffine": lambda K: K.RandomAffine(20.0, p=1),
    "RandomGaussianNoise": lambda K: K.RandomGaussianNoise(p=1),
}


def _kornia_steps(clip: torch.Tensor, rounds: int) -> Rows:
    library, batch = importlib.import_module("kornia.augmentation"), torch.stack([clip / 255] * 2)
    rows: Rows = []
    for name, build in _KORNIA.items():
        contenders = {
            "in clipaug": partial(ca.Compose([build(library)]), batch),
            "kornia alone": partial(build(library), batch.flatten(0, 1)),
        }
        times = race(contenders, rounds, seconds=0.1)
        cost = times["in clipaug"] / times["kornia alone"]
        rows.append({"step": name, "cost": f"{cost:.2f}x", **times})
    return rows


def main(rounds: int) -> None:
    torch.set_num_threads(1)
    clip = textured_clip(16, 256, 340)
    print_table("A user's own step, one thread", _own_steps(clip, rounds))
    print_table("Against albumentations, ms, one thread", _named_steps(clip, rounds))
    print_table("kornia's steps on two float clips, ms, one thread", _kornia_steps(clip, rounds))
