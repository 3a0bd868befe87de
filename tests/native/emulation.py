"""Running the native backend's tables on its NEON kernels, cross-compiled, under qemu-user."""

import atexit
import ctypes
import functools
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

_TOOLS = ("cmake", "aarch64-linux-gnu-g++", "qemu-aarch64")


@functools.cache
def _replayer(folder):
    build = folder / "neon"
    options = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": "aarch64-linux-gnu-g++",
        "CMAKE_BUILD_TYPE": "Release",
        "CLIPAUG_REPLAY": "ON",
        "CLIPAUG_WERROR": "ON",
    }
    defines = [f"-D{name}={value}" for name, value in options.items()]
    subprocess.run(["cmake", "-S", Path(__file__).parents[2], "-B", build, *defines], check=True)
    subprocess.run(["cmake", "--build", build, "--parallel", "2"], check=True)
    command = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", build / "replay", "neon"]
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


def route_to_neon(monkeypatch, folder):
    if missing := [tool for tool in _TOOLS if not shutil.which(tool)]:
        pytest.skip(f"emulating NEON needs {', '.join(missing)}")
    run = functools.partial(_run, _replayer(folder))
    monkeypatch.setattr("clipaug.backends.native._kernels.run", run)
