"""The steps that make pairs for restoration, against OpenCV and their formulas."""

import cv2
import numpy as np
import pytest
import torch
from scipy import special

import clipaug as ca
from tests.support.clips import as_array, noise
from tests.support.videos import moving_frames

PICTURES = torch.from_numpy(moving_frames(4, (70, 90))).permute(0, 3, 1, 2)


def _unsharp(frame, threshold=10):
    detail = frame - cv2.GaussianBlur(frame, (51, 51), 0)
    near_edge = cv2.GaussianBlur(np.float32(np.abs(detail) > threshold), (51, 51), 0)
    return frame + near_edge * ((frame + 0.5 * detail).clip(0, 255) - frame)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_an_unsharp_mask_is_opencvs(runner, dtype):
    clip = (PICTURES[:2, :, :40, :60] // 2).to(torch.float32)
    given = clip.to(dtype) if dtype is torch.uint8 else clip / 255
    ours = as_array(runner([ca.UnsharpMask()], given) * (1 if dtype is torch.uint8 else 255))
    wanted, missed = (np.stack([_unsharp(f, at) for f in as_array(clip)]) for at in (10, 20))
    assert np.abs(ours - wanted).max() < (1.5 if dtype is torch.uint8 else 0.05)
    assert np.abs(ours - missed).max() > 3


@pytest.mark.parametrize("scope", [ca.Compose, ca.PerFrame])
def test_steps_around_an_unsharp_mask_change_none_of_its_values(scope):
    before, after = ca.Resize(60), [ca.Crop(9, 9, 20, 20), ca.PickFrames([3, 1, 3])]
    sharp = ca.UnsharpMask(9)(before(PICTURES))
    fused = ca.Compose([before, scope([ca.UnsharpMask(9)]), *after])
    assert torch.equal(fused(PICTURES), ca.Compose(after)(sharp))
    assert torch.equal(fused([PICTURES, PICTURES.flip(0)])[0], fused(PICTURES))


def _kernels(step, frames=1, seed=0):
    """What a point of light becomes."""
    point = torch.zeros(frames, 1, 45, 45, dtype=torch.float64)
    point[:, :, 22, 22] = 1
    return step(point, seed=seed)[:, 0, 17:28, 17:28].numpy()


def test_each_kind_of_kernel_has_its_formula():
    radius = np.hypot(*np.mgrid[-5:6, -5:6]).clip(1e-9)

    def assert_is_one_of(kind, shapes):
        (kernel,) = _kernels(ca.RandomKernelBlur(11, 2, kinds=kind, cutoff=1.3))
        errors = [np.abs(kernel - shape / shape.sum()).max() for shape in shapes]
        assert min(errors) < 2e-5

    squared, powers = (radius / 2) ** 2, np.linspace(0.5, 4, 7001)
    assert_is_one_of("iso", [np.exp(-squared / 2)])
    assert_is_one_of("aniso", [np.exp(-squared / 2)])
    assert_is_one_of("generalized_iso", [np.exp(-(squared**b) / 2) for b in powers])
    assert_is_one_of("plateau_iso", [1 / (1 + squared**b) for b in powers if 1 <= b <= 2])
    assert_is_one_of("sinc", [special.j1(1.3 * radius) / radius])


def test_a_kernel_walks_only_if_asked_to():
    still, walking = (_kernels(ca.RandomKernelBlur(11, kinds="aniso", walk=w), 3) for w in (0, 1))
    assert (still == still[0]).all()
    assert 0 < np.abs(walking[1] - walking[0]).max() < 0.3 * walking[0].max()


@pytest.mark.parametrize("kind", [ca.GaussianNoise, lambda **given: ca.PoissonNoise(p=1, **given)])
def test_grey_noise_is_the_first_channels_in_all(runner, kind):
    flat = torch.full((2, 3, 8, 20), 128, dtype=torch.uint8)
    grey, colour = (runner([kind(grey=share)], flat, seed=1) for share in (1, 0))
    assert torch.equal(grey, colour[:, :1].expand_as(grey))
    assert not torch.equal(grey, colour)


def test_walking_noise_is_new_on_each_frame_and_keeps_to_its_range():
    flat = torch.full((30, 1, 60, 60), 0.5)
    noisy = ca.GaussianNoise(sigma=(0.02, 0.06), walk=0.01)(flat, seed=0).flatten(1)
    assert torch.corrcoef(noisy).fill_diagonal_(0).abs().max() < 0.1
    sigmas = noisy.std(1)
    assert 0.019 < sigmas.min() < sigmas.max() - 0.01 < 0.053
    assert sigmas.diff().abs().max() < 0.013


@pytest.mark.parametrize("codec", ["h264", "mpeg4"])
def test_fewer_bits_give_larger_errors(codec):
    clip = ca.Resize((64, 96))(noise(6, 1, 32, 48)).expand(-1, 3, -1, -1)
    steps = [ca.VideoCompression(p=1, codec=codec, bitrate=bits, fps=1) for bits in (1500, 100_000)]
    poor, good = ((step(clip).float() - clip).abs().mean() for step in steps)
    assert poor > 1.5 * good > 0
