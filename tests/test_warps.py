"""Warps that land on whole pixels copy them."""

import pytest
import torch

import clipaug as ca
from tests.support.clips import noise


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_whole_pixel_warps_are_exact(runner, interpolation, dtype):
    clip = noise(1, 3, 17, 11, dtype=dtype)
    assert torch.equal(runner([ca.RandomAffine(0, interpolation=interpolation)], clip), clip)
    assert torch.equal(runner([ca.RandomPerspective(0, 1, interpolation)], clip), clip)
    quarter = ca.RandomRotation((90, 90), interpolation, expand=True)
    if dtype is torch.uint8:  # on floats it has the bound of any other turn
        assert torch.equal(runner([quarter], clip), clip.rot90(1, (2, 3)))

    plan = ca.RandomAffine(0, (0.3, 0.3), interpolation=interpolation).sample(clip, seed=1)
    x, y = plan.matrix[0, :2, 2].round().int().tolist()
    assert x or y
    assert torch.equal(runner.apply(plan, clip), torch.nn.functional.pad(clip, (x, -x, y, -y)))


def test_what_was_cropped_away_does_not_return(runner):
    clip = torch.full((1, 3, 20, 20), 255, dtype=torch.uint8)
    clip[..., 5:15, 5:15] = 0
    assert not runner([ca.CenterCrop(10), ca.RandomRotation((45, 45), "bicubic")], clip).any()
