"""The same bits from every instruction set, thread count and size of result."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import clipaug as ca
from clipaug.backends.native import INSTRUCTION_SETS
from tests.support import runners
from tests.support.chains import random_plan
from tests.support.clips import MEAN, STD, noise, random_clip
from tests.support.steps import assert_same


@pytest.mark.parametrize("name", [name for name in runners.NAMES if name.startswith("native")])
def test_instruction_sets_agree(name, tmp_path_factory):
    for seed in range(150):
        rand = random.Random(seed)
        clip = random_clip(rand)
        plan = random_plan(rand, clip, 150)
        results = []
        for each in (name, "native-portable"):
            with pytest.MonkeyPatch.context() as patch:
                results.append(runners.prepare(each, patch, tmp_path_factory).apply(plan, clip))
        assert_same(*results, f"seed {seed}: {plan}")


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_large_results_equal_small_ones(monkeypatch, isa, threads):
    clip = noise(5, 3, 300, 1900)
    steps = [ca.Resize((211, 1501)), ca.Pad((3, 40), 7), ca.ToTensor(), ca.Normalize(MEAN, STD)]
    monkeypatch.setenv("CLIPAUG_THREADS", "1")
    pieces = [
        ca.Compose([*steps, ca.Crop(0, left, 291, 137)])(clip) for left in range(0, 1507, 137)
    ]
    monkeypatch.setenv("CLIPAUG_THREADS", str(threads))
    monkeypatch.setenv("CLIPAUG_ISA", isa)
    assert torch.equal(ca.Compose(steps)(clip), torch.cat(pieces, dim=-1))


def test_callers_on_several_threads(monkeypatch):
    monkeypatch.setenv("CLIPAUG_THREADS", "3")
    clip, pipeline = noise(4, 3, 300, 300), ca.Compose([ca.RandomResizedCrop(200), ca.ToTensor()])
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda seed: pipeline(clip, seed=seed), range(40)))
    assert all(torch.equal(each, pipeline(clip, seed=seed)) for seed, each in enumerate(results))
