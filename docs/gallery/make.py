"""Writes docs/gallery.md and every picture in the docs: python docs/gallery/make.py"""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import torch

import clipaug as ca

FOLDER = Path(__file__).parent
INTRODUCTION = """# Gallery

Each picture is a [preview](tuning.md) of the example clip. Dashes mark what a draw sees of
the source, and a number in a corner is the source frame. `python docs/gallery/make.py` writes this
page.
"""


class Entry(NamedTuple):
    transform: ca.Transform
    n: int = 2
    seed: int = 0
    code: str = ""  # in place of a `repr` that is long or no code

    @property
    def name(self) -> str:
        return type(self.transform).__name__


_CROP = ca.RandomResizedCrop(160, scale=(0.15, 0.5))
_LINE = torch.linspace(-1, 1, 270)
_GRID = torch.stack(torch.meshgrid(torch.linspace(-1, 1, 480), _LINE, indexing="xy"), -1)
_RADII = _GRID.square().sum(-1)
SECTIONS = {
    "Flips, resizes, crops and pads": [
        Entry(ca.RandomHorizontalFlip(1), 1),
        Entry(ca.RandomVerticalFlip(1), 1),
        Entry(ca.Resize((128, 128)), 1),
        Entry(ca.ResizeToCover((64, 64)), 1),
        Entry(ca.ResizeToPixels(64 * 64, multiple=28), 1),
        Entry(ca.Letterbox(160), 1),
        Entry(ca.RandomResize(24, 120)),
        Entry(ca.RandomShortestSize([32, 200]), seed=3),
        Entry(ca.ScaleJitter((160, 90), (0.2, 2.0))),
        Entry(ca.RandomRescale((0.2, 1.0), 1.3)),
        Entry(ca.Crop(100, 40, 150, 240), 1),
        Entry(ca.CenterCrop(200), 1),
        Entry(ca.RandomCrop(160), 3),
        Entry(ca.RandomResizedCrop(160), 3),
        Entry(ca.RandomSizeCrop(120, 260)),
        Entry(ca.MultiScaleCrop(160), 3),
        Entry(ca.FitBucket([(160, 256), (208, 208), (256, 160)]), 1),
        Entry(ca.Pad(60, padding_mode="reflect"), 1),
        Entry(ca.RandomZoomOut(128, (1.2, 2.0), p=1)),
    ],
    "Warps": [
        Entry(ca.RandomRotation(30, "bilinear")),
        Entry(ca.RandomAffine(15, (0.1, 0.1), (0.8, 1.4), 15, "bilinear")),
        Entry(ca.RandomPerspective(p=1)),
        Entry(ca.ElasticTransform(150.0, 7.0)),
        Entry(ca.LensDistortion((1.0, 1.0), p=1), 1),
        Entry(ca.RandomRotate90((1, 3), transpose=0.5)),
    ],
    "Colour": [
        Entry(ca.ColorJitter(0.4, 0.4, 0.4, 0.15)),
        Entry(ca.RandomPhotometricDistort(p=1)),
        Entry(ca.RandomGamma((0.3, 3.0), p=1)),
        Entry(ca.Grayscale(), 1),
        Entry(ca.RandomGrayscale(1), 1),
        Entry(ca.RandomChannelPermutation()),
        Entry(ca.RandomInvert(1), 1),
        Entry(ca.RandomSolarize(192, 1), 1),
        Entry(ca.RandomPosterize(2, 1), 1),
        Entry(ca.RandomAutocontrast(1), 1),
        Entry(ca.RandomEqualize(1), 1),
        Entry(ca.CLAHE(4, p=1), 1),
        Entry(ca.HSVShift((0.1, 0.1), 0.3, 0.2, p=1), 1),
        Entry(ca.RGBShift(0.25, p=1), 1),
    ],
    "Blur, noise and erasing": [
        Entry(ca.GaussianBlur(25, (1.5, 6.0))),
        Entry(ca.BoxBlur(13, p=1), 1),
        Entry(ca.MedianBlur(15, p=1), 1),
        Entry(ca.MotionBlur(31, p=1), 1),
        Entry(ca.RandomAdjustSharpness(8, 1), 1),
        Entry(ca.UnsharpMask(weight=2), 1),
        Entry(ca.RandomKernelBlur(21, (1.0, 6.0), kinds="aniso"), 1),
        Entry(ca.RandomResample((0.1, 1), (0, 1, 0)), 1, seed=1),
        Entry(ca.GaussianNoise(sigma=0.2), 1),
        Entry(ca.PoissonNoise(0.05, p=1), 1),
        Entry(ca.RandomErasing(1)),
        Entry(ca.CoarseDropout((4, 6), p=1), 1),
        Entry(ca.RandomOcclusion(1)),
        Entry(ca.JPEG((2, 10))),
        Entry(ca.VideoCompression(48, p=1), 1),
    ],
    "Your own numbers": [
        Entry(ca.ColorMatrix([[0.4, 0.6, 0.2], [0.3, 0.5, 0.2], [0.2, 0.4, 0.1]]), 1),
        Entry(ca.Lookup([0.0, 0.1, 0.3, 0.9, 1.0]), 1, code="Lookup([0.0, 0.1, 0.3, 0.9, 1.0])"),
        Entry(ca.Multiply(1 - 0.45 * _RADII), 1, code="Multiply(1 - 0.45 * squared_radius)"),
        Entry(ca.Convolve([[-3, 0, 3]] * 3), 1, code="Convolve([[-3, 0, 3]] * 3)"),
        Entry(ca.Warp([[0.6, 0.3, 40], [0, 0.6, 60]], padding_mode="reflect"), 1),
        Entry(
            ca.Remap(_GRID * (0.6 + 0.3 * _RADII[..., None])),
            1,
            code="Remap(grid * (0.6 + 0.3 * squared_radius))",
        ),
    ],
    "Policies": [
        Entry(ca.RandAugment(magnitude=15)),
        Entry(ca.TrivialAugmentWide(), seed=2),
        Entry(ca.AutoAugment()),
        Entry(ca.AugMix(8)),
        Entry(ca.TimmRandAugment("rand-m7-n4-mstd0.5-inc1"), seed=3),
    ],
    "Time": [
        Entry(ca.RandomTemporalCrop(6, 2), 1),
        Entry(ca.CenterTemporalCrop(6, 2), 1),
        Entry(ca.UniformTemporalSubsample(4), 1),
        Entry(ca.PickFrames([0, 0, 9, -1]), 1),
        Entry(ca.ResampleFrames(3, source_fps=30), 1),
        Entry(ca.SpreadFrames(2, 4, source_fps=30), 1),
        Entry(ca.TrimFrames(4, 1), 1),
        Entry(ca.MirrorSequence(), 1),
        Entry(ca.PadFrames(3, mask=False), 1),
        Entry(ca.RandomSegmentSample(6), 1),
        Entry(ca.CenterSegmentSample(6), 1),
        Entry(ca.RandomSpeed((2.0, 4.0), 6), 1),
        Entry(ca.RandomFrameDrop(0.5), 1),
        Entry(ca.RandomTimeReversal(1), 1),
        Entry(ca.RandomCornerZoom(0.03), 1),
        Entry(ca.PerFrame(ca.RandomRotation(20, "bilinear")), 1),
        Entry(ca.Drift(ca.RandomResizedCrop((135, 240), (0.1, 0.9), (1.7, 1.8))), 1),
    ],
    "Views, masks and mixing": [
        Entry(ca.Views(_CROP, 3), 1),
        Entry(ca.ThreeCrop(270), 1),
        Entry(ca.FiveCrop(180), 1),
        Entry(ca.TenCrop(150), 1),
        Entry(ca.SlowFastPathways(8), 1),
        Entry(ca.TubeMask(0.75, 30)),
        Entry(ca.BlockMask(4, patch_size=30)),
        Entry(ca.MixUp(alpha=4.0)),
        Entry(ca.CutMix(alpha=4.0)),
    ],
    "With targets": [
        Entry(ca.RandomIoUCrop()),
        Entry(ca.KeepObjects(ca.RandomCrop((220, 320)))),
        Entry(ca.PadBatch(128, 128, mask=False), 1),
    ],
}
ENTRIES = [entry for entries in SECTIONS.values() for entry in entries]
_OVER_TIME = [entry.name for entry in SECTIONS["Time"]] + ["SlowFastPathways"]


def page() -> str:
    parts = [INTRODUCTION]
    for heading, entries in SECTIONS.items():
        parts.append(f"## {heading}\n")
        for entry in entries:
            code = " ".join((entry.code or repr(entry.transform)).split())
            parts.append(
                f"### `ca.{entry.name}`\n\n`{code}`\n\n![{entry.name}](gallery/{entry.name}.webp)\n"
            )
    return "\n".join(parts)


def _input(entry: Entry, sample: dict[str, Any]) -> Any:
    clip = sample["video"]
    if entry.name in ("MixUp", "CutMix"):
        return [clip, ca.functional.adjust_hue(clip.flip(0, 3), 0.4)]
    if entry.name in ("RandomIoUCrop", "KeepObjects"):
        return clip, sample["boxes"]
    if entry.name == "RandomAutocontrast":
        return ca.functional.adjust_contrast(clip, 0.4)
    if entry.name == "TrimFrames":
        return clip[::5]
    if entry.name in ("MirrorSequence", "PadFrames"):
        return clip[::24]
    return clip[::6] if entry.name == "RandomFrameDrop" else clip


def picture(entry: Entry, sample: dict[str, Any]) -> Any:
    is_over_time = entry.name in _OVER_TIME
    options = {"seed": entry.seed, "height": 68 if is_over_time else 126}
    shown = ca.preview(entry.transform, _input(entry, sample), entry.n, **options)
    return shown.sheet() if is_over_time else shown.frames[len(shown.frames) // 4]


def main() -> None:
    sample = ca.example_sample()
    for entry in ENTRIES:
        quality = 62 if entry.name in _OVER_TIME else 80  # those are many small frames
        picture(entry, sample).save(FOLDER / f"{entry.name}.webp", quality=quality, method=6)
    (FOLDER.parent / "gallery.md").write_text(page())

    aug = ca.Compose(
        [
            ca.RandomResizedCrop(224, scale=(0.3, 1.0)),
            ca.RandomHorizontalFlip(),
            ca.ColorJitter(0.2, 0.2, 0.4, 0.05),
            ca.ToDtype(torch.float32, scale=True),
            ca.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
        ]
    )
    shorter = ca.example_sample(24)
    ca.preview(aug, (shorter["video"], shorter["boxes"]), 3, outline=False).save(
        FOLDER / "readme.webp"
    )
    stills = {
        "targets": ca.preview(aug, sample, 3, outline=False),
        "steps": ca.preview(aug, sample["video"], 1, seed=1, steps=True),
    }
    for name, shown in stills.items():
        shown.frames[8].save(FOLDER / f"{name}.webp", quality=88, method=6)


if __name__ == "__main__":
    main()
