"""The executor on handwritten PTX, and its guards."""

import numpy as np
import pytest
import torch

from emulator.execution import execute
from emulator.memory import Buffer, GlobalMemory
from emulator.ptx import Program, PtxError


def run(body, writable=True, threads=64):
    """64 threads in all. %r0 is a thread's number, %rd1 its word, and %r1 is stored there."""
    ptx = f""".visible .entry k(.param .u64 p) {{
    .reg .b16 %rs<2>; .reg .b32 %r<8>; .reg .b64 %rd<4>; .reg .pred %p<2>;
    .shared .align 16 .b8 s[1024];
    ld.param.u64 %rd0, [p]; mad.lo.u32 %r0, %ctaid.x, %ntid.x, %tid.x;
    mad.wide.u32 %rd1, %r0, 4, %rd0;
    {body}
    st.global.u32 [%rd1], %r1; ret;\n}}\n"""
    out = torch.zeros(64).numpy().view("u4")  # torch aligns it to whole sectors
    buffer = Buffer.of(out, writable)
    return out, execute(Program(ptx), [64 // threads], [threads], [buffer.address], [buffer])


NAN, ONE, TWO = "0f7FC00000", "0f3F800000", "0f40000000"


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("prmt.b32 %r1, 0x83020100, 0x07060504, 0xB374;", 0xFF830704),
        ("mov.b32 %r2, 0xB374; prmt.b32 %r1, 0x83020100, 0x07060504, %r2;", 0xFF830704),
        ("dp4a.u32.s32 %r1, 0x01020304, 0xFF010101, 5;", 13),
        ("dp2a.hi.u32.u32 %r1, 0x01000002, 0x03040506, 1;", 777),
        ("dp2a.lo.u32.u32 %r1, 0xFFFF0001, 0x0000FF80, 0;", 65535 * 255 + 128),
        ("dp2a.lo.s32.u32 %r1, 0xFFFF0001, 0x0000FF80, 0;", -255 + 128),
        ("dp2a.lo.u32.s32 %r1, 0xFFFF0001, 0x0000FF80, 0;", -65535 - 128),
        ("dp2a.hi.s32.s32 %r1, 0xFFFF0001, 0xFF800000, 7;", 1 - 128 + 7),
        ("shf.r.clamp.b32 %r1, 1, 2, 40;", 2),
        ("shf.l.wrap.b32 %r1, 0x80000000, 2, 33;", 5),
        ("bfe.s32 %r1, 0xF00, 8, 4;", -1),
        ("bfi.b32 %r1, 0xAB, 0xFFFFFFFF, 4, 4;", 0xFFFFFFBF),
        ("lop3.b32 %r1, 0xF0, 0xCC, 0xAA, 0x6A;", 0x6A),
        ("clz.b32 %r1, 0x00050000;", 13),
        ("shr.s32 %r1, -5, 99;", -1),
        ("mov.b32 %r2, 32; shl.b32 %r1, 1, %r2;", 0),
        ("div.s32 %r1, -7, 2;", -3),
        ("mul.hi.s32 %r1, -2, 5;", -1),
        ("mul.wide.s16 %r1, -300, 300;", -90000),
        ("min.relu.s32 %r1, -4, 255;", 0),
        (f"add.rn.sat.f32 %r1, {ONE}, {TWO};", 0x3F800000),
        (f"sub.rn.sat.f32 %r1, {ONE}, {TWO};", 0),
        (f"add.rn.sat.f32 %r1, {ONE}, {NAN};", 0),
        (f"mul.rn.f32 %r1, 0f00000001, {TWO};", 2),
        (f"mul.rn.ftz.f32 %r1, 0f00000001, {TWO};", 0),
        (f"max.f32 %r1, {NAN}, {ONE}, {TWO};", 0x40000000),
        ("fma.rn.f32 %r1, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000),
        (f"div.full.f32 %r1, {ONE}, {TWO};", 0x3F000000),
        (f"rcp.approx.ftz.f32 %r1, {TWO};", 0x3F000000),
        ("add.rn.f16x2 %r1, 0x3C004000, 0x3C004000;", 0x40004400),
        ("fma.rn.bf16x2 %r1, 0x3F804000, 0x40004000, 0x3F800000;", 0x40404080),
        ("add.rn.f32x2 %rd2, 0x400000003F800000, 0; mov.b64 {%r2, %r1}, %rd2;", 0x40000000),
        ("cvt.rzi.s32.f32 %r1, 0f7F800000;", 0x7FFFFFFF),
        (f"cvt.rzi.s32.f32 %r1, {NAN};", 0),
        ("cvt.rni.sat.u8.f32 %r1, 0f40200000;", 2),
        ("cvt.sat.u8.s32 %r1, 300;", 255),
        ("cvt.s32.s8 %r1, 0x180;", -128),
        ("cvt.rn.bf16.f32 %rs0, 0f3F818000; cvt.u32.u16 %r1, %rs0;", 0x3F82),
        (f"cvt.rn.bf16x2.f32 %r1, 0f3F808000, {TWO};", 0x3F804000),
        (f"setp.neu.f32 %p0, {NAN}, {NAN}; selp.b32 %r1, 3, 4, %p0;", 3),
        (f"setp.ne.f32 %p0, {NAN}, {NAN}; selp.b32 %r1, 3, 4, %p0;", 4),
        (f"setp.num.f32 %p0, {ONE}, {NAN}; selp.b32 %r1, 3, 4, %p0;", 4),
        ("add.u32 %r1, %r7, 0;", 0xCDCDCDCD),
        (
            "{ .reg .b32 t; mov.b32 t, 0x12345; { .reg .b16 t; mov.b16 t, 1; } mov.b32 %r1, t; }",
            0x12345,
        ),
    ],
)
def test_one_instruction(text, wanted):
    assert set(run(text)[0]) == {wanted % 2**32}


def test_forward_extraction_takes_a_byte_offset_from_two_bits():
    out, _ = run("prmt.b32.f4e %r1, 0x83828180, 0x87868584, %r0;")
    assert list(out) == [0x83828180, 0x84838281, 0x85848382, 0x86858483] * 16


def test_a_divergent_loop():
    loop = "mov.u32 %r1, 0; L: add.u32 %r1, %r1, 3; setp.lt.u32 %p0, %r1, %r0; @%p0 bra L;"
    out, counts = run(loop)
    assert list(out) == [max(-(-n // 3) * 3, 3) for n in range(64)]
    assert counts.by_segment[1] == 11 + 21
    assert counts.traffic == {"store requests": 2, "store sectors": 8}


def test_a_guarded_instruction_leaves_other_lanes_alone():
    out, _ = run("mov.u32 %r1, 7; setp.lt.u32 %p0, %r0, 5; @!%p0 ld.global.u32 %r1, [%rd1+-20];")
    assert list(out) == [7] * 5 + [0] * 59


def test_a_branch_table():
    out, _ = run(
        "and.b32 %r2, %r0, 1; T: .branchtargets A, B; brx.idx %r2, T;"
        "A: mov.u32 %r1, 5; bra C; B: mov.u32 %r1, 6; C:"
    )
    assert list(out) == [5, 6] * 32


def test_atomics_give_each_thread_the_value_before_its_own():
    out, _ = run("atom.global.add.u32 %r1, [%rd0], 2;")
    assert sorted(out) == list(range(0, 128, 2))


def test_stmatrix_is_undone_by_ldmatrix():
    store = "stmatrix.sync.aligned.m8n8.x1.trans.shared.b16 [%r2], {%r0};"
    load = "ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%r1}, [%r2];"
    assert list(run(f"mad.lo.u32 %r2, %r0, 16, s; {store} {load}")[0]) == list(range(64))


def test_an_asynchronous_copy_fills_what_it_does_not_read_with_zeros():
    out, _ = run(
        "st.global.u32 [%rd1], -1; mad.lo.u32 %r2, %r0, 4, s;"
        "cp.async.ca.shared.global [%r2], [%rd1], 4, 3; cp.async.wait_all;"
        "ld.shared.u32 %r1, [%r2];"
    )
    assert set(out) == {0xFFFFFF}


def swap(between, distance=512):
    return (
        "mad.lo.u32 %r2, %tid.x, 16, s; st.shared.u32 [%r2], %r0;"
        f"xor.b32 %r2, %r2, {distance}; {between} ld.shared.u32 %r1, [%r2];"
    )


def test_bank_conflicts():
    out, counts = run(swap("bar.sync 0;"))
    assert list(out) == [n ^ 32 for n in range(64)]
    assert (counts.traffic["shared requests"], counts.traffic["shared wavefronts"]) == (4, 16)


def test_blocks_of_one_warp_have_their_own_shared_memory():
    out, _ = run(swap("bar.sync 0;", 16), threads=32)
    assert list(out) == [n ^ 1 for n in range(64)]


SPLIT = "setp.lt.u32 %p0, %r0, 9; @%p0 bra L;"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ld.global.u8 %r1, [%rd1+4];", "outside every buffer"),
        ("ld.global.u8 %r1, [%rd1+-1];", "outside every buffer"),
        ("red.global.add.u32 [%rd1+4], 1;", "outside every buffer"),
        ("ld.global.u8 %r1, [%rd3];", "outside every buffer"),
        ("ld.global.u32 %r1, [%rd0+2];", "multiple of 4"),
        ("ld.shared.u32 %r1, [s+1024];", "past the 1024"),
        (swap(""), "another warp"),
        (f"{SPLIT} bar.sync 0; bra M; L: bar.sync 0; M:", "different barriers"),
        (f"{SPLIT} shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1; L:", "whole warps"),
        ("bar.sync 1, 32;", "not emulated"),
        ("sad.u32 %r1, %r0, 1, 2;", "not emulated"),
        ("add.rz.f32 %r1, %r0, %r0;", "not emulated"),
        ("add.sat.s32 %r1, %r0, %r0;", "not emulated"),
        ("mov.u32 %r1, %clock;", "not emulated"),
    ],
)
def test_guards(text, message):
    with pytest.raises(PtxError, match=message):
        run(text)


def test_a_read_only_buffer():
    with pytest.raises(PtxError, match="read-only"):
        run("", writable=False)


def test_buffers_may_overlap_but_the_gaps_between_them_are_closed():
    data = np.zeros(64, "u1")
    parts = Buffer.of(data[:32]), Buffer.of(data[4:8], False), Buffer.of(data[40:])
    memory, start = GlobalMemory(parts), data.ctypes.data
    memory.bytes[memory.offsets(start + np.array([0, 20, 63]), 1, True)] = 1
    assert list(data.nonzero()[0]) == [0, 20, 63]
    with pytest.raises(PtxError, match="outside"):
        memory.offsets(start + np.array([0, 32, 63]), 1, False)
    with pytest.raises(PtxError, match="read-only"):
        memory.offsets(start + np.array([0, 7, 63]), 1, True)
