"""A step on a lazy or large clip costs by the frames and the region that are kept."""

import random
import re
import subprocess
import sys
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import clipaug as ca
from clipaug.plan import drawing
from clipaug.plan.ops import Crop
from tests.support.catalogue import EXAMPLES, dtypes_for
from tests.support.clips import noise

DOCS = (Path(__file__).parents[1] / "docs/semantics.md").read_text()


def exceptions(row):
    """The steps that the docs name as needing all frames, or the whole frame."""
    return set(re.findall(r"`ca\.(\w+)`", re.search(rf"^\| {row} \|.*", DOCS, re.MULTILINE)[0]))


class Counting(ca.LazyClip):
    """Any number of different frames. It counts the values that it decodes, and those held."""

    def __init__(self, frames, height, width, dtype=torch.uint8):
        self._spec = ca.Spec(frames, 3, height, width, dtype)
        self.picture = noise(3, height, width, dtype=dtype).numpy()
        self.frames, self.values, self.alive, self.most_alive = [], 0, [], 0

    spec = property(lambda self: self._spec)

    def _decode(self, frames, region):
        top, bottom, left, right = region
        part = self.picture[:, top:bottom, left:right]
        decoded = [part / (1 + frame % 7) for frame in frames]
        decoded = [frame.astype(part.dtype) for frame in decoded]
        self.frames += frames
        self.values += part.size * len(frames)
        self.alive = [ref for ref in self.alive if ref() is not None] + [*map(weakref.ref, decoded)]
        self.most_alive = max(self.most_alive, len(self.alive))
        return decoded


class Allocations(TorchDispatchMode):
    """`largest` is NumPy's peak or torch's largest new storage, in bytes."""

    largest = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        given = {t.untyped_storage().data_ptr() for t in tree_leaves(args) if torch.is_tensor(t)}
        for tensor in filter(torch.is_tensor, tree_leaves(result)):
            if tensor.untyped_storage().data_ptr() not in given:
                self.largest = max(self.largest, tensor.untyped_storage().nbytes())
        return result

    def of(self, function, *given, **options):
        function(*given, **options)  # which imports what it needs
        tracemalloc.start()
        try:
            with self:
                function(*given, **options)
            return max(self.largest, tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()


@pytest.fixture(autouse=True)
def no_pool(monkeypatch):
    """So that tracemalloc sees all that the native backend takes."""
    monkeypatch.setattr("clipaug.backends.native.memory.SMALLEST_POOLED", 1 << 60)


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr("clipaug.compiler.builder._MOST_DECODED_BYTES", 0)
    monkeypatch.setattr("clipaug.compiler.builder._PART_BYTES", 3 * 3 * 48 * 64)


def needs_all_frames(step):
    return getattr(step, "statistics", None) == "clip" or name(step) in exceptions("All frames")


def name(step):
    return type(step).__name__


def given(step, clip):
    if isinstance(step, ca.MixUp | ca.CutMix):
        return [clip, clip], torch.tensor([0, 1])
    return (clip, 1) if isinstance(step, ca.Only) else (clip,)


# LinearTransformation's example has one size, and RandomIoUCrop needs boxes. It is a crop.
# Nothing can follow ToPatches.
_APART = ca.LinearTransformation | ca.RandomIoUCrop | ca.ToPatches
STEPS = [
    *(s for s in EXAMPLES if not isinstance(s, _APART)),
    ca.ColorJitter(0.4, 0.4, 0.4, 0.1),
    ca.RandomEqualize(1),
    ca.AugMix(all_ops=False),
    ca.PerFrame(ca.GaussianNoise()),
    ca.Compose([ca.GaussianNoise(), ca.JPEG(50)]),
    ca.Compose([ca.GaussianBlur(5), ca.ElasticTransform(9.0, 1.0), ca.RandomVerticalFlip(1)]),
]
each_step = pytest.mark.parametrize("step", STEPS, ids=name)


def dtype_for(step):
    return dtypes_for(step)[0]


def count_of(result):
    return len(result) if type(result) is tuple else 1


@each_step
def test_only_the_frames_that_are_kept_are_read(step):
    clip = Counting(400, 16, 12, dtype_for(step))
    aug = ca.Compose([step, ca.CenterTemporalCrop(2), ca.ToImage()])
    result = aug(*given(step, clip), seed=0)
    assert (len(set(clip.frames)) > 2 * count_of(result)) == needs_all_frames(step)


FRAME = 3 * 480 * 640


@pytest.mark.parametrize("step", [*STEPS, ca.Resize(400), ca.RandomResizedCrop(300)], ids=name)
def test_only_the_region_that_is_kept_is_read_and_computed(step):
    clip, aug = Counting(4, 480, 640, dtype_for(step)), ca.Compose([step, ca.Crop(0, 0, 1, 1)])

    def share_read(seed):
        clip.frames, clip.values = [], 0
        aug(*given(step, clip), seed=seed)
        return clip.values / len(clip.frames) / FRAME

    if name(step) in exceptions("The whole frame"):
        assert any(share_read(seed) == 1 for seed in range(20))
        return
    plan = step.sample(*given(step, clip), seed=0)
    height, width = (plan[0] if type(plan) is list else plan).views[0].output_size
    allowed = 36 / (height * width) + 0.02  # a pixel of a small result stands for many
    assert share_read(0) <= allowed or name(step) in exceptions("A box around several regions")
    # A mask of patches is a result of its own, for the whole frame.
    if not isinstance(step, ca.TubeMask | ca.BlockMask):
        held = clip.read()
        assert Allocations().of(aug, *given(step, held), seed=0) < held[0].nbytes / 2


@each_step
def test_full_size_frames_are_held_a_few_at_a_time(step, everything_is_large):
    clip = Counting(24, 48, 64, dtype_for(step))
    aug = ca.Compose([step, ca.Resize((4, 4)), ca.ToImage()])
    result = aug(*given(step, clip), seed=0)
    held, decoded = clip.most_alive * clip.values / len(clip.frames), list(clip.frames)
    assert held <= 6 * 3 * 48 * 64 or needs_all_frames(step)
    assert len(decoded) == len(set(decoded)) * (2 if isinstance(step, ca.MixUp | ca.CutMix) else 1)
    torch.testing.assert_close(result, aug(*given(step, clip.read()), seed=0), rtol=0, atol=0)


def _random_steps(rand):
    pool = [
        *(ca.GaussianNoise(), ca.JPEG(60), ca.ElasticTransform(9.0, 1.0), ca.AugMix(3, 2, 1)),
        *(ca.PerFrame(ca.RandomHorizontalFlip()), ca.PerFrame(ca.AugMix(3, 1, 1))),
        *(ca.RandomTimeReversal(1), ca.RandomSpeed(), ca.RandomTemporalCrop(4, if_short="repeat")),
        *(ca.GaussianBlur(5), ca.RandomOcclusion(1, (3, 8)), ca.RandomEqualize(statistics="clip")),
        *(ca.RandomCrop(9, pad_if_needed=True), ca.RandomResizedCrop(11), ca.RandomVerticalFlip()),
    ]
    views = [ca.Views(ca.Compose(rand.sample(pool, 2)), 2), ca.SlowFastPathways(1), ca.Identity()]
    return rand.sample(pool, 3), [rand.choice(views), *rand.sample(pool, 1)]


@pytest.mark.parametrize("seed", range(60))
def test_working_in_parts_and_regions_changes_no_bit(seed, everything_is_large):
    before, after = _random_steps(random.Random(seed))
    clip, aug = Counting(8, 80, 96), ca.Compose([*before, *after])
    results = aug(clip, seed=seed)
    plan = aug.sample(clip, seed=seed)
    views = plan.views if type(results) is tuple else [plan]
    for result, view in zip(results if type(results) is tuple else [results], views, strict=True):
        wanted = clip.read()
        for op in view._ops:  # one at a time, so that nothing can be left out
            wanted = ca.apply(ca.Plan(ca.Spec(*wanted.shape, wanted.dtype), (op,)), wanted)
        assert torch.equal(result, wanted)


@pytest.mark.parametrize("flip", [0, 1])
@pytest.mark.parametrize(
    "step",
    [ca.JPEG(40), ca.RandomRotation(20, "bicubic", fill=9)]
    + [ca.ElasticTransform(20.0, 2.0, mode, fill=9) for mode in ("nearest", "bilinear", "bicubic")],
    ids=repr,
)
def test_a_crop_after_a_step_on_torch_is_that_part_of_the_whole(step, flip):
    clip, rand = noise(2, 3, 150, 203), random.Random(0)
    steps = [ca.RandomHorizontalFlip(flip), ca.RandomVerticalFlip(flip), step]
    whole = ca.Compose(steps, backend="torch")(clip, seed=0)
    corners = [(rand.randint(0, 140), rand.randint(0, 193)) for _ in range(20)]
    for top, left in [(0, 0), (140, 193), *corners]:
        part = ca.Compose([*steps, ca.Crop(top, left, 10, 10)], backend="torch")(clip, seed=0)
        assert torch.equal(part, whole[..., top : top + 10, left : left + 10])


def test_a_layout_before_the_shrinking_is_kept(everything_is_large):
    aug = ca.Compose([ca.ToLayout("CTHW"), ca.Resize((4, 5))])
    assert aug(Counting(24, 48, 64)).shape == (3, 24, 4, 5)


def test_views_that_pick_frames_of_a_long_clip_read_only_those():
    clip = Counting(20_000, 48, 64)
    ca.Compose([ca.Resize(8), ca.Views(ca.RandomTemporalCrop(4), 2)])(clip, seed=0)
    assert len(clip.frames) == 8


@pytest.mark.parametrize("scope", [ca.PerFrame, ca.Drift])
def test_only_the_frames_that_are_kept_are_drawn_for(scope, monkeypatch):
    steps = [
        scope([ca.RandomCrop(6), ca.ColorJitter(0.4)]),
        ca.GaussianNoise(),
        ca.RandomTimeReversal(1),
        ca.RandomTemporalCrop(5, 3),
    ]
    clip, boxes = noise(300, 3, 8, 8), ca.Boxes(torch.tensor([1.0, 2, 6, 7]).expand(300, 1, 4))
    aug, made, make = ca.Compose(steps), [], Crop.__init__
    result, moved = aug(clip, boxes, seed=3)
    with monkeypatch.context() as patch:
        patch.setattr(drawing, "_FEW_FRAMES", 1000)
        wanted, wanted_boxes = aug(clip, boxes, seed=3)
    assert torch.equal(result, wanted)
    assert torch.equal(moved.data, wanted_boxes.data)

    monkeypatch.setattr(Crop, "__init__", lambda *a, **k: made.append(1) or make(*a, **k))
    aug(Counting(108_000, 8, 8), seed=3)
    assert 5 <= len(made) < 20


def test_frames_that_differ_in_size_are_refused_in_a_long_clip_too():
    aug = ca.Compose([ca.PerFrame(ca.RandomResize(4, 30)), ca.RandomTemporalCrop(8)])
    with pytest.raises(ValueError, match=r"^PerFrame: frame 0 would be"):
        aug(Counting(300, 8, 8), seed=0)


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([ca.RandomResizedCrop(224), ca.ToTensor()], r"needs 81 GB.*ToTensor makes 108000x3x224"),
        ([ca.RandomEqualize(1, statistics="clip"), ca.Resize(8)], r"needs \d+ GB"),
    ],
)
def test_what_cannot_fit_is_refused_before_decoding(steps, message, monkeypatch):
    monkeypatch.setattr("clipaug.compiler.builder.physical_memory", lambda: 32e9)
    clip = Counting(108_000, 720, 1280)
    with pytest.raises(ValueError, match=message):
        ca.Compose(steps)(clip, seed=0)
    assert not clip.frames


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_running_out_of_memory_names_the_step_and_the_size(backend):
    script = f"""
import resource, torch, clipaug as ca
aug = ca.Compose([ca.RandomInvert(1), ca.Resize(16384, "nearest")], backend="{backend}")
ca.Resize(4)(clip := torch.zeros(2, 3, 8, 8, dtype=torch.uint8))
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
aug(clip)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    last = ended.stderr.splitlines()[-1]
    assert "memory" in last
    assert "Resize makes 2x3x16384x16384 uint8 (1,611 MB a clip)" in last


def test_views_have_a_limit():
    with pytest.raises(ValueError, match=r"^TenCrop: this would make 100,000 views.*of 10,000"):
        ca.Compose([ca.TenCrop(4)] * 7)(noise(1, 1, 8, 8))
    assert len(ca.Compose([ca.TenCrop(4)] * 2)(noise(1, 1, 8, 8))) == 100


def test_repeated_frames_are_held_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr("clipaug.compiler.builder._MOST_DECODED_BYTES", 10 * FRAME)
    monkeypatch.setattr("clipaug.compiler.builder._PART_BYTES", 2 * FRAME)
    steps = ca.RandomTemporalCrop(40, if_short="repeat"), ca.RandomErasing(1, value="random")
    aug, clip = ca.Compose([*steps, ca.Resize(8)]), Counting(2, 480, 640)
    assert Allocations().of(aug, clip, seed=0) < 20 * FRAME
    assert torch.equal(aug(clip, seed=0), aug(clip.read(), seed=0))


def test_views_with_a_callable_read_only_their_own_frames(monkeypatch):
    monkeypatch.setattr("clipaug.runtime.graph_breaks._MOST_SHARED_BYTES", 0)
    views = ca.Views(ca.Compose([ca.RandomTemporalCrop(4), torch.clone, ca.Resize(8)]), 2)
    aug, clip = ca.Compose([ca.RandomHorizontalFlip(1), views]), Counting(300, 16, 12)
    results = aug(clip, seed=0)
    assert len(clip.frames) == 8
    torch.testing.assert_close(results, aug(clip.read(), seed=0), rtol=0, atol=0)


def test_small_views_of_a_slow_step_cost_by_their_own_regions():
    aug, clip = ca.Compose([ca.ElasticTransform(9.0, 1.0), ca.FiveCrop(8)]), noise(1, 3, 480, 640)
    assert Allocations().of(aug, clip, seed=0) < FRAME / 2


@pytest.mark.parametrize("step", [ca.RandomResizedCrop(6), ca.PerFrame(ca.RandomCrop(6))], ids=name)
def test_a_lazy_mask_is_read_a_few_frames_at_a_time(step, tmp_path, monkeypatch):
    ids, clip = noise(20, 16, 12), noise(20, 3, 16, 12)
    np.save(tmp_path / "ids.npy", ids.numpy())
    lazy, counts = ca.open(tmp_path / "ids.npy", mask=True), []
    read, aug = lazy.read, ca.Compose([ca.RandomTimeReversal(1), ca.Pad(1), step])
    monkeypatch.setattr(lazy, "read", lambda frames: counts.append(len(frames)) or read(frames))
    monkeypatch.setattr("clipaug.targets.planes._PART_BYTES", 3 * 16 * 12)
    moved, wanted = (aug(clip, ca.Mask(given, fill=7), seed=0)[1] for given in (lazy, ids))
    assert torch.equal(moved.data, wanted.data)
    assert counts == [3] * 6 + [2]
