"""Compiles the Triton kernels for real cards, with no card, and fails if one spills registers.

`python -m tests.gpu.build_kernels` builds every variant for every card, which takes about ten
minutes on two cores. Name cards to build only for those.
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from clipaug.backends.triton import device, kernels
from clipaug.backends.triton.variants import VARIANTS
from clipaug.process import usable_cores
from emulator import resources

CARDS = {
    **{f"sm_{number}": GPUTarget("cuda", number, 32) for number in (75, 80, 90, 100, 120)},
    "gfx942": GPUTarget("hip", "gfx942", 64),
}
_BUFFERS = {"words": "*i64", "statistics": "*fp32", "totals": "*i64"}


def spilt_bytes(card, variant):
    target, kernel = CARDS[card], getattr(kernels, variant.kernel)
    options = dict(device.compile_options(variant, target.arch if target.backend == "cuda" else 0))
    constants = {name: options.pop(name) for name in kernel.arg_names if name in options}
    signature = {name: "constexpr" if name in constants else "i32" for name in kernel.arg_names}
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(_BUFFERS))}
    compiled = triton.compile(
        ASTSource(kernel, signature | _BUFFERS, constants, aligned), target, options
    )
    if target.backend == "hip":
        # The JIT refuses an option that the backend lacks, where `triton.compile` drops it.
        assert options.keys() <= compiled.metadata._asdict().keys()
        return int(compiled.asm["amdgcn"].split(".private_segment_fixed_size:")[1].split()[0])
    _, stack, local = resources(compiled.asm["cubin"])
    return stack + local


def _spills(build):
    spilt = spilt_bytes(*build)
    print(*build, f"spills {spilt} bytes" if spilt else "ok", flush=True)
    return spilt > 0


if __name__ == "__main__":
    builds = list(product(sys.argv[1:] or CARDS, VARIANTS))
    with ProcessPoolExecutor(usable_cores()) as pool:
        failures = sum(pool.map(_spills, builds))
    sys.exit(f"{failures} of {len(builds)} builds spill." if failures else None)
