"""Triton's kernels, launched in the usual way, against torch."""

import pytest
import torch

import clipaug as ca
from clipaug.compiler import selection
from emulator import Emulator, PtxError, resources

triton = pytest.importorskip("triton")
tl = triton.language


@triton.jit
def _rearranged(source, ordered, summed, turned):
    at, y, x = tl.arange(0, 256), tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    tl.store(ordered + at, tl.sort(tl.load(source + at)))
    tl.store(summed + at, tl.cumsum(tl.load(source + at), 0))
    tl.store(turned + y * 16 + x, tl.trans(tl.load(source + y * 16 + x)))


@pytest.mark.parametrize("warps", [1, 4])
def test_shuffles_and_shared_memory(emulated, warps):
    source = torch.randint(-999, 999, (256,), dtype=torch.int32)
    ordered, summed, turned = (torch.empty_like(source) for _ in range(3))
    _rearranged[(1,)](source, ordered, summed, turned, num_warps=warps)
    assert torch.equal(ordered, source.sort().values)
    assert torch.equal(summed, source.cumsum(0).int())
    assert torch.equal(turned.view(16, 16), source.view(16, 16).T)


@triton.jit
def _histogram(source, totals):
    levels = tl.load(source + tl.program_id(0) * 128 + tl.arange(0, 128)).to(tl.int32)
    counts = tl.histogram(levels, 256).to(tl.int64)
    tl.atomic_add(totals + tl.arange(0, 256), counts << 31, sem="relaxed")


@pytest.mark.parametrize("warps", [1, 4])
def test_histograms_and_wide_atomics(emulated, warps):
    source = torch.randint(256, (9 * 128,), dtype=torch.uint8)
    totals = torch.zeros(256, dtype=torch.int64)
    _histogram[(9,)](source, totals, num_warps=warps)
    assert torch.equal(totals, source.bincount(minlength=256) << 31)


@triton.jit
def _cast(source, out):
    at = tl.arange(0, 1024)
    tl.store(out + at, tl.load(source + at).to(out.dtype.element_ty))


DTYPES = torch.int8, torch.int64, torch.float16, torch.bfloat16, torch.float32


@pytest.mark.parametrize("old", DTYPES[2:], ids=str)
@pytest.mark.parametrize("new", DTYPES, ids=str)
def test_conversions(emulated, old, new):
    source, out = (torch.rand(1024) * 250 - 125).to(old), torch.empty(1024, dtype=new)
    _cast[(1,)](source, out)
    assert torch.equal(out, source.to(new))


@triton.jit
def _numbered(out, factor, offsets, STEP: tl.constexpr):
    block = tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)
    block = block * tl.num_programs(0) + tl.program_id(0)
    tl.store(out + block, block * STEP * factor + (offsets[0] + offsets[1]).to(tl.float32))


@pytest.mark.parametrize("capability", [75, 90, 120])
def test_a_grid_of_three_axes_and_each_kind_of_argument(capability):
    out = torch.zeros(5 * 7 * 9)
    with Emulator(capability).active() as emulated:
        kernel = _numbered[(5, 7, 9)](out, 0.25, (2**40, 3 - 2**40), STEP=2, num_warps=1)
    assert torch.equal(out, torch.arange(len(out)) / 2 + 3)
    (run,) = emulated.runs
    assert (run.name, run.kernel, run.grid, run.scale) == ("_numbered", kernel, (5, 7, 9), 1)
    assert f".target sm_{capability}" in kernel.asm["ptx"]
    registers, stack, local = resources(run.cubin)
    assert (4 <= registers <= 32, stack, local) == (True, 0, 0)


def number(grid, out):
    _numbered[grid](out, 0.25, (2**40, 3 - 2**40), STEP=2, num_warps=1)


def test_a_sample_takes_a_block_from_each_stretch_of_the_grid():
    out = torch.zeros(8, 50)
    with Emulator(sample=8).active() as emulated:
        number((400,), out)
    assert out.count_nonzero(1).tolist() == [1] * 8
    assert emulated.runs[0].traffic["store requests"] == 400


@pytest.mark.parametrize("grid", [(2**31,), (1, 65536), (1, 1, 65536), (-1,)])
def test_a_grid_past_the_limits_is_refused(emulated, grid):
    with pytest.raises(RuntimeError, match="CUDA refuses a grid"):
        number(grid, torch.zeros(1))


def test_an_empty_grid_does_nothing(emulated):
    number((3, 0), torch.zeros(1))
    assert not emulated.runs


def test_a_stray_store_names_its_kernel(emulated):
    with pytest.raises(PtxError, match=r"_numbered: line \d+, `st.global.* outside every buffer"):
        number((5,), torch.zeros(4))


def test_everything_is_put_back():
    before = triton.runtime.driver._active, selection.interpreted
    with Emulator().active():
        assert triton.runtime.driver.active.get_current_target().arch == 90
    assert (triton.runtime.driver._active, selection.interpreted) == before
    with pytest.raises(ValueError, match="triton backend"):
        ca.Compose([ca.Resize(4)], backend="triton")(torch.zeros(1, 3, 8, 8))


def test_clipaug_is_sampled_but_its_first_use_check_is_not():
    clips = torch.randint(256, (4, 2, 3, 20, 30), dtype=torch.uint8)
    with Emulator(sample=1).active() as emulated:
        result = ca.Compose([ca.Resize(12)], backend="triton")(clips)
    (packed,), (run,) = emulated.packed_launches, emulated.runs
    assert packed.result.data_ptr() == result.data_ptr()
    assert run.counts.blocks == 1 < run.scale
    assert all(check.scale == 1 for check in emulated.check_runs)
