"""Real footage, as a ragged batch with a draw for each clip, through the compiled kernels."""

import numpy as np
import pytest
import torch
from PIL import Image

import clipaug as ca
from benchmarks.workloads import WORKLOADS
from tests.support import runners
from tests.support.steps import assert_same, assert_within
from tests.test_fusion import split_plan

SEEDS = [3, 4, 5]


@pytest.fixture(params=[name for name in runners.NAMES if name.startswith("triton")])
def runner(request, monkeypatch, tmp_path_factory):
    return runners.prepare(request.param, monkeypatch, tmp_path_factory)


@pytest.fixture(scope="module")
def clips(media):
    """Three sizes. Decoders give packed pixels, and the last clip is planar."""
    paths = sorted((media / "bedroom").glob("*.jpg"))[::10]
    frames = torch.from_numpy(np.stack([Image.open(path) for path in paths])).movedim(-1, 1)
    return [frames[:2], frames[2:4, :, 41:, 103:744], frames[4:6, :, 200:451, :333].contiguous()]


@pytest.mark.parametrize("name", ["kinetics-256", "contrastive"])
def test_each_op_matches_torch_and_the_batch_matches_the_ops(runner, clips, name, monkeypatch):
    # As on a card. On the CPU, torch rounds between the two passes of a resize of bytes.
    monkeypatch.setattr("clipaug.backends.torch.geometry._filters_bytes", lambda *_: False)
    pipeline = WORKLOADS[name].pipeline(ca)
    batch = runner(pipeline.transforms, clips, seeds=SEEDS)
    for clip, seed, fused in zip(clips, SEEDS, batch, strict=True):
        rest = pipeline.sample(clip, seed=seed)
        while rest._ops:
            op, rest = split_plan(rest, 1)
            wanted, clip = ca.apply(op, clip, backend="torch"), runner.apply(op, clip)
            assert_within(clip, wanted, 1e-4, str(op))
        assert_same(fused, clip)
