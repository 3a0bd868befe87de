"""Functions, sizes and distributions are torchvision's, and its instances convert."""

import random

import numpy as np
import pytest
import torch
from scipy import stats
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import v2

import clipaug as ca
from tests.support.clips import MEAN, STD, as_array, noise

CLIP = noise(2, 3, 30, 44)
BILINEAR = ca.InterpolationMode.BILINEAR
CORNERS = [[0, 0], [43, 0], [43, 29], [0, 29]]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("hflip", ()),
        ("vflip", ()),
        ("resize", ([12],)),
        ("crop", (2, 3, 10, 11)),
        ("crop", (-4, 40, 10, 11)),
        ("crop", (50, 50, 3, 3)),
        ("center_crop", ([41, 7],)),
        ("resized_crop", (-2, 3, 20, 21, [9, 8])),
        ("pad", ([1, 2], 0.5)),
        ("pad", ([1, 2, 3, 4], None, "edge")),
        ("to_dtype", (torch.float64,)),
        ("normalize", (MEAN, STD)),
        ("adjust_brightness", (1.3,)),
        ("adjust_contrast", (0.6,)),
        ("adjust_gamma", (0.7, 0.9)),
        ("adjust_hue", (-0.2,)),
        ("adjust_saturation", (1.7,)),
        ("adjust_sharpness", (1.8,)),
        ("affine", (20, [3, -2], 1.2, [5, -8], BILINEAR, 0.5, [10, 12])),
        ("affine", (0, [0, 0], 1, 10, BILINEAR)),
        ("affine", (0, [0, 0], 1, [10], BILINEAR)),
        ("autocontrast", ()),
        ("equalize", ()),
        ("five_crop", ([9, 12],)),
        ("gaussian_blur", ([3, 7],)),
        ("gaussian_blur", ([5, 7], [0.6, 1.5])),
        ("gaussian_noise", (0.2, 0.0)),
        ("invert", ()),
        ("permute_channels", ([2, 0, 1],)),
        ("perspective", (CORNERS, [[3, 2], [40, 5], [38, 28], [1, 22]])),
        ("perspective", (None, None, BILINEAR, 1, [1.1, 0.1, -2, 0, 0.9, 1, 0.002, 0.001])),
        ("posterize", (3,)),
        ("rgb_to_grayscale", (3,)),
        ("rotate", (25, BILINEAR, True)),
        ("rotate", (-70, BILINEAR, False, [5, 8], [0.1, 0.2, 0.3])),
        ("solarize", (0.4,)),
        ("ten_crop", ([9, 12],)),
        ("ten_crop", ([9, 12], True)),
        ("uniform_temporal_subsample", (5,)),
    ],
)
def test_functions(name, arguments):
    ours, theirs = (getattr(m.functional, name)(CLIP / 255, *arguments) for m in (ca, v2))
    torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)


def test_functions_of_uint8_and_grey():
    assert torch.equal(ca.functional.grayscale_to_rgb(CLIP[:, :1]), CLIP[:, [0, 0, 0]])
    assert (ca.functional.jpeg(CLIP, 40).int() - v2.functional.jpeg(CLIP, 40)).abs().max() <= 1


def test_conversion_functions():
    image = v2.functional.to_pil_image(CLIP[0])
    assert ca.functional.to_pil_image(CLIP[0]) == image
    assert torch.equal(ca.functional.pil_to_tensor(image), CLIP[0])
    assert torch.equal(ca.functional.to_image(image), CLIP[0])
    torch.testing.assert_close(ca.functional.to_tensor(image), CLIP[0] / 255)
    assert torch.equal(ca.functional.to_layout(CLIP, "CTHW"), CLIP.transpose(0, 1))


def test_resize_sizes():
    rand = random.Random(0)
    for _ in range(500):
        clip = torch.empty(1, 1, rand.randint(40, 900), rand.randint(40, 900), device="meta")
        size = rand.choice([None, rand.randint(30, 400)])
        most = (size or 30) + rand.randint(1, 400) if size is None or rand.random() < 0.5 else None
        wanted = v2.Resize(size, max_size=most)(clip).shape[-2:]
        assert ca.Resize(size, max_size=most).sample(clip).output_size == wanted


def _marks(transform, count):
    """Where the results came from, read off a picture of coordinates."""
    y, x = torch.meshgrid(torch.arange(1.0, 31), torch.arange(1.0, 45), indexing="ij")
    picture = torch.stack([y, x])[None]
    marks = []
    for _ in range(count):
        result = transform(picture)[0]
        first = int(result[0].flatten().bool().int().argmax())
        corners = [*result[:, 0, 0].tolist(), *result[:, -1, -1].tolist()]
        marks.append([*result.shape[1:], *corners, *divmod(first, result.shape[2])])
    return np.round(marks, 2).T


def _least_p_value(ours, theirs):
    torch.manual_seed(0)
    pairs = zip(_marks(ours, 1500), _marks(theirs, 1500), strict=True)
    return min(stats.ks_2samp(a, b, method="asymp").pvalue for a, b in pairs)


@pytest.mark.parametrize(
    "build",
    [
        lambda T: T.RandomHorizontalFlip(0.3),
        lambda T: T.RandomVerticalFlip(),
        lambda T: T.RandomResizedCrop(8),
        lambda T: T.RandomResizedCrop(8, scale=(0.9, 1), ratio=(0.3, 1.4)),
        lambda T: T.RandomCrop((27, 20)),
        lambda T: T.RandomCrop((34, 40), padding=(1, 0, 3, 1), pad_if_needed=True),
        lambda T: T.RandomResize(5, 9),
        lambda T: T.RandomShortestSize([7, 12, 31], 40),
        lambda T: T.ScaleJitter((20, 50), (0.3, 2)),
        lambda T: T.RandomZoomOut(side_range=(1, 2), p=0.7),
        lambda T: T.RandomApply([T.Resize(5)], 0.2),
        lambda T: T.RandomChoice([T.Resize(5), T.Resize(6), T.Resize(7)], [1, 2, 5]),
        lambda T: T.RandomOrder([T.Resize(5), T.Pad(2), T.Pad(1)]),
    ],
    ids=lambda build: repr(build(ca)).replace("\n", ""),
)
def test_distributions(build):
    assert _least_p_value(build(ca), build(v2)) > 1e-4


def test_distributions_that_differ_are_told_apart():
    assert _least_p_value(ca.RandomResizedCrop(8, (0.2, 1)), v2.RandomResizedCrop(8)) < 1e-4


@pytest.mark.parametrize("library", [v1, v2])
@pytest.mark.parametrize(
    "build",
    [
        lambda T: T.RandomCrop(8, (1, 2, 3, 4), True, 7, "edge"),
        lambda T: T.RandomResizedCrop(8, (0.2, 0.9), interpolation=ca.InterpolationMode.BICUBIC),
        lambda T: T.Compose([T.Resize(8, max_size=9), T.CenterCrop(4), T.Normalize(MEAN, STD)]),
        lambda T: T.RandomApply([T.RandomHorizontalFlip(0.2), T.Pad((1, 2), (1, 2, 3))], 0.3),
        lambda T: T.RandomOrder([T.PILToTensor(), T.ToPILImage("RGB")]),
        lambda T: T.Compose([T.ColorJitter(0.4, (0.5, 1), 0, 0.1), T.Grayscale(3)]),
        lambda T: T.Compose([T.RandomGrayscale(0.3), T.RandomInvert(0.2), T.RandomEqualize(0.1)]),
        lambda T: T.Compose([T.RandomSolarize(9, 0.3), T.RandomPosterize(2, 0.2)]),
        lambda T: T.Compose([T.RandomAutocontrast(0.3), T.RandomAdjustSharpness(2, 0.2)]),
        lambda T: T.RandomAffine(10, (0.1, 0.2), (0.5, 2), (1, 2, 3, 4), BILINEAR, 7, (3, 4)),
        lambda T: T.RandomRotation((5, 9), BILINEAR, True, fill=(1, 2, 3)),
        lambda T: T.RandomPerspective(0.3, 0.7, fill=5),
        lambda T: T.ElasticTransform([20.0, 30.0], 3.0, fill=(5, 6, 7)),
        lambda T: T.GaussianBlur((3, 5), 1.5),
        lambda T: T.Compose([T.RandomErasing(0.3, value="random"), T.RandomErasing(value=(1, 2))]),
        lambda T: T.RandomErasing(0.3, (0.1, 0.2), (1, 2), 7),
        lambda T: T.Compose([T.RandAugment(3, 5, 11, BILINEAR, 9), T.TrivialAugmentWide(7)]),
        lambda T: T.AutoAugment(ca.AutoAugmentPolicy.SVHN, fill=(1, 2, 3)),
        lambda T: T.AugMix(5, 2, 3, 0.5, False),
        lambda T: T.Compose([T.FiveCrop(4), T.TenCrop((2, 3), True)]),
        lambda T: T.ConvertImageDtype(torch.float16),
    ],
)
def test_instances_convert(library, build):
    assert repr(ca.Compose([build(library)])) == repr(ca.Compose([build(ca)]))


@pytest.mark.parametrize(
    "build",
    [
        lambda T: T.Compose([T.GaussianNoise(0.1, 0.2, False), T.JPEG((20, 30)), T.RGB()]),
        lambda T: T.RandomPhotometricDistort(hue=(0, 0.1), p=0.3),
        lambda T: T.Compose([T.RandomChannelPermutation(), T.UniformTemporalSubsample(3)]),
        lambda T: T.RandomChoice([T.MixUp(alpha=0.8, num_classes=5), T.CutMix()], [0.5, 0.5]),
        lambda T: T.MixUp(labels_getter=as_array),
        lambda T: T.MixUp(labels_getter=len),
    ],
)
def test_instances_that_only_v2_has_convert(build):
    assert repr(ca.Compose([build(v2)])) == repr(ca.Compose([build(ca)]))


def test_the_clip_takes_the_entry_of_its_nearest_type():
    fills = {tv_tensors.Video: 1, tv_tensors.Image: 2, torch.Tensor: 3, "others": 4}
    for first in range(4):
        assert ca.Pad(1, dict([*fills.items()][first:]))(CLIP)[0, 0, 0, 0] == first + 1


def test_per_type_arguments():
    dtypes = {tv_tensors.Video: torch.float32, tv_tensors.Mask: torch.int64, "others": None}
    steps = [v2.Pad(1, fill={tv_tensors.Mask: 0, "others": 255}), v2.ToDtype(dtypes, scale=True)]
    torch.testing.assert_close(ca.Compose(steps)(CLIP)[..., 0, :], torch.ones(2, 3, 46))


def test_subclasses_are_called_not_converted():
    class Inverting(v2.Resize):
        def forward(self, clip):
            return 255 - clip

    assert torch.equal(ca.Compose([Inverting(4)])(CLIP), 255 - CLIP)


def test_torchvision_steps_without_a_twin_work_on_arrays():
    steps = [v1.functional.invert, v1.RandomInvert(p=1)]
    assert np.array_equal(ca.Compose(steps[1:])(as_array(CLIP)), 255 - as_array(CLIP))
    assert torch.equal(ca.Compose(steps)(CLIP), CLIP)
