"""Each transform on its own, against torchvision's of the same name."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torchvision import tv_tensors
from torchvision.transforms import v2

import clipaug as ca
from benchmarks.measuring import print_table, race
from benchmarks.workloads import MEAN, STD, textured_clip

BILINEAR, BICUBIC = v2.InterpolationMode.BILINEAR, v2.InterpolationMode.BICUBIC

# Each takes its library's module. Every transform acts on every call.
ON_BYTES: dict[str, Callable[[Any], Any]] = {
    "RandomHorizontalFlip": lambda T: T.RandomHorizontalFlip(1),
    "RandomVerticalFlip": lambda T: T.RandomVerticalFlip(1),
    "Resize": lambda T: T.Resize(224),
    "Resize, bicubic": lambda T: T.Resize(224, BICUBIC),
    "Resize, nearest": lambda T: T.Resize(224, v2.InterpolationMode.NEAREST),
    "RandomResize": lambda T: T.RandomResize(200, 300),
    "RandomShortestSize": lambda T: T.RandomShortestSize([200, 300]),
    "ScaleJitter": lambda T: T.ScaleJitter((340, 256), (0.5, 1.5)),
    "CenterCrop": lambda T: T.CenterCrop(224),
    "RandomCrop": lambda T: T.RandomCrop(224),
    "RandomResizedCrop": lambda T: T.RandomResizedCrop(224),
    "FiveCrop": lambda T: T.FiveCrop(224),
    "TenCrop": lambda T: T.TenCrop(224),
    "Pad": lambda T: T.Pad(16),
    "Pad, reflect": lambda T: T.Pad(16, padding_mode="reflect"),
    "RandomZoomOut": lambda T: T.RandomZoomOut(side_range=(1, 2), p=1),
    "RandomRotation": lambda T: T.RandomRotation(30),
    "RandomAffine, bilinear": lambda T: T.RandomAffine(30, (0.1, 0.1), interpolation=BILINEAR),
    "RandomPerspective": lambda T: T.RandomPerspective(p=1),
    "ElasticTransform": lambda T: T.ElasticTransform(),
    "ColorJitter": lambda T: T.ColorJitter(0.4, 0.4, 0.4, 0.1),
    "RandomPhotometricDistort": lambda T: T.RandomPhotometricDistort(p=1),
    "Grayscale": lambda T: T.Grayscale(),
    "RandomGrayscale": lambda T: T.RandomGrayscale(1),
    "RandomChannelPermutation": lambda T: T.RandomChannelPermutation(),
    "RandomInvert": lambda T: T.RandomInvert(1),
    "RandomSolarize": lambda T: T.RandomSolarize(128, 1),
    "RandomPosterize": lambda T: T.RandomPosterize(4, 1),
    "RandomAutocontrast": lambda T: T.RandomAutocontrast(1),
    "RandomEqualize": lambda T: T.RandomEqualize(1),
    "RandomAdjustSharpness": lambda T: T.RandomAdjustSharpness(2, 1),
    "GaussianBlur": lambda T: T.GaussianBlur(9),
    "GaussianNoise": lambda T: T.GaussianNoise(),
    "RandomErasing": lambda T: T.RandomErasing(1),
    "JPEG": lambda T: T.JPEG(75),
    "RandAugment": lambda T: T.RandAugment(),
    "TrivialAugmentWide": lambda T: T.TrivialAugmentWide(),
    "AutoAugment": lambda T: T.AutoAugment(),
    "AugMix": lambda T: T.AugMix(),
    "UniformTemporalSubsample": lambda T: T.UniformTemporalSubsample(8),
    "ToDtype": lambda T: T.ToDtype(torch.float32, scale=True),
}
ON_GREY = {"RGB": lambda T: T.RGB()}
ON_FLOATS = {
    "Normalize": lambda T: T.Normalize(MEAN, STD),
    "Resize, float32": lambda T: T.Resize(224),
    "ColorJitter, float32": lambda T: T.ColorJitter(0.4, 0.4, 0.4, 0.1),
}
ON_BATCHES = {
    "MixUp, 2 clips": lambda T: T.MixUp(num_classes=10),
    "CutMix, 2 clips": lambda T: T.CutMix(num_classes=10),
}


def _owned(result: Any, given: torch.Tensor) -> Any:
    """torchvision's crops are views of the input, which a collation would still have to copy."""
    if isinstance(result, tuple):
        return [_owned(each, given) for each in result]
    if not isinstance(result, torch.Tensor):  # a label
        return result
    shares = result.untyped_storage().data_ptr() == given.untyped_storage().data_ptr()
    return result.clone(memory_format=torch.contiguous_format) if shares else result.contiguous()


def _race(build: Callable[[Any], Any], inputs: tuple[Any, ...], rounds: int, seconds: float) -> Any:
    ours, theirs = build(ca), build(v2)
    contenders = {
        "clipaug": lambda: ours(*inputs),
        "torchvision": lambda: _owned(theirs(*inputs), inputs[0]),
    }
    return race(contenders, rounds, seconds=seconds)


def main(rounds: int, threads: int) -> None:
    torch.set_num_threads(threads)
    rows: dict[str, dict[str, str | float]] = {}
    for height, width in ((256, 340), (720, 1280)):
        clip = textured_clip(16, height, width)
        batch = tv_tensors.Video(torch.stack([clip / 255] * 2)), torch.arange(2)
        groups = (
            (ON_BYTES, (clip,)),
            (ON_GREY, (clip[:, :1].clone(),)),
            (ON_FLOATS, (clip / 255,)),
            (ON_BATCHES, batch),
        )
        for builders, inputs in groups:
            for name, build in builders.items():
                times = _race(build, inputs, rounds, 0.5 if "Aug" in name else 0.1)
                rows.setdefault(name, {"transform": name}).update(
                    {
                        f"{height}p speed-up": f"{times['torchvision'] / times['clipaug']:.1f}x",
                        f"{height}p ms": times["clipaug"],
                    }
                )
    print_table(
        f"Against torchvision on 16 planar frames, {threads} thread(s)", list(rows.values())
    )
