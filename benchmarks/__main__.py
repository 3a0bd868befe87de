"""Print benchmark tables as Markdown. Run nothing else on the machine meanwhile."""

from __future__ import annotations

import argparse
import platform
import re
from collections.abc import Callable
from pathlib import Path

import torch
import torchvision

import clipaug as ca
from benchmarks import (
    cache,
    cpu,
    fallbacks,
    gpu,
    host,
    loader,
    loading,
    preview,
    reading,
    scaling,
    targets,
    tiny,
    transforms,
)
from benchmarks.workloads import WORKLOADS


def _workloads(options: argparse.Namespace) -> None:
    if options.device == "cuda":
        gpu.main(options.workloads, options.rounds)
    else:
        cpu.main(options.workloads, options.rounds, options.threads)


_TABLES: dict[str, Callable[[argparse.Namespace], None]] = {
    "workloads": _workloads,
    "host": lambda o: host.main(o.workloads, o.rounds),
    "tiny": lambda o: tiny.main(o.rounds),
    "preview": lambda o: preview.main(o.workloads, o.rounds, o.threads),
    "scaling": lambda o: scaling.main(o.workloads, o.rounds),
    "transforms": lambda o: transforms.main(o.rounds, o.threads),
    "targets": lambda o: targets.main(o.rounds, o.threads),
    "loader": lambda o: loader.main(o.rounds),
    "loading": lambda o: loading.main(o.rounds, o.media),
    "reading": lambda o: reading.main(o.rounds, o.media),
    "cache": lambda o: cache.main(o.rounds, o.media),
    "fallbacks": lambda o: fallbacks.main(o.workloads, o.rounds),
    "backends": lambda o: fallbacks.between_backends(o.workloads, o.rounds),
}


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return found[1] if found else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=_TABLES, default=["workloads", "host"])
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--threads", type=int, default=1, help="for the CPU workloads and transforms"
    )
    parser.add_argument("--media", type=Path, help="real videos and frame folders to read")
    options = parser.parse_args()
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda needs a GPU, and torch finds none")
    if min(options.rounds, options.threads) < 1:
        parser.error("--rounds and --threads must be at least 1")

    options.workloads = [WORKLOADS[name] for name in options.workloads]
    print(f"{_processor()}; torch {torch.__version__}, torchvision {torchvision.__version__}")
    probe = torch.zeros(1, 3, 8, 8, dtype=torch.uint8, device=options.device)
    print(str(ca.explain(ca.Identity(), probe)).splitlines()[1])
    all_threads = torch.get_num_threads()
    for table in options.tables:
        torch.set_num_threads(all_threads)
        _TABLES[table](options)


if __name__ == "__main__":
    main()
