"""What users are told when Triton has no C compiler or no headers."""

import shutil
import sys
import sysconfig

import pytest
import torch

import clipaug as ca
from clipaug.backends.triton import faults, toolchain_advice
from clipaug.compiler import selection
from clipaug.compiler.selection import Choice

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the advice is for Linux")


@pytest.fixture(autouse=True)
def _no_compiler_named(monkeypatch):
    monkeypatch.delenv("CC", raising=False)


def test_nothing_is_missing_here():
    assert toolchain_advice() is None


def test_no_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "neither gcc nor clang. Install them (`apt install" in toolchain_advice()


def test_a_wrong_cc(monkeypatch):
    monkeypatch.setenv("CC", "gcc -O2")  # Triton does not split it either
    assert "CC='gcc -O2' is no program" in toolchain_advice()


def test_no_c_headers(monkeypatch, tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\nexec {shutil.which("gcc")} -nostdinc "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CC", str(compiler))
    assert "C library's headers" in toolchain_advice()


def test_no_python_headers(monkeypatch, tmp_path):
    monkeypatch.setattr(sysconfig, "get_path", lambda name, scheme: str(tmp_path))
    assert f"apt install python3.{sys.version_info.minor}-dev" in toolchain_advice()


def test_the_warning_and_the_error_say_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setattr(selection, "has_triton", lambda: True)
    monkeypatch.setitem(faults, torch.device("cpu"), f"failed in {tmp_path}.")
    monkeypatch.setattr(selection, "choose", lambda situation: Choice("triton", "as on a GPU"))
    clip = torch.arange(8.0).view(1, 1, 2, 4)
    with pytest.warns(RuntimeWarning, match="apt install build-essential"):
        assert torch.equal(ca.functional.hflip(clip), clip.flip(-1))
    with pytest.raises(RuntimeError, match="apt install build-essential"):
        ca.Compose([], backend="triton")(clip)
