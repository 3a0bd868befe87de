"""Bad input names the transform, the value and the fix."""

import re

import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from tests.support.clips import MEAN, STD, noise

CLIP = noise(2, 3, 18, 32)
RESIZE = ca.Resize((8, 8))
FINISH = ca.Compose([ca.ToTensor(), ca.Normalize(MEAN, STD)])


class Backwards(ca.Transform):
    def draw(self, rng, spec):
        return ca.RandomTimeReversal(1)


def _in_order(words):
    return ".*".join(map(re.escape, words.split(" | ")))


@pytest.mark.parametrize(
    ("transform", "given", "words"),
    [
        (RESIZE, CLIP[0, 0], "Resize: | (18, 32) | rank 2 | TCHW"),
        (RESIZE, CLIP[None, None], "Resize: | rank 6 | BTCHW"),
        (RESIZE, CLIP.permute(0, 2, 3, 1), 'Resize: | (2, 18, 32, 3) | layout="THWC"'),
        (RESIZE, CLIP.numpy(), 'Resize: | (2, 3, 18, 32) | layout="TCHW"'),
        (FINISH, CLIP.transpose(0, 1), 'Normalize: | 3 values | (3, 2, 18, 32) | layout="CTHW"'),
        (RESIZE, CLIP[:0], "Resize: | no frames | at least one"),
        (RESIZE, CLIP[None][:0], "Resize: | no clips"),
        (RESIZE, CLIP[..., :0], "Resize: | 2x3x18x0 | from 1"),
        (RESIZE, [], "Resize: | no frames | empty list | Pass"),
        (RESIZE, "run.mp4", "Resize: | str | Pass a tensor"),
        (RESIZE, {"video": None}, "Resize: | ['video'] | NoneType"),
        (RESIZE, CLIP.long(), "Resize: | int64 | uint8"),
        (RESIZE, np.zeros((2, 8, 8, 3), bool), "Resize: | bool | uint8"),
        (RESIZE, CLIP.float().to_sparse(), "Resize: | sparse | dense"),
        (RESIZE, Image.new("I", (4, 4)), "Resize: | mode I | Convert"),
        (RESIZE, [CLIP[0], CLIP[1, :, 1:]], "Resize: | frame 1 | (3, 17, 32) | one size"),
        (RESIZE, [Image.new("L", (4, 5)), Image.new("L", (4, 6))], "5x4 | frame 1 | 6x4"),
        (RESIZE, [Image.new("L", (4, 5)), Image.new("RGB", (4, 5))], "frame 1 | RGB"),
        (ca.RandomCrop(24), CLIP, "RandomCrop: | 24x24 | 18x32 | pad_if_needed=True"),
        (ca.Compose([ca.Crop(10, 0, 10, 5)]), CLIP, "Crop: | 10x5 | top=10 | 18x32 | Pad first"),
        (ca.Normalize(MEAN, STD), CLIP, "Normalize: | uint8 | ToDtype(torch.float32, scale=True)"),
        (ca.Pad(1, fill=300), CLIP, "Pad: | 300 | 0 to 255"),
        (ca.Pad(1, fill=(1, 2)), CLIP, "Pad: | 2 values | is 3"),
        (ca.Pad(-9), CLIP, "Pad: | -9 | leaves nothing"),
        (ca.Pad(60000), CLIP, "Pad: | 120018x120032 | smaller"),
        (ca.Resize(16000), CLIP, "Resize: | 16000x28444 | smaller"),
        (ca.Resize((16000, 16000)), CLIP[:1].expand(60000, -1, -1, -1), "Resize: | GB | smaller"),
        (ca.ScaleJitter((8, 8), (0.01, 0.02)), CLIP, "ScaleJitter: | 0x0 | larger"),
        (ca.ToPILImage("L"), CLIP, "ToPILImage: | 'L' | RGB"),
        (ca.PerFrame(ca.RandomResize(5, 500)), CLIP, "PerFrame: | frame 1 | one size"),
        (RESIZE, [CLIP, CLIP[:1]], "Resize: | 2x3x8x8 | 1x3x8x8 | one length"),
        (ca.Identity(), [CLIP, CLIP[..., 1:]], "18x32 | 18x31 | came in different | Resize"),
        (RESIZE, [CLIP, CLIP.permute(0, 2, 3, 1).numpy()], "tensor | array | one kind"),
        (
            ca.Compose([RESIZE, ca.RandomResize(5, 500), ca.Pad(2)]),
            [CLIP, CLIP[..., 1:]],
            "Compose: | cannot be stacked | RandomResize drew | ca.PerBatch",
        ),
        (RESIZE, {"video": CLIP, "mask": CLIP[:, 0]}, "['video'] | ['mask'] | What is the second"),
        (RESIZE, {"video": CLIP, "depth": CLIP[0, 0]}, "['depth'] | What is the second"),
        (RESIZE, (CLIP, CLIP[..., :4]), "[0] | [1] | What is the second"),
        (ca.RandomTemporalCrop(1, fps=10), CLIP, "no timestamps | source_fps="),
        (ca.Compose([len, RESIZE]), CLIP, "Lambda(len) must return a clip | int"),
        (
            ca.Compose([RESIZE], backend="native"),
            CLIP.float().requires_grad_(),
            "native | gradient",
        ),
        (ca.Compose([RESIZE], backend="pil"), CLIP.to("meta"), 'pil | backend="auto"'),
        (ca.Compose([ca.Compose([], layout="CTHW")], layout="THWC"), CLIP, "one layout"),
        (RESIZE, np.zeros((8, 48, 64), np.uint8), "(8, 48, 64) | Grey | clip[..., None]"),
        (RESIZE, [np.zeros((48, 64), np.uint8)] * 3, "grey frames | frame[..., None]"),
        (RESIZE, (CLIP[0],) * 4, "tuple of frames | as a list"),
        (RESIZE, [CLIP[0], None, CLIP[1]], "input[1] is a NoneType among frames"),
        (
            ca.Compose([lambda clip: clip.permute(0, 2, 3, 1), RESIZE]),
            CLIP,
            "must return a clip | mixed-up axes",
        ),
        (ca.ColorJitter(saturation=0.5), CLIP[:, :2], "ColorJitter: | 1 or 3 channels | has 2"),
        (ca.JPEG(50), CLIP / 255, "JPEG: | uint8 | before ToDtype"),
        (ca.RandomSolarize(128, p=1), CLIP / 255, "RandomSolarize: | 128 | 0 to 1"),
        (ca.RandomRotation(9, fill=300), CLIP, "RandomRotation: | 300 | 0 to 255"),
        (ca.FiveCrop(24), CLIP, "FiveCrop: | 24x24 | 18x32 | Resize first"),
        (ca.SlowFastPathways(4), CLIP, "SlowFastPathways: | alpha=4 | 2 frames"),
        (ca.TubeMask(), CLIP, "TubeMask: | (2, 18, 32) | (2, 16, 16) | Crop first"),
        (ca.PerFrame(Backwards()), CLIP, "PerFrame: | picks frames | whole clip"),
        (ca.Drift(abs), CLIP, "Drift: | Lambda(abs) | PerFrame"),
        (ca.LinearTransformation(torch.eye(2), torch.ones(2)), CLIP, "2 values | 2x3x18x32"),
    ],
)
def test_bad_input(transform, given, words):
    with pytest.raises(ValueError, match=_in_order(words)):
        transform(given, seed=0)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("Resize(10**6)", "Resize: size | 65,536 | 1000000"),
        ("Resize((60000, 60000))", "Resize: size | pixels"),
        ("Resize(0)", "Resize: size | from 1"),
        ("Resize(22.5)", "Resize: size | integer | 22.5"),
        ("Resize((1, 2, 3))", "Resize: size | (height, width)"),
        ("Resize(None)", "Resize: max_size | integer"),
        ("Resize(8, max_size=8)", "Resize: max_size | from 9"),
        ("Resize((8, 8), max_size=20)", "Resize: max_size | None"),
        ("Resize(8, 'hamming')", "Resize: interpolation | 'bicubic' | 'hamming'"),
        ("RandomResize(8, 8)", "RandomResize: max_size | from 9"),
        ("RandomShortestSize([])", "RandomShortestSize: min_size"),
        ("RandomResizedCrop(8, scale=(1, 0.5))", "scale | min <= max"),
        ("RandomResizedCrop(8, ratio=(0, 1))", "ratio | got 0"),
        ("RandomHorizontalFlip(1.5)", "RandomHorizontalFlip: p | 0 to 1 | 1.5"),
        ("RandomVerticalFlip(float('nan'))", "p | nan"),
        ("Crop(-1, 0, 4, 4)", "Crop: top | from 0"),
        ("Pad((1, 2, 3))", "Pad: padding | (left, top, right, bottom)"),
        ("Pad(1, padding_mode='wrap')", "padding_mode | 'symmetric' | 'wrap'"),
        ("Pad(1, fill='red')", "fill | 'red'"),
        ("RandomZoomOut(side_range=(0.5, 2))", "side_range | from 1"),
        ("Normalize([0.5], [0])", "Normalize: std | zeros"),
        ("ToDtype(torch.int64)", "ToDtype: dtype | torch.float32 | torch.int64"),
        ("ToLayout('HWC')", "layout | 'THWC'"),
        ("Compose(Identity())", "Compose: transforms | list"),
        ("Compose([ToTensor])", "class ToTensor | ToTensor(...)"),
        ("Compose([3])", "Compose: | callable | 3"),
        ("Compose([], backend='cuda')", "backend | 'triton' | 'cuda'"),
        ("RandomChoice([Identity()], p=[1, 2])", "RandomChoice: p | 1 weights"),
        ("RandomChoice([Identity()], p=[0])", "RandomChoice: p | not all zero"),
        ("ColorJitter(brightness=-1)", "ColorJitter: brightness | at least 0 | -1"),
        ("ColorJitter(hue=0.6)", "ColorJitter: hue | 0 to 0.5 | 0.6"),
        ("ColorJitter(contrast=(2, 1))", "ColorJitter: contrast | min <= max"),
        ("ColorJitter(statistics='video')", "statistics | 'frame', 'clip' | 'video'"),
        ("RandomPhotometricDistort(p=2)", "RandomPhotometricDistort: p | 0 to 1"),
        ("Grayscale(2)", "Grayscale: num_output_channels | 1, 3 | 2"),
        ("RandomGrayscale(-1)", "RandomGrayscale: p | 0 to 1"),
        ("RandomInvert(2)", "RandomInvert: p | 0 to 1"),
        ("RandomGamma((-1, 2))", "RandomGamma: gamma | at least 0"),
        ("RandomSolarize(-1)", "RandomSolarize: threshold | 0 to 65535"),
        ("RandomPosterize(9)", "RandomPosterize: bits | 0 to 8 | 9"),
        ("RandomAutocontrast(statistics=1)", "RandomAutocontrast: statistics | 'clip'"),
        ("RandomEqualize(2)", "RandomEqualize: p | 0 to 1"),
        ("RandomAdjustSharpness(-1)", "sharpness_factor | at least 0"),
        ("GaussianBlur(4)", "GaussianBlur: kernel_size | odd | 4"),
        ("GaussianBlur(3, 0)", "GaussianBlur: | sigma | above 0"),
        ("GaussianNoise(sigma=-1)", "GaussianNoise: sigma | at least 0"),
        ("RandomErasing(scale=(0, 2))", "RandomErasing: | scale | 0 to 1"),
        ("RandomErasing(value='noise')", "RandomErasing: value | 'random' | 'noise'"),
        ("JPEG(0)", "JPEG: quality | 1 to 100"),
        ("JPEG((50, 40))", "JPEG: | quality | 50 to 100"),
        ("RandomRotation(-5)", "RandomRotation: degrees | at least 0"),
        ("RandomRotation(5, 'nearest-exact')", "interpolation | 'bicubic' | 'nearest-exact'"),
        ("RandomRotation(5, center=3)", "RandomRotation: center | (x, y)"),
        ("RandomAffine(0, translate=(2, 0))", "RandomAffine: translate | 0 to 1"),
        ("RandomAffine(0, scale=(0, 1))", "RandomAffine: | scale | from | got 0"),
        ("RandomAffine(0, shear=90)", "RandomAffine: shear | 89.9"),
        ("RandomAffine(0, shear=(1, 2, 3))", "RandomAffine: shear | 2 or 4"),
        ("RandomPerspective(2)", "RandomPerspective: distortion_scale | 0 to 1"),
        ("ElasticTransform(sigma=-1)", "ElasticTransform: sigma | from 0"),
        ("RandAugment(magnitude=31)", "RandAugment: magnitude | 0 to 30"),
        ("TrivialAugmentWide(1)", "TrivialAugmentWide: num_magnitude_bins | from 2"),
        ("AutoAugment('kinetics')", "AutoAugment: policy | 'svhn' | 'kinetics'"),
        ("AugMix(11)", "AugMix: severity | 1 to 10"),
        ("TimmRandAugment(7)", "TimmRandAugment: config | rand-m7 | got 7"),
        ("TimmRandAugment('augmix-m5')", "config | 'rand' followed | 'augmix-m5'"),
        ("TimmRandAugment('rand-m7-w0')", "config | -inc | 'rand-m7-w0'"),
        ("TimmRandAugment('rand-m7-m8')", "config | 'rand-m7-m8'"),
        ("TimmRandAugment('rand-m11')", "m in config | 0 to 10 | 11"),
        ("TimmRandAugment('rand-n1.5')", "n in config | integer | 1.5"),
        ("TimmRandAugment('rand-ninf')", "n in config | integer | inf"),
        ("TimmRandAugment('rand-p2')", "p in config | 0 to 1"),
        ("TimmRandAugment('rand-inc2')", "inc in config | 0, 1"),
        ("MixUp(alpha=0)", "MixUp: alpha | from 1e-06"),
        ("MixUp(labels_getter='y')", "MixUp: labels_getter | a function"),
        ("CutMix(label_smoothing=2)", "CutMix: label_smoothing | 0 to 1"),
        ("CutMix(partner='random')", "CutMix: partner | 'roll', 'flip'"),
        ("RandomTemporalCrop(0)", "RandomTemporalCrop: num_frames | from 1"),
        ("RandomTemporalCrop(4, (3, 2))", "stride | from 3"),
        ("RandomTemporalCrop(4, source_fps=10)", "source_fps | when fps is not given"),
        ("RandomTemporalCrop(4, 2, fps=10, source_fps=30)", "stride | when fps"),
        ("CenterTemporalCrop(4, if_short='pad')", "CenterTemporalCrop: if_short | 'repeat'"),
        ("RandomSegmentSample(0)", "RandomSegmentSample: num_segments | from 1"),
        ("CenterSegmentSample(2, 0)", "CenterSegmentSample: frames_per_segment | from 1"),
        ("UniformTemporalSubsample(0)", "UniformTemporalSubsample: num_samples | from 1"),
        ("RandomSpeed((0, 2))", "RandomSpeed: | speed | from 0.001"),
        ("RandomTimeReversal(2)", "RandomTimeReversal: p | 0 to 1"),
        ("RandomFrameDrop(2)", "RandomFrameDrop: p | 0 to 1"),
        ("SlowFastPathways(0)", "SlowFastPathways: alpha | from 1"),
        ("Views(Identity(), n=0)", "Views: n | from 1"),
        ("Views([])", "Views: transforms | a list"),
        ("ThreeCrop(0)", "ThreeCrop: size | from 1"),
        ("FiveCrop((1, 2, 3))", "FiveCrop: size | (height, width)"),
        ("TenCrop(4, 'yes')", "TenCrop: vertical_flip | True or False"),
        ("TubeMask(1.5)", "TubeMask: ratio | 0 to 1"),
        ("BlockMask(0)", "BlockMask: num_blocks | 1 to 1,024"),
        ("MultiScaleCrop(8, (1, 2))", "MultiScaleCrop: scales | up to 1"),
        ("RandomSizeCrop(8, 7)", "RandomSizeCrop: max_size | from 8"),
        ("PerFrame(RandomTimeReversal())", "PerFrame: RandomTimeReversal | whole clip"),
        ("PerFrame([Identity(), MixUp()])", "PerFrame: MixUp | whole clip"),
        ("Drift(TubeMask())", "Drift: TubeMask | whole clip"),
        ("Drift(3)", "Drift: | callable | 3"),
        ("ConvertImageDtype(torch.int32)", "ConvertImageDtype: dtype | torch.uint8"),
        ("LinearTransformation(torch.eye(3)[1:], None)", "transformation_matrix | square"),
        ("LinearTransformation(torch.eye(3), torch.ones(2))", "mean_vector | (3,)"),
    ],
)
def test_bad_argument(source, words):
    with pytest.raises((ValueError, TypeError), match=_in_order(words)):
        eval(source, {**vars(ca), "torch": torch})


@pytest.mark.parametrize(
    ("given", "seeds", "words"),
    [
        (CLIP, {"seed": 1.5}, "seed | tuple of ints | 1.5"),
        (CLIP, {"seeds": [1]}, "seeds= is for a batch"),
        (CLIP[None], {"seeds": [1, 2]}, "each of the 1 clips"),
        (CLIP[None], {"seeds": [1], "seed": 1}, "both"),
    ],
)
def test_bad_seed(given, seeds, words):
    with pytest.raises((ValueError, TypeError), match=_in_order(words)):
        RESIZE(given, **seeds)


@pytest.mark.parametrize("name", ["CLIPAUG_BACKEND", "CLIPAUG_THREADS", "CLIPAUG_ISA"])
def test_bad_setting(name, monkeypatch):
    monkeypatch.setenv(name, "lots")
    with pytest.raises(ValueError, match=f"{name}.*lots"):
        RESIZE(CLIP)


def test_channels_are_not_picked_as_frames():
    clip, pick = noise(16, 3, 9, 9), ca.UniformTemporalSubsample(2)
    with pytest.raises(ValueError, match='layout="CTHW"'):
        pick(clip.transpose(0, 1))
    with pytest.raises(ValueError, match="CTHW read as TCHW"):
        ca.Compose([lambda frames: frames.transpose(0, 1), pick])(clip)
    assert ca.Compose([pick], layout="TCHW")(clip.transpose(0, 1)).shape == (2, 16, 9, 9)


def test_labels_are_not_guessed():
    batch, labels, mix = noise(4, 6, 3, 9, 9), torch.arange(4), ca.MixUp(num_classes=6)
    mixed = mix({"video": batch, "label_id": labels + 1, "label": labels})
    assert (mixed["label_id"].shape, mixed["label"].shape) == ((4,), (4, 6))
    with pytest.raises(ValueError, match=r"verb_label.*noun_label.*labels_getter"):
        mix({"video": batch, "verb_label": labels, "noun_label": labels + 1})
    as_many_classes_as_frames = torch.eye(6)[labels]
    cropped = ca.Compose([ca.RandomTemporalCrop(2), mix])
    assert cropped(batch, as_many_classes_as_frames)[1].shape == (4, 6)


def test_kornia_results_that_an_integer_cannot_hold():
    from kornia import augmentation

    with pytest.raises(ValueError, match=r"Normalize gives values.*ToDtype"):
        ca.Compose([augmentation.Normalize(MEAN, STD)])(CLIP)
