"""How the GPU checks behave when something fails. `make gpu-rehearsal` covers the rest."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch

from benchmarks import gpu
from benchmarks.workloads import WORKLOADS
from clipaug.backends.triton.variants import VARIANTS
from clipaug.tools.cli import info, main
from tests.gpu import run_steps
from tests.gpu.run_steps import ROOT, Step

VARIANT_FAULT = "clipaug.backends.triton.selfcheck.variant_fault"
SCRIPT = """
import sys, time
print("began", *sys.argv[1:])
time.sleep(float(sys.argv[1]))
sys.exit(int(sys.argv[2]))
"""


@pytest.fixture
def cards(monkeypatch):
    pytest.importorskip("triton")
    card = SimpleNamespace(name="A card", total_memory=80 << 30, major=9, minor=0)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: card)
    monkeypatch.setattr(info, "has_triton", lambda: True)
    monkeypatch.setattr(info, "_timing", lambda device: "a timing")


@pytest.fixture
def run(cards, tmp_path, monkeypatch):
    """Runs steps that pass, fail and hang. It gives the status and the summary's outcomes."""
    (tmp_path / "step.py").write_text(SCRIPT)
    phases = [
        [Step("compile", 60, "step 0 0")],
        [Step("fails", 60, "step 0 3")],
        [Step("hangs", 2, "step 600 0"), Step("passes", 60, "step 0 0", shown=True)],
        [Step("sanitized", 60, "step 0 0", sanitized=True)],
    ]
    monkeypatch.setattr(run_steps, "PHASES", phases)
    monkeypatch.setattr(run_steps, "ROOT", tmp_path)
    monkeypatch.setenv("SANITIZER", "echo")

    def run(*steps):
        status = run_steps.main(["--output", str(tmp_path / "out put"), *steps])
        lines = (tmp_path / "out put/summary.txt").read_text().splitlines()
        return status, dict(line.split()[:2] for line in lines)

    return run


def test_every_step_runs_whatever_fails(run, tmp_path, capsys):
    outcomes = {"fails": "FAILED", "hangs": "TIMED"}
    assert run() == (1, dict.fromkeys(["compile", "passes", "sanitized"], "passed") | outcomes)
    assert (tmp_path / "out put/hangs.txt").read_text().startswith("began 600 0")
    assert (tmp_path / "out put/sanitized.txt").read_text().startswith("--error-exitcode 1 ")
    assert "-- fails: FAILED (3)\nbegan 0 3" in capsys.readouterr().out


def test_a_step_runs_alone(run):
    assert run("passes") == (0, {"compile": "passed", "passes": "passed"})


def test_a_wrong_name_or_no_gpu_is_said(run, monkeypatch, capsys):
    with pytest.raises(SystemExit, match="2"):
        run("timing")
    assert "no step 'timing'. The steps are compile, fails" in capsys.readouterr().err
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(SystemExit, match="2"):
        run()
    assert "no CUDA GPU" in capsys.readouterr().err


def test_the_limits_keep_a_step_under_five_minutes_and_a_run_under_ten():
    longest = [max(step.seconds for step in phase) for phase in run_steps.PHASES]
    longest = [seconds + run_steps._GRACE_SECONDS for seconds in longest]
    assert max(longest) < 300
    assert sum(longest) < 600


def test_info_check_with_no_gpu(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert main(["info", "--check"]) == 1
    out, error = capsys.readouterr()
    assert out.startswith("versions")
    assert "--check needs a CUDA GPU, and torch finds none" in error


@pytest.mark.usefixtures("cards")
def test_info_check_with_no_triton(monkeypatch, capsys):
    monkeypatch.setattr(info, "has_triton", lambda: False)
    assert main(["info", "--check"]) == 1
    assert "pip install triton" in capsys.readouterr().err


def _out_of_memory(variant):
    raise torch.OutOfMemoryError("it is full")


@pytest.mark.usefixtures("cards")
@pytest.mark.parametrize(
    ("on_first_card", "words"),
    [
        (lambda variant: "is off" if variant == VARIANTS[1] else None, "cuda:0: 1 of"),
        (_out_of_memory, "cuda:0: cannot be used: it is full"),
    ],
)
def test_info_check_fails_one_card_and_goes_on(monkeypatch, capsys, on_first_card, words):
    def fault(device, variant):
        return None if device.index else on_first_card(variant)

    monkeypatch.setattr(VARIANT_FAULT, fault)
    assert main(["info", "--check"]) == 1
    out, error = capsys.readouterr()
    assert words in out
    assert ("cuda:0: a timing" in out, "cuda:1: a timing" in out) == (False, True)
    assert "failed on cuda:0. " in error


@pytest.mark.usefixtures("cards")
def test_info_check_stops_at_a_missing_compiler_unless_the_cache_serves(monkeypatch, capsys):
    monkeypatch.setattr(info, "toolchain_advice", lambda: "Install gcc.")
    monkeypatch.setattr(VARIANT_FAULT, lambda device, variant: None)
    assert main(["info", "--check"]) == 0
    monkeypatch.setattr(VARIANT_FAULT, lambda device, variant: "did not build")
    assert main(["info", "--check"]) == 1
    out, error = capsys.readouterr()
    assert (out.count("did not build"), error) == (1, "clipaug info: Install gcc.\n")


def test_the_gpu_table_outlives_a_peer_and_a_workload(monkeypatch, capsys):
    def contenders(workload, batch, dtype):
        return {
            "clipaug": lambda: 1 / (workload.name != "contrastive"),
            gpu._BY_CLIP: lambda: None,
            "kornia": lambda: 1 / 0,
        }

    def race(contenders, rounds, settle):
        for call in contenders.values():
            call()
        return dict.fromkeys(contenders, 6.0) | {"clipaug": 2.0}

    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a card")
    monkeypatch.setattr(gpu.floor, "bytes_moved", lambda pipeline, clip: (100, 300))
    monkeypatch.setattr(gpu, "_bytes_per_ms", lambda rounds: 800)
    monkeypatch.setattr(gpu, "_kernel_ms", lambda call: 1.5)
    monkeypatch.setattr(gpu, "_peak_mb", lambda call: 0)
    monkeypatch.setattr(gpu, "_contenders", contenders)
    monkeypatch.setattr(gpu, "race", race)
    names = "contrastive", "tracking"
    with pytest.raises(SystemExit, match=r"contrastive to float32, contrastive to bfloat16\.$"):
        gpu.main([WORKLOADS[name]._replace(shape=(1, 8, 8), gpu_batch=2) for name in names], 1)
    out, error = capsys.readouterr()
    rows = [" ".join(line.replace("|", "").split()) for line in out.splitlines()]
    assert "contrastive float32 - failed - - - - - -" in rows
    assert "tracking bfloat16 3.0x 2.00 6.00 - failed 1.50 1.00 1.50x" in rows
    assert "ZeroDivisionError" in error


def test_the_rehearsal_hides_packages_and_notices_what_a_card_would(tmp_path):
    pytest.importorskip("triton")
    (tmp_path / "test_mistakes.py").write_text("""
import pytest, torch
from clipaug.process import native_fault

def test_mistakes():
    for package in ("av", "kornia"):
        with pytest.raises(ImportError):
            __import__(package)
    assert native_fault() == "was not built"
    tensor = torch.ones(2, device="cuda") + 1
    assert (str(tensor.device), tensor.cpu().is_cpu) == ("cuda:0", True)
    with pytest.raises(RuntimeError, match="one device"):
        tensor + torch.ones(2)
    torch.cuda.set_sync_debug_mode("error")
    for sync in (tensor.cpu, tensor[0].item, torch.ones(2).cuda):
        with pytest.raises(RuntimeError, match="synchronizing"):
            sync()
""")
    command = [sys.executable, "-m", "tests.gpu.rehearsal", "pytest", "-q", tmp_path]
    out = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert "times here mean nothing" in out
    assert "1 passed" in out, out
