"""Runs the steps of `make gpu-check`. Each runs whatever the others do, and has a time limit."""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from clipaug.process import usable_cores
from tests.gpu import rehearsal

ROOT = Path(__file__).parents[2]

_PYTEST = "pytest -q --tb=short -p no:cacheprovider"
_GRACE_SECONDS = 5  # for an interrupted pytest to report
_TIMED_OUT = 124, -9  # from `timeout`, without and with a kill
_REHEARSAL_PATIENCE = 10
_LINES_OF_A_FAILURE = 15


class Step(NamedTuple):
    name: str
    seconds: float
    command: str  # what follows `python -m`
    shown: bool = False  # whether its output is printed too
    sanitized: bool = False


# A phase's steps run at the same time, so what is timed has a phase to itself.
# The limits keep a whole run under ten minutes.
PHASES = [
    [Step("compile", 60, "tests.gpu.warm_cache")],
    [Step("timings", 200, "benchmarks --device cuda --rounds 3", shown=True)],
    [Step("info", 50, "clipaug info --check", shown=True)],
    [
        Step("parity", 260, f"{_PYTEST} tests/test_parity.py tests/targets/test_planes.py -k cuda"),
        Step("fusion", 260, f"{_PYTEST} tests/test_fusion.py tests/gpu/test_kernels.py -k cuda"),
        Step("streams", 260, f"{_PYTEST} tests/gpu/check_on_gpu.py tests/gpu/check_loader.py"),
        Step(
            "sanitizer",
            260,
            f"{_PYTEST} tests/test_fusion.py tests/gpu/test_kernels.py -k triton-cuda",
            sanitized=True,
        ),
    ],
]


def _start(step: Step, log: Path, rehearse: bool, threads: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", *shlex.split(step.command)]
    settings = {"PYTHONUNBUFFERED": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    settings["OMP_NUM_THREADS"] = str(threads)
    if step.sanitized:  # torch's cache of memory would hide a stray access
        settings |= {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1", "CLIPAUG_FEW_CASES": "1"}
    if rehearse:  # the emulator checks every access itself
        command.insert(2, rehearsal.__name__)
    elif step.sanitized:
        found = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
        command = [os.environ.get("SANITIZER", found), "--error-exitcode", "1", *command]
    seconds = step.seconds * (_REHEARSAL_PATIENCE if rehearse else 1)
    limit = ["timeout", "--signal=INT", f"--kill-after={_GRACE_SECONDS}", str(seconds)]
    with log.open("w") as file:
        return subprocess.Popen(
            [*limit, *command],
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
            cwd=ROOT,
            env=os.environ | settings,
        )


def _run_phase(steps: Sequence[Step], folder: Path, rehearse: bool) -> bool:
    """Whether all passed. A step joins the summary as it ends, in case this run is stopped."""
    print(f"\n== {', '.join(step.name for step in steps)}", flush=True)
    threads, start = max(usable_cores() // len(steps), 1), time.monotonic()
    logs = {step: folder / f"{step.name}.txt" for step in steps}
    running = {step: _start(step, logs[step], rehearse, threads) for step in steps}
    all_passed = True
    try:
        while running:
            time.sleep(0.1)
            for step in [step for step, process in running.items() if process.poll() is not None]:
                status = running.pop(step).returncode
                all_passed &= status == 0
                failure = "TIMED OUT" if status in _TIMED_OUT else f"FAILED ({status})"
                outcome, seconds = failure if status else "passed", time.monotonic() - start
                with (folder / "summary.txt").open("a") as summary:
                    print(f"{step.name:10} {outcome:12} {seconds:4.0f} s", file=summary)
                lines = logs[step].read_text(errors="replace").splitlines()
                if not step.shown:
                    lines = lines[-_LINES_OF_A_FAILURE if status else -1 :]
                print(f"-- {step.name}: {outcome}", *lines, sep="\n", flush=True)
    finally:
        for process in running.values():  # Ctrl-C does not reach what `timeout` runs
            process.terminate()
    return all_passed


def main(arguments: Sequence[str] | None = None) -> int:
    names = [step.name for phase in PHASES for step in phase]
    parser = argparse.ArgumentParser("make gpu-check", description=__doc__)
    parser.add_argument("steps", nargs="*", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--output", type=Path, required=True, help="the folder for their output")
    parser.add_argument("--rehearse", action="store_true", help="with no GPU, on the emulator")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.steps if name not in names]:
        parser.error(f"there is no step {unknown[0]!r}. The steps are {', '.join(names)}.")
    if not options.rehearse and not torch.cuda.is_available():
        parser.error("torch finds no CUDA GPU. `make gpu-rehearsal` needs none.")

    summary = options.output / "summary.txt"
    options.output.mkdir(parents=True, exist_ok=True)
    summary.write_text(f"{rehearsal.NOTICE}\n" if options.rehearse else "")
    chosen = {"compile", *(options.steps or names)}  # every step is quicker with a warm cache
    phases = [[step for step in phase if step.name in chosen] for phase in PHASES]
    passed = [_run_phase(phase, options.output, options.rehearse) for phase in phases if phase]
    print(
        f"\n== Summary. Each step's output is in {options.output}.\n{summary.read_text()}", end=""
    )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
