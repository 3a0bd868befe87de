"""Which backend and how many threads."""

import math
import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

import clipaug as ca
from clipaug import process
from clipaug.backends.triton import faults
from clipaug.compiler import selection
from clipaug.compiler.selection import Choice, Situation, choose
from tests.support.clips import as_images, noise

CLIP = noise(2, 3, 12, 12)
NO_EXTENSION = Situation("cpu", pil_in=True, pil_out=True, has_native=False)


@pytest.mark.parametrize(
    ("situation", "backend"),
    [
        (Situation("cpu"), "native"),
        (Situation("cpu", pil_in=True, pil_out=True), "native"),
        (Situation("cpu", needs_gradient=True), "torch"),
        (Situation("cpu", has_memory=False), "torch"),
        (Situation("cuda"), "triton"),
        (Situation("cuda", has_triton=False), "torch"),
        (Situation("cuda", needs_gradient=True), "torch"),
        (Situation("mps"), "torch"),
        (NO_EXTENSION, "torch"),
        (NO_EXTENSION._replace(computes=False), "pil"),
        (NO_EXTENSION._replace(computes=False, pil_out=False), "torch"),
        (NO_EXTENSION._replace(torch_has_simd=False), "pil"),
        (NO_EXTENSION._replace(torch_has_simd=False, torch_threads=8), "torch"),
        (NO_EXTENSION._replace(torch_has_simd=False, pil_in=False), "torch"),
    ],
)
def test_rule(situation, backend):
    assert choose(situation).backend == backend


def test_overrides(monkeypatch):
    monkeypatch.setenv("CLIPAUG_BACKEND", "torch")
    assert ca.explain(ca.Identity(), CLIP).backend == "torch"
    monkeypatch.setenv("CLIPAUG_THREADS", "7")
    explanation = ca.explain(ca.Compose([], backend="native"), CLIP)
    assert (explanation.backend, explanation.threads) == ("native", 7)


@pytest.mark.parametrize(
    ("cores", "workers", "ranks", "threads"), [(16, 4, 1, 4), (16, 4, 2, 2), (2, 4, 1, 1)]
)
def test_workers_share_the_cores(monkeypatch, cores, workers, ranks, threads):
    monkeypatch.setattr(process, "get_worker_info", lambda: SimpleNamespace(num_workers=workers))
    monkeypatch.setattr(process, "usable_cores", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    assert ca.explain(ca.Identity(), CLIP).threads == threads


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, math.inf),
        ({"cpu.max": "max 100000\n"}, math.inf),
        ({"job/cpu.max": "250000 100000\n", "job/task/cpu.max": "max 100000\n"}, 2.5),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, math.inf),
    ],
)
def test_cgroup_quota(tmp_path, files, cores):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert process.cpu_quota(tmp_path, "0::/job/task\n") == cores


@pytest.fixture
def fresh_caches():
    selection._warn_once.cache_clear()
    yield
    selection._warn_once.cache_clear()
    faults.clear()


@pytest.mark.usefixtures("fresh_caches")
def test_a_missing_extension_is_said_once(monkeypatch):
    monkeypatch.setattr(selection, "native_fault", lambda: "was not built")
    with pytest.warns(RuntimeWarning, match="not built.*slower.*source.*install -e") as warned:
        sizes = [ca.Resize(4)(as_images(CLIP))[0].size for _ in range(3)]
    assert (len(warned), sizes) == (1, [(4, 4)] * 3)
    with pytest.raises(ValueError, match="not built"):
        ca.Compose([], backend="native")(CLIP)


def test_an_installed_copy_is_told_to_get_a_compiler(monkeypatch, tmp_path):
    monkeypatch.setattr(selection, "_PACKAGE", tmp_path)
    assert selection.native_remedy().startswith("Install a C++17 compiler")


def _fails_to_build(packed):
    raise OSError("no ptxas")


@pytest.mark.usefixtures("fresh_caches")
@pytest.mark.parametrize(
    ("broken", "words"),
    [(_fails_to_build, "no ptxas"), (lambda packed: packed.result.zero_(), "differs")],
)
def test_a_broken_triton_kernel_is_caught(monkeypatch, broken, words):
    pytest.importorskip("triton")
    monkeypatch.setattr(selection, "interpreted", lambda: True)
    monkeypatch.setattr("clipaug.backends.triton.selfcheck._passed", set())
    monkeypatch.setattr("clipaug.backends.triton.device.run_kernels", broken)
    monkeypatch.setattr(selection, "choose", lambda situation: Choice("triton", "as on a GPU"))
    with pytest.warns(RuntimeWarning, match=words) as warned:
        results = [ca.functional.hflip(CLIP) for _ in range(2)]
    assert len(warned) == 1
    assert torch.equal(results[1], CLIP.flip(-1))
    with pytest.raises(RuntimeError, match=words):
        ca.Compose([], backend="triton")(CLIP)


def test_importing_is_light():
    script = """
import os, sys, torch
threads = lambda: len(os.listdir("/proc/self/task")) if sys.platform == "linux" else 0
before = threads()
import clipaug
assert threads() == before and not torch.cuda.is_initialized()
clipaug.Resize(4)(torch.zeros(1, 3, 8, 8))
print([*{"triton", "kornia", "av", "ipywidgets", "matplotlib", "torchvision"} & sys.modules.keys()])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
