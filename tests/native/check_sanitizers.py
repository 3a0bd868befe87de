"""The sanitizers are on, and see each kind of memory. Only `sanitizers.py` runs this file."""

import subprocess

import numpy as np
import pytest

import clipaug as ca
from clipaug.backends.native import INSTRUCTION_SETS
from tests.native.sanitizers import BUILD
from tests.support.forks import ending_of


@pytest.mark.parametrize("isa", INSTRUCTION_SETS)
def test_a_native_kernel_that_reads_past_its_source_is_caught(isa, monkeypatch, capfd):
    monkeypatch.setenv("CLIPAUG_ISA", isa)
    clip = np.zeros((1, 40, 90, 3), np.uint8)
    too_tall = np.lib.stride_tricks.as_strided(clip, (1, 41, 90, 3))
    resize = ca.Compose([ca.Resize(20)], backend="native")
    assert ending_of(lambda: resize(clip)) == 0
    assert ending_of(lambda: resize(too_tall)) == 1
    report = capfd.readouterr().err
    assert "AddressSanitizer" in report
    assert f"clipaug::{isa}::" in report


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("none", ""),
        ("past-scratch", "use-after-poison"),
        ("past-fresh-block", "use-after-poison"),
        ("past-reused-block", "use-after-poison"),
        ("idle-block", "use-after-poison"),
        ("overflow", "signed integer overflow"),
        ("nan-to-integer", "outside the range of representable values"),
    ],
)
def test_native_faults_are_caught(fault, words):
    ran = subprocess.run([BUILD / "faults", fault], capture_output=True, text=True)
    assert ran.returncode == bool(words)
    assert words in ran.stderr
