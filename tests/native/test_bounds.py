"""The C++ trusts nothing that it is handed."""

import random
import struct

import numpy as np
import pytest
import torch

import clipaug as ca
from clipaug.backends.native import INSTRUCTION_SETS, _kernels
from clipaug.backends.table import FIELDS, ROW
from tests.native.tables import native_calls
from tests.support.chains import random_plan
from tests.support.clips import noise, random_clip

_EXTREMES = [0, 1, -1, 2, 7, 1 << 16, 1 << 31, 1 << 39, (1 << 63) - 1, -(1 << 63)]
_ORDERS = torch.contiguous_format, torch.channels_last
_FOR_LARGER_CLIPS = [
    ca.Resize((20, 70), "nearest"),
    ca.Compose([ca.Resize((20, 70), "nearest"), ca.ToLayout("THWC")]),
    ca.GaussianBlur(41, 9.0),
    ca.Compose([ca.ColorJitter(0.4, 0.4, 0.4, 0.1), ca.GaussianNoise()]),
    ca.Compose([ca.Resize((32, 64)), ca.ToPatches(8, 2, 2)]),
]


def _mutated(rand, content):
    words = list(struct.unpack(f"{len(content) // 8}q", content))
    for at in rand.sample(range(len(words)), min(rand.randint(1, 2), len(words))):
        near = min(max(words[at] + rand.choice([-8, -2, -1, 1, 2, 8]), -(1 << 63)), (1 << 63) - 1)
        real = rand.choice([-1.0, 0.5, 3.0, 300.0, 1e30, float("nan"), float("inf")])
        as_real = struct.unpack("q", struct.pack("d", real))[0]
        words[at] = rand.choice([near, near, rand.choice(_EXTREMES), as_real])
    return struct.pack(f"{len(words)}q", *words)


def test_both_languages_agree_on_the_row():
    assert ROW.size == _kernels.ROW_BYTES


def test_corrupt_tables_are_refused_or_run_within_their_buffers():
    refused = ran = 0
    for seed in range(375):
        rand = random.Random(seed)
        clip = random_clip(rand, 70)
        plan = random_plan(rand, clip, 70)
        if seed % 5 == 0:
            clip = noise(2, 3, 36, 80).contiguous(memory_format=rand.choice(_ORDERS))
            plan = rand.choice(_FOR_LARGER_CLIPS).sample(clip, seed=seed)
        rows, data, *buffers, _, _ = rand.choice(native_calls(plan, clip))
        for _ in range(30):
            table = (
                (_mutated(rand, rows), data)
                if rand.random() < 0.8
                else (rows, _mutated(rand, data))
            )
            try:
                _kernels.run(*table, *buffers, rand.choice(INSTRUCTION_SETS), 2)
                ran += 1
            except ValueError:
                refused += 1
    assert min(refused, ran) > 1000


@pytest.mark.parametrize(
    ("field", "change", "words"),
    [
        ("source_address", 1, "outside the buffers"),
        ("target_address", -1, "outside the buffers"),
        ("frames", 1, "outside the buffers"),
        ("source_y_stride", 1, "outside the buffers"),
        ("x_origin", 1, "tap lies outside"),
        ("y_start", 1, "window lies outside"),
        ("program_at", 99, "outside the data"),
        ("source_dtype", 99, "unknown dtype"),
    ],
)
def test_one_step_too_far_is_refused(field, change, words):
    clip = torch.zeros(2, 3, 9, 9, dtype=torch.uint8)
    rows, *rest = native_calls(ca.Resize(4).sample(clip), clip)[0]
    row = list(ROW.unpack(rows))
    row[FIELDS.index(field)] += change
    with pytest.raises(ValueError, match=words):
        _kernels.run(ROW.pack(*row), *rest)


def test_other_arguments_are_checked():
    clip = torch.zeros(2, 3, 9, 9, dtype=torch.uint8)
    rows, data, sources, targets, words, isa, _ = native_calls(ca.Resize(4).sample(clip), clip)[0]
    with pytest.raises(ValueError, match="whole rows"):
        _kernels.run(rows[:-1], data, sources, targets, words, isa, 1)
    with pytest.raises(ValueError, match="read-only"):
        _kernels.run(rows, data, sources, [np.frombuffer(b"1234", np.uint8)], words, isa, 1)
    with pytest.raises(ValueError, match="instruction set"):
        _kernels.run(rows, data, sources, targets, words, "mmx", 1)
    with pytest.raises(ValueError, match="thread count"):
        _kernels.run(rows, data, sources, targets, words, isa, 0)
    with pytest.raises(MemoryError):
        _kernels.allocate(1 << 62)
    with pytest.raises(ValueError, match="PyCapsule"):
        _kernels.arrow_bytes(b"no capsule")
