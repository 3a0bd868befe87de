"""The pipelines that are measured, written once for each library."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn import functional as F
from torchvision.transforms import v2

import clipaug as ca

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Workload(NamedTuple):
    name: str
    shape: tuple[int, int, int]  # frames, height, width
    gpu_batch: int
    # Each takes its library's module. `steps` serves clipaug and torchvision.transforms.v2,
    # and gives what comes before the conversion to float and what comes after it.
    steps: Callable[[Any], tuple[list[Any], list[Any]]]
    albumentations: Callable[[Any], list[Any]] | None
    kornia: Callable[[Any], list[Any]] | None
    dali: Callable[[Any, Any], Any] | None = None

    # Longer where the cost varies much from draw to draw.
    turn_seconds: float = 0.25

    def pipeline(self, library: Any, dtype: torch.dtype = torch.float32, **options: Any) -> Any:
        before, after = self.steps(library)
        return library.Compose([*before, library.ToDtype(dtype, scale=True), *after], **options)


def textured_clip(frames: int, height: int, width: int, seed: int = 0) -> torch.Tensor:
    """(T, 3, H, W) uint8: smooth colour with fine grain on top."""
    generator = torch.Generator().manual_seed(seed)
    coarse = torch.rand(frames, 3, height // 16 + 2, width // 16 + 2, generator=generator) * 215
    grain = torch.randint(40, (3, height, width), dtype=torch.uint8, generator=generator)
    smooth = [F.interpolate(frame[None], (height, width), mode="bilinear")[0] for frame in coarse]
    return torch.stack([frame.byte() + grain for frame in smooth])


class _TorchvisionCrop:
    def __init__(self, *region: int) -> None:
        self.region = region

    def __call__(self, clip: Any) -> Any:
        if isinstance(clip, list):
            return [self(frame) for frame in clip]
        return v2.functional.crop(clip, *self.region)


def _flip_resize_crop(T: Any) -> tuple[list[Any], list[Any]]:
    crop = ca.Crop if T is ca else _TorchvisionCrop
    return [T.RandomHorizontalFlip(), T.Resize((720, 1280)), crop(50, 50, 480, 800)], []


def _flip_resize_crop_dali(fn: Any, clip: Any) -> Any:
    clip = fn.flip(clip, horizontal=fn.random.coin_flip())
    clip = fn.resize(clip, size=(720, 1280), antialias=True)
    place = {"crop_pos_y": 50 / (720 - 480), "crop_pos_x": 50 / (1280 - 800)}
    return fn.crop_mirror_normalize(clip, crop=(480, 800), std=255, output_layout="FCHW", **place)


def _crop(T: Any) -> list[Any]:
    return [T.RandomResizedCrop(224, scale=(0.3, 1.0)), T.RandomHorizontalFlip()]


def _crop_albumentations(A: Any) -> list[Any]:
    return [A.RandomResizedCrop((224, 224), scale=(0.3, 1.0)), A.HorizontalFlip()]


def _crop_kornia(K: Any) -> list[Any]:
    return [K.RandomResizedCrop((224, 224), scale=(0.3, 1.0)), K.RandomHorizontalFlip()]


def _kinetics_dali(fn: Any, clip: Any) -> Any:
    return fn.crop_mirror_normalize(
        fn.random_resized_crop(clip, size=(224, 224), random_area=(0.3, 1.0)),
        mirror=fn.random.coin_flip(),
        mean=[255 * value for value in MEAN],
        std=[255 * value for value in STD],
        output_layout="FCHW",
    )


def _kinetics(name: str, height: int, width: int) -> Workload:
    return Workload(
        name,
        (16, height, width),
        32,
        lambda T: (_crop(T), [T.Normalize(MEAN, STD)]),
        lambda A: [*_crop_albumentations(A), A.Normalize(MEAN, STD)],
        lambda K: [*_crop_kornia(K), K.Normalize(MEAN, STD)],
        _kinetics_dali,
    )


def _contrastive(T: Any) -> tuple[list[Any], list[Any]]:
    colour = [T.ColorJitter(0.4, 0.4, 0.4, 0.1), T.RandomGrayscale(0.2), T.GaussianBlur(23)]
    return [*_crop(T), *colour], [T.Normalize(MEAN, STD)]


def _randaugment(T: Any) -> tuple[list[Any], list[Any]]:
    policy = T.RandAugment(4, 7, interpolation=T.InterpolationMode.BILINEAR)
    return [policy, *_crop(T)], [T.Normalize(MEAN, STD), T.RandomErasing(0.25)]


def _tracking(T: Any) -> tuple[list[Any], list[Any]]:
    jitter = T.ColorJitter(0.4, 0.4, 0.4, 0.2)
    return [T.RandomHorizontalFlip(), T.Resize(800, max_size=1440), jitter], [
        T.Normalize(MEAN, STD)
    ]


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload(
            "flip-resize-crop",
            (40, 800, 1440),
            4,
            _flip_resize_crop,
            lambda A: [
                A.HorizontalFlip(),
                A.Resize(720, 1280),
                A.Crop(50, 50, 850, 530),
                A.ToFloat(255),
            ],
            # kornia has no fixed crop. Its central one does the same work.
            lambda K: [
                K.RandomHorizontalFlip(),
                K.Resize((720, 1280), antialias=True),
                K.CenterCrop((480, 800)),
            ],
            _flip_resize_crop_dali,
        ),
        _kinetics("kinetics-256", 256, 340),
        _kinetics("kinetics-720", 720, 1280),
        Workload(
            "contrastive",
            (16, 256, 340),
            32,
            _contrastive,
            lambda A: [
                *_crop_albumentations(A),
                A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=1),
                A.ToGray(p=0.2),
                A.GaussianBlur((23, 23), (0.1, 2.0), p=1),
                A.Normalize(MEAN, STD),
            ],
            lambda K: [
                *_crop_kornia(K),
                K.ColorJitter(0.4, 0.4, 0.4, 0.1),
                K.RandomGrayscale(p=0.2),
                K.RandomGaussianBlur(23, (0.1, 2.0), p=1),
                K.Normalize(MEAN, STD),
            ],
        ),
        # albumentations has no RandAugment, and kornia's does not take clips.
        Workload("randaugment", (16, 256, 340), 32, _randaugment, None, None, turn_seconds=2.0),
        Workload(
            "tracking",
            (8, 1080, 1920),
            4,
            _tracking,
            lambda A: [
                A.HorizontalFlip(),
                A.SmallestMaxSize(800),
                A.ColorJitter(0.4, 0.4, 0.4, 0.2, p=1),
                A.Normalize(MEAN, STD),
            ],
            lambda K: [
                K.RandomHorizontalFlip(),
                K.Resize((800, 1422), antialias=True),
                K.ColorJitter(0.4, 0.4, 0.4, 0.2),
                K.Normalize(MEAN, STD),
            ],
        ),
    )
}
