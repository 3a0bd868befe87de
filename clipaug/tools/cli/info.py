"""Show versions, backends, the instruction set, devices and threads."""

from __future__ import annotations

import argparse
import os
import platform
import sys
from importlib import metadata
from typing import Any

import torch

from clipaug.engine.machine import thread_budget, usable_cores
from clipaug.engine.selection import asked_for, has_triton, native_fault, native_remedy
from clipaug.engine.toolchain import toolchain_advice
from clipaug.tools.cli.gpu_check import check_gpus

_PACKAGES = "torch", "torchvision", "triton", "numpy", "pillow", "av", "kornia", "torchcodec"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--check", action="store_true", help="also test the kernels on each GPU, and time a batch"
    )
    parser.epilog = "Its output belongs in a bug report."


def version() -> str:
    return f"clipaug {sys.modules['clipaug'].__version__}"


def _version_of(package: str) -> str:
    try:
        return f"{package} {metadata.version(package)}"
    except metadata.PackageNotFoundError:
        return f"{package} is not installed"


def _native() -> str:
    if fault := native_fault():
        return f"{fault}. {native_remedy()}"
    from clipaug.backends.native import INSTRUCTION_SETS, instruction_set

    return f"ready, with instruction set {instruction_set()} (of {', '.join(INSTRUCTION_SETS)})"


def _triton() -> str:
    if not has_triton():
        return "not installed"
    if not torch.cuda.is_available():
        return "installed, but torch finds no CUDA GPU"
    if advice := toolchain_advice():
        return f"can run only what its cache holds. {advice}"
    return "ready"


def _architecture(card: Any) -> str:
    if torch.version.hip:  # whose names carry features, as in gfx942:sramecc+:xnack-
        return f"{card.gcnArchName.split(':')[0]}, ROCm {torch.version.hip}"
    return f"sm_{card.major}{card.minor}"


def _devices() -> list[str]:
    devices = [f"cpu: {platform.machine()}, usable cores: {usable_cores()}"]
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        card = torch.cuda.get_device_properties(index)
        memory = f"{card.total_memory / 2**30:.0f} GiB"
        devices.append(f"cuda:{index}: {card.name}, {memory}, {_architecture(card)}")
    return devices + ["mps, on the torch backend"] * torch.backends.mps.is_available()


def run(options: argparse.Namespace) -> int:
    asked_for("auto")  # refuses a wrong CLIPAUG_BACKEND
    settings = [f"{key}={value}" for key, value in os.environ.items() if key.startswith("CLIPAUG_")]
    python = f"Python {platform.python_version()} on {platform.system()}"
    sections = {
        "versions": [version(), python, *map(_version_of, _PACKAGES)],
        "backends": [f"native: {_native()}", f"triton: {_triton()}", "torch: ready", "pil: ready"],
        "devices": _devices(),
        "threads": ["{}: {}".format(*thread_budget())],
        "settings": sorted(settings) or ["no CLIPAUG_ variable is set"],
    }
    for title, lines in sections.items():
        print(f"{title:10}" + f"\n{'':10}".join(lines))
    if options.check:
        print()
        check_gpus()
    return 0
