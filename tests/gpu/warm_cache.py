"""Fills Triton's cache, by checking each kernel variant on the first GPU, on all cores."""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import torch

from clipaug.backends.triton.selfcheck import variant_fault
from clipaug.backends.triton.variants import VARIANTS
from clipaug.process import usable_cores

_MOST_PROCESSES = 16  # each holds a CUDA context


def _fails(number: int) -> bool:
    fault = variant_fault(torch.device("cuda", 0), VARIANTS[number])
    print(f"{VARIANTS[number]}: {fault or 'ok'}", flush=True)
    return fault is not None


if __name__ == "__main__":
    # This process has not touched CUDA, so it can fork.
    count, context = min(usable_cores(), _MOST_PROCESSES), multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count, context) as pool:
        failures = sum(pool.map(_fails, range(len(VARIANTS))))
    sys.exit(f"{failures} of {len(VARIANTS)} kernels failed." if failures else None)
