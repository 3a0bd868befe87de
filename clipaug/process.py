"""This process: its environment settings, its share of the machine, and safety across forks."""

from __future__ import annotations

import importlib
import math
import os
import shutil
import threading
from functools import cache
from pathlib import Path
from types import ModuleType

import torch
from torch.utils.data import get_worker_info

from clipaug.plan.text import counted

# `os.environ` raises and catches two errors for a name that is not set, so its dict is asked first.
_stored = getattr(os.environ, "_data", None) if os.name == "posix" else None
_encoded = cache(os.fsencode)


def setting(name: str) -> str:
    """Empty if it is not set."""
    if _stored is not None and _encoded(name) not in _stored:
        return ""
    return os.environ.get(name, "")


def integer_setting(name: str, least: int) -> int | None:
    text = setting(name).strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {text!r}.")
    return int(text)


_MOST_THREADS = 256


class _Share(threading.local):
    threads: int | None = None


_share = _Share()


def cpu_quota(root: Path, membership: str) -> float:
    """The cores that cgroups allow, given the text of /proc/self/cgroup."""
    unified = [line[4:] for line in membership.splitlines() if line.startswith("0::/")]
    own = Path(unified[0] if unified else "")
    files = [[root / folder / "cpu.max"] for folder in (own, *own.parents)]
    files.append([root / "cpu/cpu.cfs_quota_us", root / "cpu/cpu.cfs_period_us"])
    cores = math.inf
    for paths in files:
        try:
            quota, period = map(int, " ".join(path.read_text() for path in paths).split())
        except (OSError, ValueError):  # no such file, or "max"
            continue
        if quota > 0:
            cores = min(cores, quota / period)
    return cores


@cache
def _own_quota() -> float:
    try:
        return cpu_quota(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup").read_text())
    except OSError:
        return math.inf


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return math.ceil(min(cores or 1, _own_quota()))


def share_of_cores(cores: int, workers: int, local_ranks: int) -> int:
    return max(cores // (workers * local_ranks), 1)


def _local_ranks() -> int:
    return integer_setting("LOCAL_WORLD_SIZE", least=1) or 1


def cores_of_rank() -> int:
    return share_of_cores(usable_cores(), 1, _local_ranks())


def set_thread_share(threads: int | None) -> int | None:
    """For a loader's worker, which may be one thread among several. Gives the share before."""
    before, _share.threads = _share.threads, threads
    return before


def thread_budget() -> tuple[int, str]:
    """How many threads a call may use, and why."""
    forced = integer_setting("CLIPAUG_THREADS", least=1)
    if forced:
        return min(forced, _MOST_THREADS), "set by CLIPAUG_THREADS"
    if _share.threads:
        return _share.threads, "this ClipLoader worker's share of the cores"
    worker = get_worker_info()
    if worker is None:
        return torch.get_num_threads(), "torch.get_num_threads() in a main process"
    cores, ranks = usable_cores(), _local_ranks()
    why = f"{counted(cores, 'core')} shared by {counted(worker.num_workers, 'worker')}"
    why += f" in each of {ranks} local ranks" if ranks > 1 else ""
    return share_of_cores(cores, worker.num_workers, ranks), why


@cache
def physical_memory() -> float:
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    except (AttributeError, ValueError, OSError):
        return math.inf


@cache
def shared_memory() -> float:
    """The size of what worker processes hand their tensors over in."""
    return shutil.disk_usage("/dev/shm").total if os.path.isdir("/dev/shm") else math.inf


# Held while torch's global generator is used, which has a lock inside, and for late imports.
# There is only this one, so no two can be taken in the wrong order.
no_fork = threading.RLock()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=no_fork.release
    )

# torch sets up an op at its first use, under a lock and without the GIL. Every call needs this one.
torch.empty(1, device="cpu")


@cache
def imported(name: str) -> ModuleType:
    with no_fork:
        return importlib.import_module(name)
