"""The GPU backend: one upload, then launches that all clips of a batch share.

`passes` picks each stage's kernels from `variants`, `operands` encodes their numbers, and
`launches` packs them. None of those imports Triton, which waits for the first run.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence

import torch

from clipaug.backends.launch import Launch
from clipaug.backends.sources import Source
from clipaug.backends.table import lacks_kernel
from clipaug.backends.triton.launches import PackedLaunch
from clipaug.backends.triton.variants import GROUP
from clipaug.plan.program import Opcode
from clipaug.process import setting

__all__ = [
    "KernelFault",
    "PackedLaunch",
    "faults",
    "interpreted",
    "lacks",
    "run",
    "run_packed",
    "toolchain_advice",
]

# What a first-use check has found wrong, as the end of a sentence. Such a device uses torch.
faults: dict[torch.device, str] = {}
# A block of threads sees only its own group of channels.
_ACROSS_CHANNELS = {Opcode.PICK: "reordering", Opcode.MATRIX: "combining"}


class KernelFault(RuntimeError):
    """A kernel failed its first-use check, so nothing was run."""


def interpreted() -> bool:
    """Whether Triton runs kernels in its interpreter, on CPU data."""
    return setting("TRITON_INTERPRET") == "1"


def lacks(launch: Launch) -> str | None:
    for stage in (stages := launch.distinct_stages()):
        if stage.wide:
            return "float64"
        for part in (stage, *stage.reductions):
            for opcode, channels, _ in part.program:
                if opcode in _ACROSS_CHANNELS and max(channels, part.source_channels) > GROUP:
                    return f"{_ACROSS_CHANNELS[opcode]} more than {GROUP} channels"
    return lacks_kernel(stages)


def run(launch: Launch, sources: Sequence[Source]) -> torch.Tensor:
    return run_packed(PackedLaunch(launch, sources))


def run_packed(packed: PackedLaunch) -> torch.Tensor:
    from clipaug.backends.triton import device, selfcheck

    if fault := selfcheck.first_use_fault(packed):
        faults[packed.launch.device] = fault
        raise KernelFault(fault)
    packed.allocate()
    device.run_kernels(packed)
    return packed.result


def _finds_header(compiler: str, header: str) -> bool:
    scheme = sysconfig.get_default_scheme().replace("posix_local", "posix_prefix")  # Debian's
    command = [compiler, "-E", "-x", "c", f"-I{sysconfig.get_path('include', scheme)}", "-"]
    source = f"#include <{header}>\n".encode()
    try:
        return subprocess.run(command, input=source, capture_output=True).returncode == 0
    except OSError:
        return False


def toolchain_advice() -> str | None:
    """What to install so that Triton can build, or None if nothing is missing.

    Triton builds nothing that its cache holds already, so this explains a failure and forbids
    nothing. It looks for the compiler and the headers where Triton does.
    """
    if sys.platform != "linux":  # ports to other systems bring their own compiler
        return None
    compiler = os.environ.get("CC", shutil.which("gcc") or shutil.which("clang"))
    headers = f"python{sysconfig.get_python_version()}-dev"
    if compiler is None:
        return (
            "Triton needs a C compiler and Python.h, and finds neither gcc nor clang. Install "
            f"them (`apt install build-essential {headers}`), or name a compiler in CC."
        )
    if not shutil.which(compiler):
        return f"Triton needs a C compiler, and CC={compiler!r} is no program. Correct or unset CC."
    if not _finds_header(compiler, "stdlib.h"):
        return (
            f"Triton needs a C compiler, and {compiler} cannot compile with the C library's "
            "headers. Install them (`apt install build-essential`)."
        )
    if not _finds_header(compiler, "Python.h"):
        return (
            f"Triton needs Python.h, and {compiler} does not find it. Install Python's headers "
            f"(`apt install {headers}` or `dnf install python3-devel`)."
        )
    return None
