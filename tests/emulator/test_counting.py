"""Counts of machine instructions, on kernels whose counts are known, and the model of a card."""

from collections import Counter
from types import SimpleNamespace

import pytest
import torch

from emulator import H100, RTX_4090, Emulator
from emulator.cards import by_kind
from emulator.counting import estimate
from emulator.cubin import basic_blocks

triton = pytest.importorskip("triton")
tl = triton.language


def named(run):
    """Opcodes without their modifiers."""
    names = Counter()
    for opcode, count in run.instructions().items():
        names[opcode.split(".")[0]] += count
    return names


@triton.jit
def _doubled(source, out):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    tl.store(out + at, tl.load(source + at) * 2)


@pytest.fixture
def straight():
    with Emulator(sample=10).active() as emulated:
        _doubled[(1000,)](torch.ones(32000), torch.empty(32000), num_warps=1)
    return emulated.runs[0]


def test_straight_code_runs_once_in_each_warp(straight):
    listed = [item.opcode for block in basic_blocks(straight.cubin) for item in block.instructions]
    assert straight.instructions() == Counter(listed[: listed.index("EXIT") + 1] * 1000)
    assert straight.instructions_by_line().total() == straight.instructions().total()
    assert straight.misfit == 0
    assert straight.traffic["load sectors"] == straight.traffic["store sectors"] == 4000


@triton.jit
def _squares(source, lengths, out):
    total = tl.zeros((32,), tl.float32)
    for line in range(tl.load(lengths + tl.program_id(0))):
        value = tl.load(source + line * 32 + tl.arange(0, 32))
        total = tl.fma(value, value, total)
    tl.store(out + tl.program_id(0) * 32 + tl.arange(0, 32), total)


def test_a_loop_of_a_different_length_in_each_block(emulated):
    lengths, out = torch.tensor([0, 1, 7, 100], dtype=torch.int32), torch.empty(4, 32)
    _squares[(4,)](torch.ones(100, 32), lengths, out, num_warps=1)
    assert torch.equal(out[:, 5], lengths.float())
    counts = named(emulated.runs[0])
    assert (counts["FFMA"], counts["LDG"], counts["STG"]) == (108, 108 + 4, 4)


@triton.jit
def _scrambled(source, lengths, out):
    value = tl.load(source + tl.arange(0, 32))
    for _ in range(tl.load(lengths)):
        value = (value ^ (value >> 7)) * value
    tl.store(out + tl.arange(0, 32), value)


def test_a_loop_with_no_anchor_is_counted(emulated):
    source, lengths = torch.arange(32, dtype=torch.int32), torch.tensor([1000], dtype=torch.int32)
    _scrambled[(1,)](source, lengths, torch.empty_like(source), num_warps=1)
    counts = named(emulated.runs[0])
    assert counts["SHF"] == pytest.approx(1000, abs=20)
    assert 3000 <= counts.total() <= 4200


@triton.jit
def _divided(source, out):
    at = tl.arange(0, 32)
    tl.store(out + at, tl.load(source + at) // tl.load(source + 32 + at))


def test_long_division_counts_its_subroutine_only_when_it_is_called(emulated):
    for dividend in (99, 2**50):
        source, out = torch.tensor([dividend, 7]).repeat_interleave(32), torch.empty(32).long()
        _divided[(1,)](source, out, num_warps=1)
        assert out[0] == dividend // 7
    short, long = map(named, emulated.runs)
    assert (short["RET"], long["RET"]) == (0, 1)
    assert long.total() > short.total() + 30


def test_a_failed_solve_raises(straight, monkeypatch):
    failure = SimpleNamespace(success=False, message="it is infeasible")
    monkeypatch.setattr("scipy.optimize.linprog", lambda *args, **options: failure)
    with pytest.raises(RuntimeError, match="infeasible"):
        straight.instructions()


def test_machine_code_without_lines_is_refused(straight):
    blocks = [
        block._replace(instructions=[item._replace(line=0) for item in block.instructions])
        for block in basic_blocks(straight.cubin)
    ]
    with pytest.raises(RuntimeError, match="line information"):
        estimate(blocks, straight.program, straight.counts)


def test_a_card_issues_four_warp_instructions_a_clock_in_each_multiprocessor(straight):
    seconds, clock = H100.seconds(straight, 3e6), 1 / 1.755e9
    assert seconds["issue"] == pytest.approx(straight.instructions().total() / 4 / 132 * clock)
    assert seconds["load/store"] == pytest.approx(2000 / 132 * clock)
    assert seconds["memory"] == pytest.approx(1e-6)


def test_wide_conversions_go_to_a_consumer_cards_fp64_units():
    kinds = by_kind(Counter({"F2F.F32.F64": 1000}))
    slowest = [
        max(limits := card.limits(kinds, Counter(), 0), key=limits.get) for card in (H100, RTX_4090)
    ]
    assert slowest == ["conversion", "fp64"]
