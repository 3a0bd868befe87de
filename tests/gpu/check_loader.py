"""ClipLoader on a real card. Plain pytest passes it by; `make gpu-check` names it."""

import pytest
import torch
from torch.utils.data import TensorDataset

import clipaug as ca
from tests.gpu.pipelines import sized
from tests.loader.common import Calling, ways
from tests.support.clips import MEAN, STD, noise

CROP = [ca.RandomResizedCrop(sized(112, 8)), ca.RandomHorizontalFlip()]
AUG = ca.Compose([*CROP, ca.ToTensor(), ca.Normalize(MEAN, STD)])
ONE_LEVEL = 1 / 255 / min(STD) + 1e-4
COUNT, FRAMES, HEIGHT, WIDTH = sized((48, 4, 128, 170), (4, 1, 12, 17))
CLIPS = TensorDataset(noise(COUNT, FRAMES, 3, HEIGHT, WIDTH), torch.arange(COUNT))
BUSY = 50_000_000  # cycles, in which the host makes many batches


def _loader(dataset, transform, **options):
    return ca.ClipLoader(dataset, transform, batch_size=2, shuffle=True, seed=0, **options)


def _check(batches, dataset, transform, tolerance):
    wanted = _loader(dataset, transform, num_workers=0)
    for (clips, labels), (right, right_labels) in zip(batches, wanted, strict=True):
        assert clips.is_cuda
        assert labels.is_cuda
        torch.testing.assert_close(clips.cpu(), right, rtol=0, atol=tolerance)
        torch.testing.assert_close(labels.cpu(), right_labels)


@ways("inline", "threads", "processes", "persistent")
@pytest.mark.parametrize("split", ["auto", 0, 1, None])
def test_mixed_sizes_and_mixing_match_the_cpu(way, split):
    def sample(index):
        return noise(FRAMES, 3, sized(100, 10) + 9 * index, WIDTH, seed=index), index

    sizes = Calling(sample, sized(12, 4))
    mixing = ca.Compose([*AUG.transforms, ca.MixUp(num_classes=12)])
    with _loader(sizes, mixing, device="cuda", split=split, **way) as loader:
        _check(loader, sizes, mixing, 2 * ONE_LEVEL)


@ways()
@pytest.mark.parametrize("transform", [None, AUG])
@pytest.mark.parametrize("own_stream", [False, True])
def test_a_slow_consumer_sees_no_buffer_reused(way, transform, own_stream):
    """The host drops each batch long before the GPU reads it, and uploads go on meanwhile."""
    list(_loader(CLIPS, transform, device="cuda", num_workers=0))  # compiling would sync
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        copies = []
        for batch in _loader(CLIPS, transform, device="cuda", **way):
            torch.cuda._sleep(BUSY)
            copies.append([each.clone() for each in batch])
    torch.cuda.synchronize()
    _check(copies, CLIPS, transform, ONE_LEVEL if transform else 0)


@ways()
def test_slow_copies_are_awaited_and_keep_their_pinned_memory(way, monkeypatch):
    from clipaug.data.loader import batches as moving

    def slowly(*arguments, moved=moving.moved, **options):
        torch.cuda._sleep(BUSY)
        return moved(*arguments, **options)

    monkeypatch.setattr(moving, "moved", slowly)
    loader = _loader(CLIPS, None, device="cuda", **way)
    _check([[each.clone() for each in batch] for batch in loader], CLIPS, None, 0)


@ways()
def test_an_epoch_does_not_sync(way):
    list(_loader(CLIPS, AUG, device="cuda", **way))
    torch.cuda.set_sync_debug_mode("error")
    try:
        batches = list(_loader(CLIPS, AUG, device="cuda", **way))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    _check(batches, CLIPS, AUG, ONE_LEVEL)


@pytest.mark.parametrize("transform", [None, AUG])
def test_data_on_the_gpu_stays_there(transform):
    loader = _loader(TensorDataset(*(each.cuda() for each in CLIPS.tensors)), transform)
    assert loader.setup.num_workers == 0
    _check(loader, CLIPS, transform, ONE_LEVEL if transform else 0)


def test_later_epochs_reserve_no_more_memory():
    loader, reserved = _loader(CLIPS, AUG, device="cuda", num_workers=0), []
    for _ in range(sized(12, 2)):
        for _batch in loader:
            torch.cuda.synchronize()
        reserved.append(torch.cuda.memory_reserved())
    assert reserved[-1] == reserved[len(reserved) // 2]
