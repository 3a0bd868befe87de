"""The torch backend gives the same bytes whichever form it resizes them in."""

import pytest
import torch

import clipaug as ca
from tests.support.clips import as_images, noise


def forms(clip):
    packed = clip.contiguous(memory_format=torch.channels_last)
    four = torch.cat([clip, clip[:, :1]], 1).contiguous(memory_format=torch.channels_last)
    # The last three of four channels have no spare byte after the very last pixel.
    return [
        packed,
        four[:, :3],
        four.roll(1, 1).permute(0, 2, 3, 1).contiguous().movedim(3, 1)[:, 1:],
    ]


@pytest.mark.parametrize("size", [(5, 7), (30, 4), (4, 30), (1, 1), (13, 1)])
@pytest.mark.parametrize("region", [(0, 0, 13, 18), (2, 3, 11, 9), (12, 17, 1, 1), (1, 5, 9, 3)])
def test_planar_packed_and_pillow_agree(region, size):
    clip = noise(2, 3, 13, 18)
    aug = ca.Compose([ca.Crop(*region), ca.Resize(size), ca.ToImage()], backend="torch")
    wanted = aug(clip)
    assert (wanted - aug(clip.float()).round()).abs().max() <= 1
    for given in [*forms(clip), as_images(clip)]:
        assert torch.equal(aug(given), wanted)
