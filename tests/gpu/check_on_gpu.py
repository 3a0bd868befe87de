"""What only a real card can show. Plain pytest passes it by; `make gpu-check` names it."""

from contextlib import contextmanager

import pytest
import torch

import clipaug as ca
from tests.gpu.pipelines import MIXING, ON_ONE_CLIP
from tests.gpu.targets import TARGET_STEPS, with_targets
from tests.support.clips import MEAN, STD, noise

AUG = ca.Compose(
    [ca.RandomResizedCrop(224), ca.RandomHorizontalFlip(), ca.ToTensor(), ca.Normalize(MEAN, STD)]
)
EVERYTHING = ca.Compose([ca.RandAugment(), *ON_ONE_CLIP, AUG, *MIXING])
ONE_LEVEL = 1 / 255 / min(STD) + 1e-4


@contextmanager
def syncs_refused():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.fixture(scope="module")
def batch():
    return noise(6, 4, 3, 360, 640).cuda()


def test_auto_uses_triton_and_matches_torch(batch):
    assert ca.explain(AUG, batch).backend == "triton"
    wanted = ca.Compose([AUG], backend="torch")(batch, seed=0)
    assert (AUG(batch, seed=0) - wanted).abs().max() <= ONE_LEVEL


@pytest.mark.parametrize("backend", ["triton", "torch"])
@pytest.mark.parametrize("last", [AUG, EVERYTHING])
def test_no_host_sync(batch, backend, last):
    pipeline = ca.Compose([ca.Pad(4, 0, "reflect"), ca.Pad(2, (1, 2, 3)), last], backend=backend)
    pipeline(batch, seed=0)  # a kernel's first use checks it, and that syncs
    with syncs_refused():
        result = pipeline(batch, seed=0)
    assert result.isfinite().all()


@pytest.mark.parametrize("mixing", [ca.MixUp, ca.CutMix])
def test_mixing_clips_and_labels_does_not_sync(batch, mixing):
    sample = batch, torch.arange(len(batch), device="cuda")
    ours, theirs = (ca.Compose([mixing(num_classes=6)], backend=b) for b in ("triton", "torch"))
    ours(sample, seed=0)
    with syncs_refused():
        result = ours(sample, seed=0)
    assert all(map(torch.equal, result, theirs(sample, seed=0)))


def test_targets_match_the_cpu_and_do_not_sync():
    clips, pipeline = noise(4, 5, 3, 24, 32), ca.Compose(TARGET_STEPS)
    wanted, sample = pipeline(with_targets(clips), seed=0), with_targets(clips.cuda())
    pipeline(sample, seed=0)
    with syncs_refused():
        result = pipeline(sample, seed=0)
    for key in wanted.keys() - {"video"}:
        gaps = (result[key].data.cpu().double() - wanted[key].data.double()).abs()
        # A sample within 0.01 of a pixel's edge may fall on either side of it.
        assert (gaps > 0.05).double().mean() <= 0.04, key


def test_targets_pin():
    targets = [*with_targets(noise(2, 3, 3, 8, 8)).values()][1:]
    assert all(target.pin_memory().data.is_pinned() for target in targets)


def test_new_sizes_and_draws_compile_nothing(batch):
    from clipaug.backends.triton import kernels as k

    def compiled():
        launched = k.write, k.convolve_down, k.add_to_totals, k.finish_statistics
        return [sum(len(cache[0]) for cache in each.device_caches.values()) for each in launched]

    EVERYTHING(batch)
    before = compiled()
    for size in (3, 16, 17, 300):
        EVERYTHING([batch[0, :1, :, :size, :size], batch[1, :1]])
    AUG(batch[0, :1, :, :1, :1])
    assert compiled() == before
    assert all(before)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_racing_tiles_give_the_same_bits_every_time(batch, dtype):
    pipeline = ca.Compose([ca.ToDtype(dtype, scale=True), *ON_ONE_CLIP], backend="triton")
    first = pipeline(batch, seed=0)
    assert all(torch.equal(pipeline(batch, seed=0), first) for _ in range(20))


def test_calls_queued_on_a_busy_stream_keep_their_tables(batch):
    pipeline = ca.Compose([ca.Resize(300), EVERYTHING])
    wanted = [pipeline(batch, seed=seed) for seed in range(20)]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        results = [pipeline(batch.clone(), seed=seed) for seed in range(20)]
    torch.cuda.synchronize()
    assert all(map(torch.equal, results, wanted))


def test_offsets_past_two_to_the_31():
    clip = torch.zeros(3, 3, 16384, 16384, dtype=torch.uint8, device="cuda")
    clip[-1, -1, -1, 0] = 7
    result = ca.functional.hflip(clip)
    assert (result[-1, -1, -1, -1], result.max()) == (7, 7)
