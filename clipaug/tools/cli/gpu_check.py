"""`clipaug info --check`: every kernel against torch on each GPU, and one timing."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch

from clipaug.backends.triton.variants import VARIANTS
from clipaug.engine.selection import has_triton
from clipaug.engine.toolchain import toolchain_advice
from clipaug.plan.wording import counted

_BATCH_SHAPE = 16, 16, 3, 256, 340
_TIMED_CALLS = 9


def _kinetics(library: Any, **options: str) -> Any:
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


def _timing(device: torch.device) -> str:
    from torchvision.transforms import v2

    batch = torch.randint(256, _BATCH_SHAPE, dtype=torch.uint8, device=device)
    ours, theirs = _kinetics(sys.modules["clipaug"], backend="triton"), _kinetics(v2)
    our_time = _milliseconds(lambda: ours(batch), device)
    their_time = _milliseconds(lambda: torch.stack([theirs(clip) for clip in batch]), device)
    return (
        f"a Kinetics batch of {'x'.join(map(str, _BATCH_SHAPE))} takes {our_time:.2f} ms, and "
        f"{their_time:.2f} ms in torchvision clip by clip ({their_time / our_time:.1f}x)"
    )


def _passes(device: torch.device) -> bool:
    from clipaug.backends.triton import selfcheck  # which imports Triton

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


def check_gpus() -> None:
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
            if _passes(device):
                continue
        except RuntimeError as error:  # a full or busy card says nothing of the others
            print(f"{device}: cannot be used: {error}")
        failed.append(str(device))
    if failed:
        raise ValueError(
            f"the check failed on {', '.join(failed)}. If a kernel is at fault, please report this "
            "output. CLIPAUG_BACKEND=torch avoids the kernels."
        )
