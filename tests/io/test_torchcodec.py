"""A torchcodec decoder as a source."""

import pickle

import pytest
import torch
from torch.utils.data import DataLoader
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

import clipaug as ca


@pytest.mark.parametrize("order", ["NCHW", "NHWC"])
def test_frames_are_the_decoders_own(video, order):
    clip, wanted = ca.open(VideoDecoder(video, dimension_order=order)), VideoDecoder(video)[:]
    assert (len(clip), clip.size, clip.fps) == (60, (48, 64), 25)
    assert torch.equal(clip.read([59, 3, 3]), wanted[[59, 3, 3]])
    aug = ca.Compose([ca.RandomTemporalCrop(4, stride=3), ca.RandomResizedCrop(24)])
    assert torch.equal(aug(clip.between(1, 2), seed=0), aug(wanted[25:50], seed=0))


def test_its_own_transforms_set_the_size(video):
    clip = ca.open(VideoDecoder(video, transforms=[v2.Resize((24, 40))]))
    assert clip.size == clip[0].shape[1:] == (24, 40)


def test_it_stays_in_its_process(video):
    clip = ca.open(VideoDecoder(video))
    with pytest.raises(TypeError, match="only in the process that made it"):
        pickle.dumps(clip)
    forking = {"num_workers": 1, "multiprocessing_context": "fork"}
    samples = iter(DataLoader([clip], batch_size=None, collate_fn=ca.LazyClip.read, **forking))
    with pytest.raises(RuntimeError, match="only in the process that made it"):
        next(samples)
    assert list(samples) == []  # which ends the worker
