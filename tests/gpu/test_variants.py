"""The forms in which the kernels are compiled, and their first use. It needs no GPU."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import torch

pytest.importorskip("triton")

import clipaug as ca
from benchmarks import instructions
from benchmarks.workloads import WORKLOADS
from clipaug.backends import triton as backend
from clipaug.backends.triton import device, selfcheck, variants
from clipaug.backends.triton.launches import PackedLaunch
from clipaug.backends.triton.variants import VARIANTS
from clipaug.plan.program import Opcode
from emulator import Emulator
from tests.gpu import build_kernels
from tests.gpu.pipelines import ON_ONE_CLIP
from tests.support.clips import MEAN, STD, noise
from tests.support.steps import assert_same

CPU = torch.device("cpu")
ONE_OF_EACH_KERNEL = [*{variant.kernel: variant for variant in reversed(VARIANTS)}.values()]
# Those with the most registers.
HEAVIEST = [
    variants.STREAM_RESAMPLE[9, True, True],
    variants.STREAM_BLUR[23, True],
    variants.POINTWISE[torch.uint8, True],
    variants.WARP[torch.uint8, 4],
]


@pytest.fixture
def first_use(monkeypatch):
    monkeypatch.setattr(selfcheck, "_passed", set())
    yield
    backend.faults.clear()


def on_triton(*steps):
    return ca.Compose(steps, backend="triton")


@pytest.mark.parametrize("target", variants.SOURCES)
def test_the_check_of_each_variant_launches_it(target):
    for variant in VARIANTS:
        launches = PackedLaunch(*selfcheck.tiny_launch(CPU, variant, target)).kernels
        assert variant in [launch.variant for launch in launches], str(variant)


def test_the_checks_hold_every_instruction():
    launches = [selfcheck.tiny_launch(CPU, variant, torch.uint8)[0] for variant in VARIANTS]
    stages = [stage for launch in launches for stage in launch.distinct_stages()]
    assert {step.opcode for stage in stages for step in stage.program} == set(Opcode)


@pytest.mark.parametrize("variant", ONE_OF_EACH_KERNEL, ids=str)
def test_a_kernel_passes_its_check_and_fails_it_when_left_out(variant, monkeypatch):
    with Emulator().active():
        assert selfcheck.variant_fault(CPU, variant) is None
        real_run = device.run_kernels

        def run_the_others(packed):
            packed.kernels = [each for each in packed.kernels if each.variant != variant]
            for tensor in (packed.result, packed.intermediates):
                tensor.zero_()
            real_run(packed)

        with monkeypatch.context() as patches:
            patches.setattr(device, "run_kernels", run_the_others)
            # Memory that is used again may still hold the first run's statistics.
            patches.setattr(torch.Tensor, "new_empty", torch.Tensor.new_zeros)
            assert "differs from torch" in selfcheck.variant_fault(CPU, variant)


@pytest.mark.usefixtures("first_use")
def test_what_runs_is_checked_once_and_nothing_else_is_compiled():
    pipeline, clip = on_triton(ca.Resize(9), *ON_ONE_CLIP), noise(1, 3, 14, 20)
    with Emulator().active() as first:
        pipeline(clip, seed=0)
    with Emulator().active() as second:
        pipeline(clip, seed=0)
    assert {run.kernel for run in first.runs} == {run.kernel for run in first.check_runs}
    assert second.runs
    assert not second.check_runs


def test_sizes_draws_and_the_result_dtype_compile_nothing():
    with Emulator(sample=1).active() as emulated:
        for seed, (frames, side, dtype) in enumerate(
            [(1, 1, torch.float32), (2, 16, torch.uint8), (16, 33, torch.bfloat16)]
            + [(3, side, torch.float32) for side in (32, 64, 100, 512)]
        ):
            steps = ca.RandomResizedCrop(side), ca.RandomHorizontalFlip(), ca.ToDtype(dtype)
            on_triton(*steps)(noise(seed + 1, frames, 3, 2 * side, max(2 * side, 8)), seed=seed)
    streamed = [run for run in emulated.runs if run.name == "stream_resample"]
    used = {launch.variant for packed in emulated.packed_launches for launch in packed.kernels}
    assert len(streamed) >= 7
    assert len({run.kernel for run in emulated.runs}) == len(used) <= 2


@pytest.mark.usefixtures("first_use")
@pytest.mark.parametrize("is_slow", [False, True])
def test_a_slow_first_use_is_explained(monkeypatch, caplog, is_slow):
    def check(*use):
        for thread in threading.enumerate():
            if is_slow and isinstance(thread, threading.Timer):
                thread.join()

    monkeypatch.setattr(selfcheck, "variant_fault", check)
    monkeypatch.setattr(selfcheck, "_SECONDS_IN_SILENCE", 0.2 if is_slow else 600)
    selfcheck._explain_once.cache_clear()
    with Emulator().active():
        on_triton(ca.Resize(4))(noise(1, 3, 8, 8))
        on_triton(ca.CenterCrop(4))(noise(1, 3, 8, 8))  # which needs another kernel
    assert caplog.text.count("compiling and checking its GPU kernels") == is_slow


@pytest.mark.parametrize("packed", [False, True])
def test_the_code_without_ptx_gives_the_same_bits(monkeypatch, packed):
    clip = noise(3, 3, 30, 70)
    clip = clip.contiguous(memory_format=torch.channels_last) if packed else clip
    ending = ca.ToDtype(torch.bfloat16, scale=True), ca.Normalize(MEAN, STD)
    steps = [ca.Resize((11, 37)), ca.GaussianBlur(5, 1.1), ca.ColorJitter(0.4, 0.4, 0.4, 0.2)]
    pipelines = [on_triton(step, *ending) for step in steps]
    with Emulator().active():
        wanted = [pipeline(clip, seed=0) for pipeline in pipelines]
    monkeypatch.setattr(device, "current_capability", lambda: 0)
    with Emulator().active() as emulated:
        assert_same([pipeline(clip, seed=0) for pipeline in pipelines], wanted)
    assert not any("inline_asm" in run.kernel.asm["ttir"] for run in emulated.runs)


@pytest.mark.parametrize(
    ("card", "variant"),
    [*zip(["sm_75", "sm_80", "sm_120", "sm_100"], HEAVIEST, strict=True)]
    + [("gfx942", variant) for variant in ONE_OF_EACH_KERNEL],
    ids=str,
)
def test_kernels_build_for_other_cards_without_spills(card, variant):
    assert build_kernels.spilt_bytes(card, variant) == 0


def test_tritons_interpreter_runs_the_kernels():
    script = """
import torch, clipaug as ca
clip = torch.randint(256, (1, 3, 12, 20), dtype=torch.uint8)
for step in ca.Resize(7), ca.GaussianBlur(3), ca.ColorJitter(0.3, 0.3, 0.3, 0.1):
    ours, theirs = (ca.Compose([step], backend=name)(clip, seed=0) for name in ("triton", "torch"))
    print(int((ours.int() - theirs).abs().max()))
"""
    settings = os.environ | {"TRITON_INTERPRET": "1"}
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    levels = subprocess.check_output(command, env=settings, cwd=root, text=True).split()
    assert len(levels) == 3
    assert set(levels) <= {"0", "1"}


def test_the_benchmark_counts_a_second_pass():
    def counted(*steps):
        workload = WORKLOADS["kinetics-256"]._replace(
            shape=(2, 64, 64), gpu_batch=2, steps=lambda library: (steps, [])
        )
        return instructions.count(workload, packed=False, seeds=[0], blocks=8)

    one, two = counted(ca.Resize(32)), counted(ca.Resize(48), ca.Resize(32))
    assert (one.launches, two.launches) == (1, 2)
    assert one.floor == two.floor == pytest.approx(2 * 2 * 3 * (64 * 64 + 4 * 32 * 32) / 3e12)
    assert 2 * one.instructions < two.instructions
    assert one.floor <= one.bound < two.bound
