"""`python -m tests.gpu.rehearsal MODULE ...` runs a module as on a GPU machine, but smaller."""

from __future__ import annotations

import os
import runpy
import sys
from collections import defaultdict
from typing import Any

NOTICE = "REHEARSAL: an emulator stands in for the GPU, so times here mean nothing."

# A GPU machine need have only torch, torchvision, Triton and pytest.
_HIDDEN = "av", "kornia", "scipy", "torchcodec", "tqdm", "yaml", "clipaug.backends.native._kernels"


def pytest_collection_modifyitems(config: Any, items: list[Any]) -> None:
    """Of the tests that `make test` runs too, keep one case for each runner."""
    cases = defaultdict(list)
    for item in items:
        runner = item.callspec.params.get("runner") if hasattr(item, "callspec") else None
        cases[(item.function, runner) if runner else item].append(item)
    config.hook.pytest_deselected(items=[item for group in cases.values() for item in group[1:]])
    items[:] = [group[0] for group in cases.values()]


def _shrink_timings() -> None:
    from benchmarks import gpu, host, measuring
    from benchmarks.workloads import WORKLOADS

    for name, workload in WORKLOADS.items():
        _, height, width = workload.shape
        WORKLOADS[name] = workload._replace(shape=(1, height // 4, width // 4), gpu_batch=1)
    gpu.race = host.race = lambda contenders, rounds, *settle: measuring.race(
        contenders, 1, *settle, seconds=0
    )
    host._WARM_UP_BATCHES = 1
    gpu._COPIED_BYTES, gpu._PROFILED_CALLS = 1 << 20, 1


def _shrink_info() -> None:
    from clipaug.tools.cli import info

    info._BATCH_SHAPE, info._TIMED_CALLS = (1, 1, 3, 256, 340), 1


def main() -> None:
    print(NOTICE, flush=True)
    sys.modules.update(dict.fromkeys(_HIDDEN))
    os.environ.pop("TRITON_INTERPRET", None)
    os.environ.update(CLIPAUG_REHEARSAL="1", CLIPAUG_FEW_CASES="1")
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # others' plugins need what is hidden
    os.environ["PYTEST_PLUGINS"] = "tests.gpu.rehearsal"
    from tests.gpu.fake_cuda import fake_cuda

    del sys.argv[0]
    module = sys.argv[0]
    # The benchmarks look at no result, so one block of each launch will do.
    with fake_cuda(sample=1 if module == "benchmarks" else None):
        if module == "benchmarks":
            _shrink_timings()
        elif module == "clipaug":
            _shrink_info()
        runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
