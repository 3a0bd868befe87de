"""What only a real card can show. Plain pytest passes it by; `make gpu-check` names it."""

from contextlib import contextmanager

import pytest
import torch

import clipaug as ca
from tests.gpu.pipelines import LONG_RESIZES, MIXING, ON_ONE_CLIP, sized
from tests.gpu.targets import TARGET_STEPS, with_targets
from tests.support.clips import MEAN, STD, noise

AUG = ca.Compose(
    [
        ca.RandomResizedCrop(sized(224, 16)),
        ca.RandomHorizontalFlip(),
        ca.ToTensor(),
        ca.Normalize(MEAN, STD),
    ]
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
    return noise(*sized((6, 4, 3, 360, 640), (3, 1, 3, 24, 40))).cuda()


def test_auto_uses_triton_and_matches_torch(batch):
    assert ca.explain(AUG, batch).backend == "triton"
    wanted = ca.Compose(AUG.transforms, backend="torch")(batch, seed=0)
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


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_racing_tiles_give_the_same_bits_every_time(batch, dtype):
    pipeline = ca.Compose([ca.ToDtype(dtype, scale=True), *ON_ONE_CLIP], backend="triton")
    first = pipeline(batch, seed=0)
    assert all(torch.equal(pipeline(batch, seed=0), first) for _ in range(sized(20, 1)))


def test_calls_queued_on_a_busy_stream_keep_their_tables(batch):
    pipeline = ca.Compose([ca.Resize(sized(300, 20)), EVERYTHING])
    seeds = range(sized(20, 1))
    wanted = [pipeline(batch, seed=seed) for seed in seeds]
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        results = [pipeline(batch.clone(), seed=seed) for seed in seeds]
    torch.cuda.synchronize()
    assert all(map(torch.equal, results, wanted))


def test_offsets_past_two_to_the_31():
    side = sized(16384, 16)
    clip = torch.zeros(3, 3, side, side, dtype=torch.uint8, device="cuda")
    clip[-1, -1, -1, 0] = 7
    result = ca.functional.hflip(clip)
    assert (result[-1, -1, -1, -1], result.max()) == (7, 7)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize(("source", "size"), LONG_RESIZES)
def test_torch_resizes_by_any_scale_with_gradients_and_no_sync(source, size, mode):
    resize = ca.Compose([ca.Resize(size, mode)], backend="torch", layout="TCHW")
    on_cpu = noise(1, 1, *source, dtype=torch.float32)
    on_cpu[..., source[1] // 2 :] = 0  # noise alone averages out
    clip = on_cpu.cuda().requires_grad_()
    with syncs_refused():
        result = resize(clip)
    assert (result.cpu() - resize(on_cpu)).abs().max() <= 1e-3
    result.sum().backward()
    assert clip.grad.sum().item() == pytest.approx(result.numel(), rel=1e-3)


def test_a_pipeline_that_draws_nothing_is_captured_and_replayed(batch):
    pipeline = ca.Compose([ca.Resize(20), ca.CenterCrop(16), *AUG.transforms[2:]])
    boxes = ca.Boxes(torch.tensor([9.0, 8, 30, 20]).repeat(*batch.shape[:2], 1, 1).cuda())
    on_torch, clips = ca.Compose([pipeline], backend="torch"), torch.zeros_like(batch)
    wanted, wanted_boxes = on_torch(batch, boxes)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result, moved_boxes = pipeline(clips, boxes)
    clips.copy_(batch)
    graph.replay()
    assert torch.equal(result, wanted)
    torch.testing.assert_close(moved_boxes.data, wanted_boxes.data)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize(
    ("pipeline", "cause"),
    [
        (AUG, "random draw"),
        (ca.Compose([ca.Resize(20)], backend="triton"), "tables"),
        (ca.PadBatch(8), "host memory"),
    ],
)
def test_what_a_graph_would_replay_wrongly_is_refused(batch, pipeline, cause):
    pipeline(batch)
    with (
        pytest.raises(ValueError, match=f"CUDA graph.*{cause}"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        pipeline(batch)
    assert torch.equal(ca.functional.hflip(batch), batch.flip(-1))  # the card is still usable
