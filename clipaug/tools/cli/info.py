"""Show versions, backends, the instruction set, devices and threads."""

from __future__ import annotations

import argparse
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable
from importlib import metadata
from typing import Any

import torch

from clipaug.backends.triton import toolchain_advice
from clipaug.backends.triton.variants import VARIANTS
from clipaug.compiler.selection import asked_for, has_triton, native_remedy
from clipaug.plan.text import counted
from clipaug.process import native_fault, thread_budget, usable_cores

_PACKAGES = "torch", "torchvision", "triton", "numpy", "pillow", "av", "kornia", "torchcodec"

# What --check times.
_BATCH_SHAPE = 16, 16, 3, 256, 340
_TIMED_CALLS = 9

_EPILOG = """\
The command lists the versions of clipaug and of the packages that it builds
on, whether each backend is ready, the instruction set in use, the devices, the
threads that a call gets, and any CLIPAUG_ variables that are set. Include its
output in a bug report.

If the native backend was not built, CPU clips run several times slower, and
the output says what to do. Either there was no compiler, or Python was started
in the clone after an install without -e.

On first use, Triton builds a small Python extension and keeps it in its cache.
For that it needs Python.h, and gcc, clang or a compiler named in CC. If one is
missing, the output says what to install. Until then, GPU clips run on the
slower torch backend, with a warning.

On each CUDA device, --check compares every Triton kernel with torch and prints
a line for each. It then times a Kinetics batch: 16 clips of 16x256x340,
cropped at random to 224, flipped and normalised. For comparison, torchvision
takes the batch clip by clip, so that each clip has its own draw. The batch
needs about 0.5 GB on the card.

The first check takes a few minutes, since it compiles every kernel. The
kernels stay in Triton's cache, so later programs start sooner too. The exit
status is 1 if a kernel is wrong or does not build, if a card cannot be used,
or if there is no GPU or no Triton.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="also test the kernels on each GPU, and time a batch"
    )
    parser.epilog = _EPILOG


def run(options: argparse.Namespace) -> int:
    asked_for("auto")  # refuses a wrong CLIPAUG_BACKEND
    settings = [f"{key}={value}" for key, value in os.environ.items() if key.startswith("CLIPAUG_")]
    python = f"Python {platform.python_version()} on {platform.system()}"
    sections = {
        "versions": [version(), python, *map(_version_of, _PACKAGES)],
        "backends": [
            f"native: {_native_status()}",
            f"triton: {_triton_status()}",
            "torch: ready",
            "pil: ready",
        ],
        "devices": _devices(),
        "threads": ["{}: {}".format(*thread_budget())],
        "settings": sorted(settings) or ["no CLIPAUG_ variable is set"],
    }
    for title, lines in sections.items():
        print(f"{title:10}" + f"\n{'':10}".join(lines))
    if options.check:
        print()
        _check_gpus()
    return 0


def version() -> str:
    return f"clipaug {sys.modules['clipaug'].__version__}"


def _version_of(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} is not installed"


def _native_status() -> str:
    if fault := native_fault():
        return f"{fault}. {native_remedy()}"
    from clipaug.backends.native import INSTRUCTION_SETS, instruction_set

    return f"ready, with instruction set {instruction_set()} (of {', '.join(INSTRUCTION_SETS)})"


def _triton_status() -> str:
    if not has_triton():
        return "not installed"
    if not torch.cuda.is_available():
        return "installed, but torch finds no CUDA GPU"
    if advice := toolchain_advice():
        return f"can run only what its cache holds. {advice}"
    return "ready"


def _architecture(card: Any) -> str:
    if torch.version.hip:  # ROCm appends features, as in gfx942:sramecc+:xnack-
        return f"{card.gcnArchName.split(':')[0]}, ROCm {torch.version.hip}"
    return f"sm_{card.major}{card.minor}"


def _devices() -> list[str]:
    devices = [f"cpu: {platform.machine()}, usable cores: {usable_cores()}"]
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(index)
        memory = f"{card.total_memory / 2**30:.0f} GiB"
        devices.append(f"cuda:{index}: {card.name}, {memory}, {_architecture(card)}")
    return devices + ["mps, on the torch backend"] * torch.backends.mps.is_available()


def _check_gpus() -> None:
    """Raises ValueError unless there is a GPU and every GPU passes."""
    if not torch.cuda.is_available():
        is_gpu_build = torch.version.cuda or torch.version.hip
        advice = "Check the driver." if is_gpu_build else "Install a torch built for CUDA or ROCm."
        raise ValueError(f"--check needs a CUDA GPU, and torch finds none. {advice}")
    if not has_triton():
        raise ValueError("--check needs Triton. Install it with `pip install triton`.")
    failed = []
    for index in range(torch.cuda.device_count()):
        device = torch.device("cuda", index)
        try:
            if _check_gpu(device):
                continue
        except RuntimeError as error:  # this card may be full or busy, so go on to the next
            print(f"{device}: cannot be used: {error}")
        failed.append(str(device))
    if failed:
        raise ValueError(
            f"the check failed on {', '.join(failed)}. If a kernel is at fault, please report this "
            "output. CLIPAUG_BACKEND=torch avoids the kernels."
        )


def _check_gpu(device: torch.device) -> bool:
    """Checks every kernel on one GPU, prints the results, and returns whether all passed."""
    from clipaug.backends.triton import selfcheck  # here, since it imports Triton

    total, failures = len(VARIANTS), 0
    print(f"{device}: checking {counted(total, 'kernel')}. Each is compiled on its first run.")
    for number, variant in enumerate(VARIANTS, 1):
        print(f"  {number}/{total} {variant} ... ", end="", flush=True)
        fault = selfcheck.variant_fault(device, variant)
        print(fault or "ok")
        failures += fault is not None
        if failures == number == 1 and (advice := toolchain_advice()):
            raise ValueError(advice)  # the others would fail alike
    if failures:
        print(f"{device}: {failures} of {counted(total, 'kernel')} failed")
        return False
    print(f"{device}: every kernel matches torch", flush=True)
    print(f"{device}: {_timing(device)}")
    return True


def _timing(device: torch.device) -> str:
    from torchvision.transforms import v2

    batch = torch.randint(256, _BATCH_SHAPE, dtype=torch.uint8, device=device)
    ours, theirs = (
        _kinetics_pipeline(sys.modules["clipaug"], backend="triton"),
        _kinetics_pipeline(v2),
    )
    our_time = _milliseconds(lambda: ours(batch), device)
    their_time = _milliseconds(lambda: torch.stack([theirs(clip) for clip in batch]), device)
    return (
        f"a Kinetics batch of {'x'.join(map(str, _BATCH_SHAPE))} takes {our_time:.2f} ms, and "
        f"{their_time:.2f} ms in torchvision clip by clip ({their_time / our_time:.1f}x)"
    )


def _kinetics_pipeline(library: Any, **options: str) -> Any:
    steps = [
        library.RandomResizedCrop(224, scale=(0.3, 1.0)),
        library.RandomHorizontalFlip(),
        library.ToDtype(torch.float32, scale=True),
        library.Normalize((0.45,) * 3, (0.225,) * 3),
    ]
    return library.Compose(steps, **options)


def _milliseconds(call: Callable[[], object], device: torch.device) -> float:
    times = []
    for _ in range(1 + _TIMED_CALLS):  # the first warms up
        start = time.perf_counter()
        call()
        torch.cuda.synchronize(device)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[1:])
