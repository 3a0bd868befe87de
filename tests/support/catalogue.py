"""An instance of every exported transform, with arguments other than the defaults."""

import torch

import clipaug as ca
from tests.support.clips import noise

# Every example suits a clip of this shape, in one of its `dtypes_for`.
SHAPE = (4, 3, 16, 12)
_VALUES = 3 * 16 * 12
_GRID = torch.stack(torch.meshgrid(*(torch.linspace(-1, 1, n) for n in (7, 9)), indexing="xy"), -1)


def rolled(clips, seeds):
    """Each clip's channels, moved on by a number of its own."""
    return torch.stack(
        [clip.roll(1 + seed % 2, 1) for clip, seed in zip(clips, seeds, strict=True)]
    )


EXAMPLES = [
    ca.AugMix(5, 2, 2, alpha=2.0),
    ca.AutoAugment("svhn", "bilinear", fill=1),
    ca.BlockMask(2, (0.2, 0.3), patch_size=4),
    ca.BoxBlur((3, 5), p=0.9),
    ca.CenterCrop((9, 7)),
    ca.CenterSegmentSample(2),
    ca.CenterTemporalCrop(2, fps=15, source_fps=30),
    ca.ClampBoundingBoxes("hard"),
    ca.ClampKeyPoints(),
    ca.CLAHE((2, 40), (2, 3), p=0.9),
    ca.CoarseDropout((2, 3), (0.2, 0.4), 1, p=0.9),
    ca.ColorJitter(0.4, (0.5, 1.2), 0.4, 0.1, statistics="clip", offset=0.1),
    ca.ColorMatrix([[0.5, 0.4, 0], [0, 1.2, -0.3], [0.1, 0.2, 0.3]], (0.1, 0, 0.2)),
    ca.Compose([ca.RandomCrop(8), ca.RandomHorizontalFlip()], layout="TCHW"),
    ca.ConvertBoundingBoxFormat("cxcywh", normalized=True),
    ca.ConvertImageDtype(torch.float64),
    ca.Convolve([[0.1, 0.5], [-0.2, 0.3], [0.0, 0.2]]),
    ca.Crop(1, 2, 9, 7),
    ca.CutMix(alpha=4.0, num_classes=3, partner="flip"),
    ca.Drift(ca.RandomAffine(20, (0.2, 0.2), interpolation="bilinear")),
    ca.ElasticTransform(20.0, (1.0, 1.2), fill=1),
    ca.FitBucket([(6, 10), (10, 6)], [2, 3], crop="random"),
    ca.FiveCrop((9, 7)),
    ca.GaussianBlur((3, 5), (0.5, 1.5)),
    ca.GaussianNoise(0.05, (0.1, 0.2), grey=0.5, walk=0.02),
    ca.Grayscale(3),
    ca.HSVShift(0.2, 0.3, (0.1, 0.2), p=0.9),
    ca.Identity(),
    ca.JPEG((30, 90), walk=10),
    ca.KeepObjects(ca.RandomCrop(6), 3, keep="any", frames="first"),
    ca.Lambda(abs, pixels_only=True),
    ca.LensDistortion((0.3, 0.9), 0.9, padding_mode="reflect"),
    ca.Letterbox((10, 14), 1, enlarge=False),
    ca.LinearTransformation(torch.eye(_VALUES).flip(0), torch.full((_VALUES,), 0.5)),
    ca.Lookup([0.1, 0.8, 0.5, 1.0]),
    ca.MedianBlur((3, 5), p=0.9),
    ca.MirrorSequence(),
    ca.MixUp(alpha=4.0, num_classes=3, label_smoothing=0.1),
    ca.MotionBlur((5, 9), (10, 80), p=0.9),
    ca.Multiply([[0.5, 1.0], [1.1, 0.2]]),
    ca.MultiScaleCrop(6, (1.0, 0.75, 0.6)),
    ca.Normalize((0.4, 0.5, 0.6), (0.2, 0.3, 0.4)),
    ca.OnBatch(rolled, pixels_only=True),
    ca.Only(0, ca.RandomCrop(6)),
    ca.Pad((1, 2, 3, 4), (0, 1, 0)),
    ca.PadBatch(5, 1, mask=False),
    ca.PadFrames(3, mask=False),
    ca.PerBatch(ca.RandomCrop(6)),
    ca.PerCamera(ca.RandomCrop(6)),
    ca.PerFrame([ca.RandomCrop(6), ca.RandomVerticalFlip()]),
    ca.PickFrames([2, 0, -1]),
    ca.PILToTensor(),
    ca.PoissonNoise((0.01, 0.05), p=0.9, gain=(0.5, 1.5), grey=0.5, walk=0.1),
    ca.RandAugment(3, 12, interpolation="bilinear"),
    ca.RandomAdjustSharpness((2, 3), p=0.7),
    ca.RandomAffine(25, (0.2, 0.1), (0.8, 1.2), (-5, 5, 0, 10), "bicubic", 1, (4, 5)),
    ca.RandomApply([ca.RandomVerticalFlip(1)], p=0.4),
    ca.RandomAutocontrast(0.7, statistics="clip"),
    ca.RandomChannelPermutation(),
    ca.RandomChoice([ca.Resize((6, 6)), ca.CenterCrop(6)], p=[1, 2]),
    ca.RandomCornerZoom(0.3, "bicubic"),
    ca.RandomCrop(12, padding=1, pad_if_needed=True, padding_mode="reflect"),
    ca.RandomEqualize(0.7, statistics="clip"),
    ca.RandomErasing(0.9, (0.1, 0.3), value=(0, 1, 0)),
    ca.RandomFrameDrop(0.5),
    ca.RandomGamma((0.5, 2.0), 0.9, p=0.9),
    ca.RandomGrayscale(0.6),
    ca.RandomHorizontalFlip(0.6),
    ca.RandomInvert(0.6),
    ca.RandomIoUCrop(0.4, 0.9, sampler_options=[0.0, 0.2]),
    ca.RandomKernelBlur((3, 7), (0.5, 2), 0.9, walk=2),
    ca.RandomOcclusion(0.9, (3, 8), (1, 3)),
    ca.RandomOrder([ca.Crop(0, 0, 8, 8), ca.RandomHorizontalFlip(1)]),
    ca.RandomPerspective(0.6, p=0.9, fill=(1, 0, 0)),
    ca.RandomPhotometricDistort(hue=(-0.2, 0.2), p=0.8),
    ca.RandomPosterize(3, p=0.6),
    ca.RandomResample((0.5, 1.5), (1, 2, 0), multiple=2, walk=0.5),
    ca.RandomRescale((0.5, 2.0), 1.3, (10, 9), antialias=False),
    ca.RandomResize(6, 12, "nearest"),
    ca.RandomResizedCrop((8, 6), (0.3, 1.0), (0.5, 2.0), "bicubic"),
    ca.RandomRotate90((1, 3), transpose=0.4),
    ca.RandomRotation((10, 80), fill=1),
    ca.RandomSegmentSample(2, 2),
    ca.RandomShortestSize([6, 8, 20], 22, antialias=False),
    ca.RandomSizeCrop(5, 11),
    ca.RandomSolarize(0.7, p=0.6),
    ca.RandomSpeed((0.4, 2.5), 3, if_short="repeat"),
    ca.RandomSubsetApply([ca.RandomInvert(1), ca.RandomVerticalFlip(1), ca.BoxBlur(3, 1)], (1, 2)),
    ca.RandomTemporalCrop(2, (1, 3)),
    ca.RandomTimeReversal(0.6),
    ca.RandomVerticalFlip(0.6),
    ca.RandomZoomOut(1, (1.1, 2.0), p=0.8),
    ca.Remap(noise(9, 7, 2, dtype=torch.float32) / 20 + _GRID, "bicubic", 1),
    ca.ResampleFrames(20, source_fps=30, repeat=False),
    ca.Resize(8, max_size=10),
    ca.ResizeToCover((9, 10), "bicubic"),
    ca.ResizeToPixels(400, 20, 3, per="clip"),
    ca.RGB(),
    ca.RGBShift((0.05, 0.2), p=0.9),
    ca.SanitizeBoundingBoxes(2, 5, None, min_visible=0.3, per="track"),
    ca.ScaleJitter((12, 16), (0.5, 1.5), "nearest-exact"),
    ca.SetClampingMode(None),
    ca.SlowFastPathways(2),
    ca.SpreadFrames(20, 1, 3, include_last=False, source_fps=30),
    ca.TenCrop(7, vertical_flip=True),
    ca.ThreeCrop(10),
    ca.TimmRandAugment("rand-m9-n3-mstd0.5-p0.8-inc1"),
    ca.ToDtype(torch.float16, scale=True),
    ca.ToImage(),
    ca.ToLayout("THWC"),
    ca.ToPatches((4, 2), 3, 2),
    ca.ToPILImage("RGB"),
    ca.ToPureTensor(),
    ca.ToTensor(),
    ca.TrimFrames(2, 1, start="random"),
    ca.TrivialAugmentWide(11, "bilinear"),
    ca.TubeMask(0.5, patch_size=4),
    ca.UniformTemporalSubsample(3),
    ca.UnsharpMask(5, 1.5, 1.0, 0.1),
    ca.VideoCompression((35, 45), p=0.9),
    ca.Views(ca.RandomResizedCrop(6), n=2),
    ca.Warp([[-0.9, 0.2, 9], [0.1, 1.1, -2]], (10, 9), padding_mode="edge"),
]

# Those that run as a callable, and those that hold a tensor.
OPAQUE = ca.Lambda | ca.LinearTransformation | ca.OnBatch
WITH_TENSOR = ca.Convolve | ca.Lookup | ca.Multiply | ca.Remap


def sample_for(transform, clips):
    """(clips, labels), with boxes for a transform that needs them."""
    batch, device = clips.shape[:-4], clips.device
    sample = clips, torch.arange(batch.numel(), device=device).view(batch) % 3
    if not isinstance(transform, ca.RandomIoUCrop):
        return sample
    return *sample, ca.Boxes(torch.tensor([2.0, 3, 10, 13]).expand(*clips.shape[:-3], 1, 4))


def dtypes_for(transform):
    if isinstance(transform, ca.Normalize | ca.LinearTransformation):
        return [torch.float32]
    return (
        [torch.uint8]
        if isinstance(transform, ca.JPEG | ca.VideoCompression)
        else [torch.uint8, torch.float32]
    )


def clip_for(transform, dtype=None):
    """Short of the full range, so that stretching its levels changes it."""
    dtype = dtype or dtypes_for(transform)[0]
    clip = 0.1 + 0.8 * noise(*SHAPE, dtype=torch.float32)
    return clip if dtype.is_floating_point else (clip * 255).to(dtype)
