"""Compiles the Triton kernels for real cards, and prints what each uses as JSON.

It runs in a process of its own, because the tests' process has Triton in interpreter mode.
"""

import json
import re
import subprocess
import tempfile
from pathlib import Path

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from clipaug.backends.triton import launch
from clipaug.backends.triton.kernel import resample

# Every dtype as a source and as a target.
DTYPE_PAIRS = [
    (torch.uint8, torch.float32),
    (torch.uint8, torch.bfloat16),
    (torch.uint8, torch.uint8),
    (torch.float32, torch.float16),
    (torch.bfloat16, torch.uint16),
    (torch.float16, torch.uint8),
    (torch.uint16, torch.float32),
]


def usage(kernel, constants, capability):
    signature = {name: "constexpr" if name in constants else "i32" for name in kernel.arg_names}
    aligned_words = {(0,): [["tt.divisibility", 16]]}
    source = ASTSource(kernel, signature | {"words": "*i64"}, constants, aligned_words)
    compiled = triton.compile(source, GPUTarget("cuda", capability, 32), launch.OPTIONS)
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(compiled.asm["cubin"])
        tool = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
        report = subprocess.check_output([tool, "-res-usage", file.name], text=True)
    return {name: int(value) for name, value in re.findall(r"(REG|STACK|LOCAL):(\d+)", report)}


if __name__ == "__main__":
    usages = {
        f"sm_{capability} {pair}": usage(resample, launch.constants(*pair), capability)
        for capability in (80, 90, 100)
        for pair in DTYPE_PAIRS
    }
    print(json.dumps(usages, indent=1))
