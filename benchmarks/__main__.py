"""Print benchmark tables as Markdown. Run nothing else on the machine meanwhile."""

from __future__ import annotations

import argparse
import platform
import re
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

_TABLES = (
    "workloads",
    "host",
    "tiny",
    "preview",
    "scaling",
    "transforms",
    "targets",
    "loader",
    "loading",
    "reading",
    "cache",
    "fallbacks",
    "backends",
)


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return found[1] if found else platform.machine()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--tables", nargs="+", choices=_TABLES, default=_TABLES[:2])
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

    workloads, rounds = [WORKLOADS[name] for name in options.workloads], options.rounds
    print(f"{_processor()}; torch {torch.__version__}, torchvision {torchvision.__version__}")
    probe = torch.zeros(1, 3, 8, 8, dtype=torch.uint8, device=options.device)
    print(str(ca.explain(ca.Identity(), probe)).splitlines()[1])
    all_threads = torch.get_num_threads()
    for table in options.tables:
        torch.set_num_threads(all_threads)
        if table == "workloads" and options.device == "cuda":
            gpu.main(workloads, rounds)
        elif table == "workloads":
            cpu.main(workloads, rounds, options.threads)
        elif table == "host":
            host.main(workloads, rounds)
        elif table == "scaling":
            scaling.main(workloads, rounds)
        elif table == "preview":
            preview.main(workloads, rounds, options.threads)
        elif table == "backends":
            fallbacks.between_backends(workloads, rounds)
        elif table == "tiny":
            tiny.main(rounds)
        elif table == "transforms":
            transforms.main(rounds, options.threads)
        elif table == "targets":
            targets.main(rounds, options.threads)
        elif table == "loader":
            loader.main(rounds)
        elif table == "loading":
            loading.main(rounds, options.media)
        elif table == "reading":
            reading.main(rounds, options.media)
        elif table == "cache":
            cache.main(rounds, options.media)
        else:
            fallbacks.main(workloads, rounds)


if __name__ == "__main__":
    main()
