"""What every exported transform promises, on every backend."""

import copy
import pickle

import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug.plan import ops
from tests.support.catalogue import EXAMPLES, OPAQUE, WITH_TENSOR, clip_for, dtypes_for, sample_for
from tests.support.steps import assert_within, spec_of

every_transform = pytest.mark.parametrize("transform", EXAMPLES, ids=lambda t: type(t).__name__)

FRAMES_DIFFER = ca.GaussianNoise | ca.PerFrame | ca.Drift | ca.RandomCornerZoom | ca.RandomOcclusion
FRAMES_DIFFER |= ca.PoissonNoise | ca.JPEG | ca.RandomKernelBlur | ca.RandomResample  # they walk
DRAWS_FOR_BATCH = ca.PerBatch | ca.MixUp | ca.CutMix
SIZES_DIFFER = (ca.RandomResize | ca.RandomShortestSize | ca.ScaleJitter) | (
    ca.RandomSizeCrop | ca.RandomIoUCrop | ca.RandomZoomOut | ca.RandomRescale | ca.RandomRotate90
)
SIZES_DIFFER |= ca.RandomResample
NO_GRADIENT = (
    ca.JPEG
    | ca.VideoCompression
    | ca.CLAHE
    | ca.ToPILImage
    | ca.RandomEqualize
    | ca.RandomPosterize
)
EXACT = ops.Crop | ops.Flip | ops.Pad | ops.PickFrames | ops.Erase
RESAMPLING = ops.Resize | ops.Affine | ops.Perspective | ops.FieldOp


def _tensors(result):
    """Each view and mask of a batch's result, with clips and time as its first two axes."""
    parts = result if type(result) is tuple else [result]
    return [p.cpu() if torch.is_tensor(p) else torch.from_numpy(np.array(p)) for p in parts]


def _call(transform, batch, backend="auto", seed=0):
    step = ca.PerBatch(transform) if isinstance(transform, SIZES_DIFFER) else transform
    return _tensors(ca.Compose([step], backend=backend)(sample_for(transform, batch), seed=seed)[0])


def _plans(transform, batch, seed):
    return transform.sample(sample_for(transform, batch), seed=seed)


def _same(ones, others):
    return all(torch.equal(one, other) for one, other in zip(ones, others, strict=True))


def _apply(op, batch, backend):
    plan = ca.Plan(spec_of(batch[0]), (op,))
    return _tensors(ca.apply(plan, sample_for(None, batch), backend=backend)[0])[0]


def _assert_op_agrees(op, result, wanted):
    nearest = getattr(op, "interpolation", "").startswith("nearest")
    if nearest and not isinstance(op, ops.Resize):
        # A sample within 0.01 of a pixel's edge may fall on either side of it.
        assert (result != wanted).float().mean() <= 0.04, op
    elif nearest or isinstance(op, EXACT):
        assert_within(result, wanted, 0, op)
    else:
        assert_within(result, wanted, 1e-3 if isinstance(op, RESAMPLING) else 1e-4, op)


def _assert_parity(runner, chain, batch):
    """Each op gets what the torch backend made of the ops before it."""
    for op in chain:
        wanted = _apply(op, batch, "torch")
        if isinstance(op, ops.Unsharp):  # whose threshold would turn a rounding into a step
            _assert_parity(runner, [op.blur], batch)
        elif isinstance(op, ops.EachFrame) and [*map(type, op.chains[0])] == [ops.Resize] * 2:
            for frame, own in enumerate(op.chains):  # each resize rounds
                _assert_parity(runner, own, batch[:, frame : frame + 1])
        elif isinstance(op, ops.Views | ops.Blend):
            for own in op.chains[-2:] if runner.is_slow else op.chains:
                _assert_parity(runner, own, batch)
        else:
            _assert_op_agrees(op, _apply(op, runner.place(batch), runner.backend), wanted)
        batch = wanted


def _acting_seeds(transform, batch):
    """Seeds for which the first clip's plan does something, if any does."""
    if isinstance(transform, OPAQUE):
        return [0]
    return [seed for seed in range(8) if _plans(transform, batch, seed)[0]._ops] or [0]


def test_the_catalogue_is_complete():
    exported = {getattr(ca, name) for name in ca.__all__}
    transforms = {
        kind for kind in exported if isinstance(kind, type) and issubclass(kind, ca.Transform)
    }
    assert transforms - {ca.Transform} == {type(example) for example in EXAMPLES}


@every_transform
def test_contract(runner, transform):
    for dtype in dtypes_for(transform)[: 1 if runner.is_slow else None]:
        clip = clip_for(transform, dtype)
        batch = torch.stack([clip, clip.flip(1, 2)])
        if runner.is_slow and not isinstance(transform, DRAWS_FOR_BATCH):
            batch = batch[:1]
        for seed in _acting_seeds(transform, batch)[: 1 if runner.is_slow else 2]:
            if not isinstance(transform, OPAQUE):
                _assert_parity(runner, _plans(transform, batch, seed)[0]._ops, batch)

        still = runner.place(batch[:, :1].expand_as(batch).clone())
        before = still.clone()
        results = _call(transform, still, runner.backend, seed)
        assert torch.equal(still, before)
        stays_still = all(torch.equal(each, each[:, :1].expand_as(each)) for each in results)
        if not isinstance(transform, ca.ToPatches):  # whose rows are no frames
            assert stays_still != isinstance(transform, FRAMES_DIFFER)
        if not runner.is_slow:
            assert _same(results, _call(transform, still, runner.backend, seed))


@pytest.mark.parametrize(
    ("op", "near_miss"),
    [
        (ops.Colours((("brightness", 1.2),)), ops.Colours((("brightness", 1.22),))),
        (
            ca.RandomRotation((30, 30)).sample(clip_for(None))._ops[0],
            ca.RandomRotation((32, 32)).sample(clip_for(None))._ops[0],
        ),
    ],
)
def test_parity_rejects_a_near_miss(op, near_miss):
    batch = clip_for(None)[None]
    with pytest.raises(AssertionError):
        _assert_op_agrees(op, _apply(near_miss, batch, "torch"), _apply(op, batch, "torch"))


@every_transform
def test_the_clips_of_a_batch_draw_for_themselves(transform):
    batch = clip_for(transform).expand(12, -1, -1, -1, -1)
    if isinstance(transform, SIZES_DIFFER):
        assert len({plan.output_size for plan in _plans(transform, batch, 0)}) > 1
        return
    results = _call(transform, batch)
    differ = not all((each == each[0]).all() for each in results)
    assert differ == (
        transform._pipeline().is_random and not isinstance(transform, DRAWS_FOR_BATCH)
    )
    if differ:
        alone = ca.Compose([transform])(sample_for(transform, batch[7]), seed=(0, 7))[0]
        alone = alone if type(alone) is tuple else [alone]
        assert _same([each[7] for each in results], alone)
        assert not _same(results, _call(transform, batch, seed=1))


@every_transform
def test_round_trips(transform):
    clip = clip_for(transform)
    batch = torch.stack([clip, clip.flip(1, 2)])
    wanted = _call(transform, batch, seed=3)
    twins = [pickle.loads(pickle.dumps(transform)), copy.deepcopy(transform)]
    if not isinstance(transform, WITH_TENSOR | ca.LinearTransformation | ca.OnBatch):  # no code
        twins.append(eval(repr(transform), {**vars(ca), "torch": torch}))
    for twin in twins:
        assert repr(twin) == repr(transform)
        assert _same(_call(twin, batch, seed=3), wanted)
    if not isinstance(transform, OPAQUE | SIZES_DIFFER):
        plans = pickle.loads(pickle.dumps(_plans(ca.Compose([transform]), batch, 3)))
        assert _same(_tensors(ca.apply(plans, sample_for(None, batch))[0]), wanted)


@pytest.mark.parametrize(
    "transform",
    [each for each in EXAMPLES if not isinstance(each, NO_GRADIENT)],
    ids=lambda each: type(each).__name__,
)
def test_gradients_flow(transform):
    batch = clip_for(transform, torch.float32).repeat(4, 1, 1, 1, 1).requires_grad_()
    result = _call(transform, batch, "torch")[0]
    (gradient,) = torch.autograd.grad(result.float().square().sum(), batch)
    assert gradient.isfinite().all()
    assert gradient.any()
