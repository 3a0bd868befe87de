"""The steps that people know from OpenCV and Pillow against those, on every backend."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from tests.support.clips import noise
from tests.support.steps import assert_within

HEIGHT, WIDTH = 37, 52
RANDOM = np.random.default_rng(0)
TABLE, KERNEL = RANDOM.integers(256, size=256, dtype=np.uint8), RANDOM.uniform(-0.1, 0.2, (4, 5))
MATRIX, GAINS = RANDOM.uniform(-0.2, 0.8, (3, 4)), RANDOM.uniform(0, 2, (HEIGHT, WIDTH))
# Wide enough to be run as a column and then a row.
WIDE = np.outer(RANDOM.uniform(-1, 2, 15), RANDOM.uniform(-1, 2, 17)) / 100
TURN = np.array([[0.9, 0.3, -4], [-0.25, 1.1, 6], [0, 0, 1]])
TO_CORNERS = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
MAP = np.dstack(np.meshgrid(np.arange(40) * 1.25 - 2, np.arange(30) ** 1.5 / 4)).astype("f4")
BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
}


def _in_floats(function):
    """OpenCV's uint8 code rounds positions and hues more coarsely than a level."""
    return lambda x, off: function(x.astype("f4"), off).round().clip(0, 255).astype("u1")


def _warped(mode):
    def theirs(x, off):
        matrix = TURN[:2] + np.array([0, 0, off / 10])
        return cv2.warpAffine(x, matrix, (WIDTH, HEIGHT), borderMode=BORDERS[mode])

    matrix = TO_CORNERS @ TURN @ np.linalg.inv(TO_CORNERS)
    return ca.Warp(matrix, padding_mode=mode), _in_floats(theirs)


def _lens(x, off):
    camera = np.array([[WIDTH, 0, (WIDTH - 1) / 2], [0, HEIGHT, (HEIGHT - 1) / 2], [0, 0, 1]])
    bending = np.array([0.4, 0.4 + off / 10, 0, 0, 0])
    maps = cv2.initUndistortRectifyMap(camera, bending, None, camera, (WIDTH, HEIGHT), cv2.CV_32F)
    return cv2.remap(x, *maps, cv2.INTER_LINEAR)


def _hsv(x, off):
    h, s, v = cv2.split(cv2.cvtColor(x / 255, cv2.COLOR_RGB2HSV))
    moved = (h + 36 + 3 * off) % 360, (s + 0.2).clip(0, 1) * (s > 0), (v - 0.1).clip(0, 1)
    return cv2.cvtColor(cv2.merge(moved), cv2.COLOR_HSV2RGB) * 255


def _clahe(tiles):
    def theirs(x, off):
        luma = (x @ (4899, 9617, 1868) + 8192 >> 14).astype("u1")
        change = cv2.createCLAHE(8 + 4 * off, tiles[::-1]).apply(luma).astype(int) - luma
        return (x + change[..., None]).clip(0, 255).astype("u1")

    return ca.CLAHE(8, tiles, p=1), theirs


def _lanczos(x, off):
    filter = Image.Resampling.BICUBIC if off else Image.Resampling.LANCZOS
    return np.dstack([Image.fromarray(x[..., c]).resize((21, 50), filter) for c in range(3)])


# Each reference takes a frame, and 1 to be slightly wrong.
CASES = {
    "ColorMatrix": (
        ca.ColorMatrix(MATRIX[:, :3], MATRIX[:, 3] / 255),
        lambda x, off: cv2.transform(x, MATRIX + off / 100),
    ),
    "Lookup": (ca.Lookup(TABLE), lambda x, off: cv2.LUT(x, np.roll(TABLE, off))),
    "Multiply": (ca.Multiply(GAINS), _in_floats(lambda x, off: x * (GAINS[..., None] + off / 50))),
    "Convolve": (ca.Convolve(KERNEL), lambda x, off: cv2.filter2D(x, -1, KERNEL[:: 1 - 2 * off])),
    "separable": (ca.Convolve(WIDE), lambda x, off: cv2.filter2D(x, -1, WIDE[:: 1 - 2 * off])),
    **{f"Warp {mode}": _warped(mode) for mode in BORDERS},
    "Remap": (
        ca.Remap((MAP + 0.5) * 2 / (WIDTH, HEIGHT) - 1),
        _in_floats(lambda x, off: cv2.remap(x, MAP + off / 10, None, cv2.INTER_LINEAR)),
    ),
    "LensDistortion": (ca.LensDistortion((0.4, 0.4), p=1), _in_floats(_lens)),
    "BoxBlur": (ca.BoxBlur(7, p=1), lambda x, off: cv2.blur(x, (7, 7 + 2 * off))),
    "wide BoxBlur": (ca.BoxBlur(25, p=1), lambda x, off: cv2.blur(x, (25, 25 - 4 * off))),
    "MotionBlur": (
        ca.MotionBlur(3, (45, 45), p=1),
        lambda x, off: cv2.filter2D(x, -1, np.eye(3)[:: 2 * off - 1] / 3),
    ),
    "MedianBlur 3": (ca.MedianBlur(3, p=1), lambda x, off: cv2.medianBlur(x, 3 + 2 * off)),
    "MedianBlur 7": (ca.MedianBlur(7, p=1), lambda x, off: cv2.medianBlur(x, 7 - 2 * off)),
    "CLAHE": _clahe((3, 4)),
    "CLAHE in whole tiles": _clahe((1, 2)),
    "HSVShift": (ca.HSVShift((0.1, 0.1), (0.2, 0.2), (-0.1, -0.1), p=1), _in_floats(_hsv)),
    "offset": (ca.ColorJitter(offset=(0.2, 0.2)), lambda x, off: cv2.add(x, (51 + 2 * off,) * 4)),
    "RandomRotate90": (ca.RandomRotate90(1), lambda x, off: cv2.rotate(x, 2 - 2 * off)),
    "transpose": (ca.RandomRotate90(0, 1), lambda x, off: cv2.transpose(x)[:: 1 - 2 * off]),
    "area": (
        ca.Resize((11, 20), "area"),
        lambda x, off: cv2.resize(x, (20, 11), interpolation=cv2.INTER_AREA - 2 * off),
    ),
    "lanczos": (ca.Resize((50, 21), "lanczos"), _in_floats(_lanczos)),
}
EXACT = ("Lookup", "MedianBlur 3", "MedianBlur 7", "RandomRotate90", "transpose")


@pytest.mark.parametrize("name", CASES)
def test_a_step_is_within_one_level_and_a_near_miss_is_not(runner, name):
    (ours, theirs), clip = CASES[name], noise(1, 3, HEIGHT, WIDTH)
    clip[..., : WIDTH // 2] //= 8  # uneven light, which gives CLAHE something to do
    frame, result = clip[0].permute(1, 2, 0).contiguous().numpy(), runner([ours], clip, seed=0)
    right, wrong = (
        torch.tensor(theirs(frame, off).copy()).permute(2, 0, 1)[None] for off in (0, 1)
    )
    assert_within(result, right, 0 if name in EXACT else 1e-3)
    with pytest.raises(AssertionError, match="off by"):
        assert_within(result, wrong, 1e-3)
