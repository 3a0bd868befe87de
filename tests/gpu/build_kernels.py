"""Compiles the Triton kernels for real cards, and prints what each uses as JSON.

It runs in a process of its own, because the tests' process has Triton in interpreter mode.
With --all it builds every kernel for every dtype on every card.
"""

import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from clipaug.backends.triton import device, kernels
from clipaug.plan.spec import DTYPES, dtype_name
from clipaug.plan.stage import Kernel

CAPABILITIES = (80, 90, 100)
SOURCES = range(len(DTYPES) - 1)  # float64 stays with torch
BUFFERS = {"words": "*i64", "floats": "*fp32", "totals": "*i64"}
KERNELS = {
    **{kernel.name.lower(): ("write", kernel.value) for kernel in Kernel if kernel < Kernel.REDUCE},
    **{name: (name, None) for name in ("convolve_down", "add_to_totals", "finish_statistics")},
}


def usage(capability, name, source):
    function, kernel_code = KERNELS[name]
    kernel, offered = getattr(kernels, function), {"SOURCE": source, "KERNEL": kernel_code}
    constants = {name: value for name, value in offered.items() if name in kernel.arg_names}
    signature = {name: "constexpr" if name in constants else "i32" for name in kernel.arg_names}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(BUFFERS))}
    tree = ASTSource(kernel, signature | BUFFERS, constants, aligned)
    compiled = triton.compile(tree, GPUTarget("cuda", capability, 32), device.OPTIONS)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(compiled.asm["cubin"])
        tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
        report = subprocess.check_output([tool, "-res-usage", file.name], text=True)
    return {name: int(value) for name, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", report)}


def builds(every_dtype):
    """Each kernel for each card. Dtypes take turns, so that each card meets them all."""
    for shift, capability in enumerate(CAPABILITIES):
        for turn, name in enumerate(KERNELS):
            for source in SOURCES if every_dtype else [(turn + 2 * shift) % len(SOURCES)]:
                yield capability, name, source


if __name__ == "__main__":
    wanted = list(builds("--all" in sys.argv))
    names = [f"sm_{card} {name} {dtype_name(DTYPES[source])}" for card, name, source in wanted]
    with ProcessPoolExecutor(2) as pool:
        usages = pool.map(usage, *zip(*wanted, strict=True))
        print(json.dumps(dict(zip(names, usages, strict=True)), indent=1))
