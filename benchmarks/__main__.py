"""Print benchmark tables as Markdown. Run nothing else on the machine meanwhile."""

from __future__ import annotations

import argparse
import importlib
import platform
import re
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

import torch
import torchvision

import clipaug as ca
from benchmarks.workloads import WORKLOADS


def _module(name: str) -> ModuleType:
    """Imported only when its table is chosen, since some need packages that others do not."""
    return importlib.import_module(f"benchmarks.{name}")


def _workloads(options: argparse.Namespace) -> None:
    if options.device == "cuda":
        _module("gpu").main(options.workloads, options.rounds)
    else:
        _module("cpu").main(options.workloads, options.rounds, options.threads)


_TABLES: dict[str, Callable[[argparse.Namespace], None]] = {
    "workloads": _workloads,
    "host": lambda o: _module("host").main(o.workloads, o.rounds),
    "instructions": lambda o: _module("instructions").main(o.workloads),
    "compiling": lambda o: _module("compiling").main(o.workloads, o.rounds),
    "tiny": lambda o: _module("tiny").main(o.rounds),
    "preview": lambda o: _module("preview").main(o.workloads, o.rounds, o.threads),
    "scaling": lambda o: _module("scaling").main(o.workloads, o.rounds),
    "transforms": lambda o: _module("transforms").main(o.rounds, o.threads),
    "steps": lambda o: _module("steps").main(o.rounds),
    "recipes": lambda o: _module("recipes").main(o.rounds, o.media),
    "targets": lambda o: _module("targets").main(o.rounds, o.threads),
    "loader": lambda o: _module("loader").main(o.rounds),
    "collation": lambda o: _module("collation").main(o.rounds),
    "loading": lambda o: _module("loading").main(o.rounds, o.media),
    "reading": lambda o: _module("reading").main(o.rounds, o.media),
    "cache": lambda o: _module("cache").main(o.rounds, o.media),
    "opening": lambda o: _module("opening").main(o.rounds, o.media),
    "fallbacks": lambda o: _module("fallbacks").main(o.workloads, o.rounds),
    "backends": lambda o: _module("fallbacks").between_backends(o.workloads, o.rounds),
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
