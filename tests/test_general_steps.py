"""The steps that take a user's numbers, and the named steps that are built like them."""

import math
import pickle
from collections import Counter

import numpy as np
import pytest
import torch

import clipaug as ca
from tests.support.catalogue import EXAMPLES, WITH_TENSOR
from tests.support.clips import noise
from tests.support.steps import Returning, assert_same, assert_within

NAN = float("nan")
LINE = torch.linspace(-0.9, 0.9, 60)
BULGE = torch.stack(torch.meshgrid(LINE, LINE[5:], indexing="xy"), -1)
BULGE = BULGE * (0.7 + 0.3 * BULGE.square().sum(-1, keepdim=True))
MOVES = [
    ca.Warp([[0.9, 0.2, 3], [-0.1, 1.1, 2]]),
    ca.Warp([[1, 0.1, 0], [0, 1, 4], [0.002, 0, 1]], (70, 90), padding_mode="edge"),
    ca.Warp([[-1, 0.1, 75], [0, 1, 0]]),
    ca.Remap(BULGE),
    ca.Remap(BULGE.flip(0)),
    ca.LensDistortion((0.8, 0.8), p=1),
    ca.RandomRotate90(1),
    ca.RandomRotate90(2, transpose=1),
]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: ca.ColorMatrix([1, 2, 3]), r"ColorMatrix: matrix must be .* shape \(3,\)"),
        (lambda: ca.ColorMatrix([[1, 2], [3]]), "different lengths"),
        (lambda: ca.ColorMatrix(np.eye(65)), "up to 64"),
        (lambda: ca.ColorMatrix(np.eye(3), (0, 0)), "offset must be one number, or"),
        (lambda: ca.ColorMatrix(np.eye(3), NAN), "offset must be finite"),
        (lambda: ca.Lookup([0.5]), "2 to 65,536 entries"),
        (lambda: ca.Lookup(np.zeros(65537)), "2 to 65,536 entries"),
        (lambda: ca.Lookup(np.zeros((256, 3))), r"\(channels, entries\)"),
        (lambda: ca.Lookup([0, NAN]), "table must be finite"),
        (lambda: ca.Lookup(np.arange(256.0)), "divide levels by 255"),
        (lambda: ca.Lookup([0, 128, 255]), "from 0 to its last index, 2"),
        (lambda: ca.Multiply(np.ones(9)), r"gain_map must be \(height, width\)"),
        (lambda: ca.Multiply(np.ones((0, 4))), r"shape \(0, 4\)"),
        (lambda: ca.Multiply([[math.inf]]), "finite"),
        (lambda: ca.Multiply(np.broadcast_to(1.0, (9000, 9000))), "at most 67,108,864"),
        (lambda: ca.Convolve(np.ones((64, 3))), "up to 63 a side"),
        (lambda: ca.Convolve(np.ones((1, 3, 3))), r"shape \(1, 3, 3\)"),
        (lambda: ca.Convolve(torch.full((3, 3), NAN)), "kernel must be finite"),
        (lambda: ca.Warp(np.eye(2)), "2x3 or 3x3"),
        (lambda: ca.Warp(np.ones((3, 3))), "with an inverse"),
        (lambda: ca.Warp(np.eye(3), padding_mode="wrap"), "padding_mode must be one of"),
        (lambda: ca.Remap(torch.zeros(2, 9, 9)), r"\(height, width, 2\)"),
        (lambda: ca.Remap(torch.full((9, 9, 2), NAN)), "grid must be finite"),
        (lambda: ca.MedianBlur(17), "1 to 15"),
        (lambda: ca.BoxBlur((3, 6)), "odd"),
        (lambda: ca.CLAHE(tiles=65), "1 to 64"),
        (lambda: ca.GaussianBlur(65, anisotropic=True), "at most 63"),
        (lambda: ca.RandomSubsetApply([ca.Identity()], -1), "n must be an integer from 0"),
    ],
)
def test_bad_numbers_fail_in_the_constructor(make, words):
    with pytest.raises(ValueError, match=words):
        make()


@pytest.mark.parametrize(
    "step", [ca.ColorMatrix(np.eye(3)), ca.Lookup(np.eye(3)), ca.Multiply(np.ones((3, 1, 1)))]
)
def test_numbers_for_other_channels_are_refused(step):
    with pytest.raises(ValueError, match="for 3 channels, and the clip has 2"):
        step(noise(1, 2, 9, 9))


def test_tables_of_every_kind_count_white_alike_and_are_copied():
    clip, table = noise(1, 3, 9, 9), np.linspace(1, 0, 5)
    tables = table, range(255, -1, -1), [1, 0], np.uint8([255, 0]), torch.tensor([1.0, 0]).half()
    steps = [ca.Lookup(each) for each in tables]
    table[:] = 0
    for step in steps:
        assert_same(step(clip), 255 - clip)


def test_a_users_numbers_fuse_drift_and_replay():
    class Fade(ca.Transform):
        def draw(self, rng, spec):
            gain = rng.uniform(0.1, 0.9)
            return [ca.Multiply([[gain]]), ca.ColorMatrix(np.eye(3)), ca.Lookup([0, 1])]

    clip = torch.ones(5, 3, 20, 20)
    aug = ca.Compose([ca.Resize(8), Fade(), ca.RandomHorizontalFlip()])
    assert str(ca.explain(aug, clip)).count("lookup") == 1
    assert_same(
        ca.apply(pickle.loads(pickle.dumps(aug.sample(clip, seed=1))), clip), aug(clip, seed=1)
    )
    steps = ca.Drift(Fade())(clip, seed=1)[:, 0, 0, 0].diff()
    assert abs(steps[0]) > 1e-3
    torch.testing.assert_close(steps, steps[:1].expand(4))


@pytest.mark.parametrize("step", MOVES, ids=lambda step: type(step).__name__)
def test_targets_stay_on_their_pixels(step):
    y, x = torch.meshgrid(torch.arange(64) + 0.5, torch.arange(80) + 0.5, indexing="ij")
    spots = torch.tensor([[25.0, 22], [52, 40]])
    clip = torch.stack([(-((x - a) ** 2 + (y - b) ** 2) / 6).exp() for a, b in spots])[:, None]
    mask = ((x - 25).abs() < 8) & ((y - 22).abs() < 5)
    sample = {
        "video": clip,
        "points": ca.Keypoints(spots[:, None]),
        "mask": ca.Mask(mask.expand(2, -1, -1)),
        "boxes": ca.Boxes(torch.tensor([17.0, 17, 33, 27]).expand(2, 1, 4)),
        "flow": ca.Flow((spots[1] - spots[0]).view(1, 2, 1, 1).expand(1, 2, 64, 80)),
    }
    out = step(sample, seed=0)
    planes, points = out["video"][:, 0], out["points"].data[:, 0]
    for plane, point in zip(planes, points, strict=True):
        sums = plane.sum(0), plane.sum(1)
        centre = torch.stack([s @ (torch.arange(len(s)) + 0.5) / s.sum() for s in sums])
        assert (centre - point).abs().max() < 0.2
    rows, columns = out["mask"].data[0].nonzero().T
    around = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
    assert (around - out["boxes"].data[0, 0]).abs().max() <= 1
    vector = out["flow"].data[0, :, int(points[0, 1]), int(points[0, 0])]
    assert (points[0] + vector - points[1]).abs().max() < 0.5


@pytest.mark.parametrize(("at", "swaps"), [*enumerate([0, 0, 1, 0, 1, 0, 0, 1])])
def test_a_mirror_swaps_left_and_right(at, swaps):
    points = torch.tensor([[[25.0, 22], [52, 40]]])
    targets = ca.Keypoints(points), ca.Keypoints(points, pairs=[(0, 1)])
    _, plain, paired = MOVES[at](torch.zeros(1, 1, 64, 80), *targets, seed=0)
    assert_same(paired.data, plain.data.flip(1) if swaps else plain.data)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_the_eight_symmetries_are_copies_and_equally_likely(runner, dtype):
    clip = noise(1, 3, 7, 10, dtype=dtype)
    for turns in range(4):
        for transpose in (0, 1):
            wanted = (clip.mT if transpose else clip).rot90(turns, (2, 3))
            assert_same(runner([ca.RandomRotate90(turns, transpose)], clip), wanted)
    square = torch.arange(4.0).view(1, 1, 1, 2, 2).expand(800, -1, -1, -1, -1)
    if runner.backend == "torch":
        results = ca.RandomRotate90(transpose=0.5)(square, seed=0).flatten(1).tolist()
        assert all(70 < n < 130 for n in Counter(map(tuple, results)).values())


@pytest.mark.parametrize(
    "step",
    [
        ca.Resize((9, 30), "bicubic"),
        ca.Pad(2, -1000),
        ca.RandomRotation((20, 20), "bilinear", fill=-5),
        ca.GaussianBlur(5, 1.0),
        ca.MedianBlur(5, p=1),
        ca.Convolve([[2.0, -1.5]]),
        ca.Multiply([[1.5]]),
        ca.RandomInvert(1),
    ],
    ids=lambda step: type(step).__name__,
)
def test_int16_keeps_its_sign_and_saturates(runner, step):
    clip = (noise(1, 2, 11, 14, dtype=torch.float32) * 65535 - 32768).short()
    on_floats = 32767.0 - clip if isinstance(step, ca.RandomInvert) else step(clip.double(), seed=0)
    wanted = on_floats.round().clamp(-32768, 32767).short()
    assert_within(runner([step], clip, seed=0), wanted, 1e-3)


def test_floats_become_int16_as_torch_makes_them(runner):
    clip = torch.tensor([-1e6, -2.7, 2.7, 1e6, NAN]).view(1, 1, 1, 5)
    assert runner([ca.ToDtype(torch.int16)], clip).flatten().tolist() == [-32768, -2, 2, 32767, 0]


@pytest.mark.parametrize("channels", [2, 5])
def test_brightness_and_contrast_take_any_channels(runner, channels):
    clip = noise(2, channels, 9, 11, dtype=torch.float32)
    mean = clip.mean((1, 2, 3), keepdim=True)
    brighter = runner([ca.ColorJitter((1.2, 1.2))], clip, layout="TCHW")
    assert_within(brighter, (clip * 1.2).clamp(0, 1), 1e-5)
    flatter = runner([ca.ColorJitter(contrast=(0.4, 0.4))], clip, layout="TCHW")
    assert_within(flatter, mean + (clip - mean) * 0.4, 1e-5)


@pytest.mark.parametrize("level", [0.1, 0.5])
def test_shot_noise_has_the_moments_of_a_count(level):
    counts = ca.PoissonNoise(0.005, p=1)(torch.full((4, 3, 200, 200), level), seed=0) / 0.005
    wanted, spread = level / 0.005, counts - counts.mean()
    assert counts.mean() == pytest.approx(wanted, rel=0.002)
    assert spread.square().mean() == pytest.approx(wanted, rel=0.01)
    assert (spread**3).mean() == pytest.approx(wanted, rel=0.15)  # a Gaussian's would be 0


def test_ranges_for_noise_and_sharpness_are_drawn_for_each_clip():
    grey = torch.full((40, 1, 1, 60, 60), 0.5)
    sigmas = ca.GaussianNoise(sigma=(0.02, 0.1))(grey, seed=0).flatten(1).std(1)
    assert 0.019 < sigmas.min() < 0.03
    assert 0.09 < sigmas.max() < 0.103
    grey[..., 9, 9] = 0.63
    factors = (ca.RandomAdjustSharpness((1, 3), 1)(grey, seed=0)[..., 9, 9] - 0.63) / 0.08 + 1
    assert 1 <= factors.min() < 1.3
    assert 2.7 < factors.max() <= 3


def test_an_anisotropic_blur_is_a_turned_gaussian():
    dot, leans = torch.zeros(20, 1, 1, 43, 43), []
    dot[..., 21, 21] = 1
    places = torch.cartesian_prod(*[torch.arange(-21.0, 22)] * 2)
    for kernel in ca.GaussianBlur(21, (1, 2.4), anisotropic=True)(dot, seed=0).flatten(1):
        spread = places.T * kernel @ places
        gaussian = (-0.5 * (places @ spread.inverse() * places).sum(1)).exp()
        assert_within(kernel, gaussian / gaussian.sum(), 1e-4)
        assert all(0.99 < sigma < 2.41 for sigma in torch.linalg.eigvalsh(spread).sqrt())
        leans.append(spread[0, 1])
    assert min(leans) < -0.3 < 0.3 < max(leans)


def test_holes_have_their_number_and_size_and_spare_masks():
    clip, mask = torch.ones(2, 1, 100, 200), ca.Mask(torch.ones(2, 100, 200))
    areas = []
    for seed in range(60):
        holed, moved = ca.CoarseDropout(p=1)(clip, mask, seed=seed)
        assert moved.data.all()
        assert_same(holed[0], holed[1])
        areas.append(1 - holed.mean())
    assert 0.01 <= min(areas) < 0.02
    assert 0.05 < max(areas) < 0.08


def test_a_subset_keeps_its_order_and_is_fair():
    steps = [Returning(ca.ColorMatrix([[10.0]], digit)) for digit in (1, 2, 3)]
    results = ca.RandomSubsetApply(steps, 2)(torch.zeros(600, 1, 1, 1, 1), seed=0)
    counts = Counter(results.flatten().tolist())
    assert set(counts) == {12, 13, 23}
    assert min(counts.values()) > 160


@pytest.mark.parametrize("channels", [1, 3])
def test_a_higher_crf_loses_more_and_frames_keep_their_places(channels):
    scene = ca.Resize((45, 90), "bicubic")(noise(1, channels, 6, 12))
    clip = torch.cat([scene[..., 4 * at : 4 * at + 61] for at in range(6)])
    results = [ca.VideoCompression(crf, p=1)(clip).float() for crf in (5, 30, 48)]
    errors = [(result - clip).abs().mean() for result in results]
    flat = noise(1, channels, 1, 1).expand(2, -1, 9, 9)  # halving the colour loses nothing of it
    assert (ca.VideoCompression(5, p=1)(flat).int() - flat).abs().max() <= 3
    assert errors[0] < errors[1] < errors[2]
    step = ca.VideoCompression(40, p=1)
    assert_same(ca.Compose([step, ca.UniformTemporalSubsample(2)])(clip), step(clip)[[0, 5]])


@pytest.mark.parametrize("step", [ca.ColorMatrix(np.tri(3) / 2, 0.1), ca.Multiply([[0.3, 1.7]])])
@pytest.mark.parametrize("first", [ca.Identity(), ca.Resize((9, 37))])
def test_a_users_step_gives_the_same_bits_before_normalising(runner, first, step):
    ending, clip = [ca.ToTensor(), ca.Normalize((0.4,), (0.3,))], noise(1, 3, 12, 48)
    apart = runner(ending, runner([first, step], clip))
    assert_same(runner([first, step, *ending], clip), apart)


@pytest.mark.parametrize(
    ("step", "box"),
    [
        (ca.LensDistortion((-0.3, -0.3), p=1), (0, 0, 30, 20)),
        (ca.LensDistortion((-0.35, -0.35), p=1), (120, 60, 160, 90)),
        (ca.LensDistortion((-0.25, -0.25), p=1), (0, 0, 6, 4)),
        (ca.Warp([[1, 0, 0], [0, 1, 0], [-0.01, 0, 1]]), (20, 10, 110, 40)),
    ],
)
def test_a_box_that_leaves_the_picture_stays_around_its_mask(step, box):
    (left, top, right, bottom), mask = box, torch.zeros(1, 90, 160, dtype=torch.bool)
    mask[:, top:bottom, left:right] = True
    _, mask, boxes = step(
        mask[None].float(), ca.Mask(mask), ca.Boxes(torch.tensor([[box]]).float())
    )
    assert boxes.valid.all() == mask.data.any()
    if mask.data.any():
        rows, columns = mask.data[0].nonzero().T
        around = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
        assert (around - boxes.data[0, 0]).abs().max() <= 2


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.float32])
@pytest.mark.parametrize(
    "step",
    [
        *(each for each in EXAMPLES if isinstance(each, WITH_TENSOR | ca.ColorMatrix | ca.Warp)),
        ca.Resize((7, 20), "lanczos"),
        ca.Resize((7, 5), "area"),
        ca.RandomRotate90(1),
    ],
    ids=lambda step: type(step).__name__,
)
def test_steps_that_draw_nothing_become_a_module(step, dtype):
    batch = noise(2, 2, 3, 16, 12, dtype=dtype)
    assert_within(step.to_module()(batch), step(batch), 1e-3)
