"""Running the native backend's tables on kernels that this processor cannot run itself.

NEON is cross-compiled and runs under qemu-user. AVX-512 is built on SIMDe's plain C.
"""

import atexit
import ctypes
import fcntl
import functools
import os
import shutil
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest


class Emulator(NamedTuple):
    instruction_set: str
    needs: tuple[str, ...]  # programs and files
    defines: tuple[str, ...]
    launcher: tuple[str, ...] = ()


EMULATORS = {
    "qemu": Emulator(
        "neon",
        ("cmake", "aarch64-linux-gnu-g++", "qemu-aarch64"),
        (
            "CMAKE_SYSTEM_NAME=Linux",
            "CMAKE_SYSTEM_PROCESSOR=aarch64",
            "CMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
        ),
        ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"),
    ),
    "simde": Emulator("avx512", ("cmake", "/usr/include/simde"), ("CLIPAUG_EMULATE_AVX512=ON",)),
}


@functools.cache
def _replayer(emulator, folder):
    # Test processes have their folders side by side, and share one build.
    shared = folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder
    build = shared / emulator.instruction_set
    common = "CMAKE_BUILD_TYPE=Release", "CLIPAUG_REPLAY=ON", "CLIPAUG_WERROR=ON"
    defines = [f"-D{define}" for define in (*common, *emulator.defines)]
    with build.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        root = Path(__file__).parents[2]
        subprocess.run(["cmake", "-S", root, "-B", build, *defines], check=True)
        subprocess.run(["cmake", "--build", build, "--parallel", "2"], check=True)
    command = [*emulator.launcher, build / "replay", emulator.instruction_set]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(process.communicate)
    return process


def _run(process, rows, data, sources, targets, statistics, instruction_set, threads):
    def sized(content):
        return struct.pack("q", len(content)) + content

    message = [struct.pack("q", threads), sized(rows), sized(data), sized(bytes(statistics))]
    for arrays in (sources, targets):
        message.append(struct.pack("q", len(arrays)))
        for low, high in map(np.lib.array_utils.byte_bounds, arrays):
            message.append(struct.pack("q", low) + sized(ctypes.string_at(low, high - low)))
    process.stdin.write(b"".join(message))
    process.stdin.flush()
    for low, high in map(np.lib.array_utils.byte_bounds, targets):
        written = process.stdout.read(high - low)
        assert len(written) == high - low, "the emulated program ended"
        ctypes.memmove(low, written, len(written))
    statistics[:] = process.stdout.read(len(statistics))


def route_to(emulator, monkeypatch, folder):
    if missing := [
        need for need in emulator.needs if not (shutil.which(need) or Path(need).exists())
    ]:
        pytest.skip(f"emulating {emulator.instruction_set} needs {', '.join(missing)}")
    run = functools.partial(_run, _replayer(emulator, folder))
    monkeypatch.setattr("clipaug.backends.native._kernels.run", run)
