"""What only a real card can show. Plain pytest passes it by; `make gpu-check` names it."""

import pytest
import torch

import clipaug as ca
from tests.support.clips import MEAN, STD, noise

AUG = ca.Compose(
    [ca.RandomResizedCrop(224), ca.RandomHorizontalFlip(), ca.ToTensor(), ca.Normalize(MEAN, STD)]
)
ONE_LEVEL = 1 / 255 / min(STD) + 1e-4


@pytest.fixture(scope="module")
def batch():
    return noise(6, 4, 3, 360, 640).cuda()


def test_auto_uses_triton_and_matches_torch(batch):
    assert ca.explain(AUG, batch).backend == "triton"
    wanted = ca.Compose([AUG], backend="torch")(batch, seed=0)
    assert (AUG(batch, seed=0) - wanted).abs().max() <= ONE_LEVEL


@pytest.mark.parametrize("backend", ["triton", "torch"])
def test_no_host_sync(batch, backend):
    pipeline = ca.Compose([ca.Pad(4, 0, "reflect"), ca.Pad(2, (1, 2, 3)), AUG], backend=backend)
    pipeline(batch)
    torch.cuda.set_sync_debug_mode("error")
    try:
        result = pipeline(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert result.isfinite().all()


def test_new_sizes_and_draws_compile_nothing(batch):
    from clipaug.backends.triton.kernel import resample

    def compiled():
        return sum(len(cache[0]) for cache in resample.device_caches.values())

    AUG(batch)
    before = compiled()
    for size in (1, 16, 17, 300):
        AUG([batch[0, :1, :, :size, :size], batch[1, :1]])
    assert compiled() == before > 0


def test_calls_queued_on_a_busy_stream_keep_their_tables(batch):
    pipeline = ca.Compose([ca.Resize(300), AUG])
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
