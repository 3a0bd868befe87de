"""This process: its settings, rank and share of the machine, forks, and torch's modes."""

from __future__ import annotations

import importlib
import math
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, wraps
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import torch
from torch.overrides import has_torch_function_unary
from torch.utils.data import get_worker_info

from clipaug.compat import recorded_tensors, untraced
from clipaug.plan.errors import InputError
from clipaug.plan.text import counted

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Smaller blocks are recycled well enough by malloc.
SMALLEST_POOLED = 1 << 20
# Holds a worker's batch of 32 float32 clips of 16x224x224 between one batch and the next.
_DEFAULT_POOL_MB = 512
_MOST_THREADS = 256
_CAN_DISTRIBUTE = torch.distributed.is_available()
_is_jit_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]
_ACCELERATOR = (torch.accelerator.current_accelerator() or torch.device("cpu")).type

_FIRST_PROCESS = os.getpid()

_parent_rank: int | None = None


def setting(name: str) -> str:
    """Empty if it is not set."""
    return os.environ.get(name, "")


def integer_setting(name: str, least: int) -> int | None:
    text = setting(name).strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {text!r}.")
    return int(text)


@cache
def pool_bytes() -> int:
    """The most freed memory that is kept for reuse."""
    megabytes = integer_setting("CLIPAUG_POOL_MB", least=0)
    return min(_DEFAULT_POOL_MB if megabytes is None else megabytes, 1 << 30) << 20


class _Share(threading.local):
    threads: int | None = None


_share = _Share()


def cpu_quota(root: Path, membership: str) -> float:
    """The cores that cgroups allow, given the text of /proc/self/cgroup."""
    unified = [line[4:] for line in membership.splitlines() if line.startswith("0::/")]
    group = Path(unified[0] if unified else "")
    files = [[root / folder / "cpu.max"] for folder in (group, *group.parents)]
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
    """The size of /dev/shm, through which workers hand over all but their reused batches."""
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


@cache
def native_fault() -> str | None:
    """Why the native backend cannot be used, if it cannot."""
    try:
        imported("clipaug.backends.native")
    except ModuleNotFoundError:
        return "was not built"
    except ImportError as error:
        return f"failed to load ({error})"
    return None


def is_worker() -> bool:
    """Whether this process may hold files and connections that its parent opened."""
    return os.getpid() != _FIRST_PROCESS or get_worker_info() is not None


def distributed_rank() -> int:
    if _CAN_DISTRIBUTE and torch.distributed.is_initialized():
        return torch.distributed.get_rank()
    if _parent_rank is not None:
        return _parent_rank
    rank = setting("RANK")
    return int(rank) if rank.isdecimal() else 0


def inherit_rank(rank: int) -> None:
    """For a spawned worker, which has no process group to ask."""
    global _parent_rank
    _parent_rank = rank


def is_exporting() -> bool:
    """Whether this thread is being recorded on fake tensors, as by `torch.export`."""
    return has_torch_function_unary(None) and recorded_tensors() == "fake"


def _check_recordable(args: Any, kwargs: Any) -> None:
    """A tracer sees only torch's ops, and would store all else that a call makes as constants.

    On fake tensors that cannot happen, since they have no values to be stored.
    """
    recorded = recorded_tensors()
    if (_is_jit_tracing() or recorded == "real") and not _is_all_torch(args, kwargs):
        tracer = "make_fx" if recorded else "torch.jit.trace, which the old ONNX exporter uses,"
        raise RuntimeError(
            f"{tracer} cannot record clipaug: the graph would give the example's result for every "
            "input. Call the pipeline before the traced model. Steps that draw nothing can be "
            'recorded with torch.export, or on a bare tensor with Compose([...], backend="torch").'
        )
    if recorded and _has_symbolic_size((args, kwargs)):
        raise RuntimeError(
            "clipaug plans for the sizes that it is given, so it cannot be exported with dynamic "
            "shapes. Export with fixed shapes, or call the pipeline before the exported model."
        )


def _is_all_torch(args: Any, kwargs: Any) -> bool:
    """Whether it is a transform's call on one tensor, with no fresh draw and only torch's ops."""
    if len(args) != 2 or not hasattr(args[0], "_pipeline") or type(args[1]) is not torch.Tensor:
        return False
    pipeline = args[0]._pipeline()
    is_fixed = not pipeline.is_random or any(value is not None for value in kwargs.values())
    leaves_torch = any(step._uses_codec for step in args[0]._walk())
    return bool(pipeline.backend == "torch" and is_fixed and not leaves_torch)


def _has_symbolic_size(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return any(isinstance(size, torch.SymInt) for size in value.shape)
    items = list(value.values()) if isinstance(value, dict) else value
    return isinstance(items, list | tuple) and any(map(_has_symbolic_size, items))


def eager(function: _Function) -> _Function:
    """Make a function run in the same way under `torch.compile` and autocast as without them.

    Every call draws anew and plans in Python, so tracing it would compile again for each draw.
    Tracers that allow no graph break, and would record something wrong, are refused.
    """

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        # The second asks whether any function mode is on, as one is under `make_fx`.
        if _is_jit_tracing() or has_torch_function_unary(None):
            _check_recordable(args, kwargs)
        if not (torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled(_ACCELERATOR)):
            return function(*args, **kwargs)
        with ExitStack() as stack:
            for device in filter(torch.is_autocast_enabled, {"cpu", _ACCELERATOR}):
                stack.enter_context(torch.autocast(device, enabled=False))
            return function(*args, **kwargs)

    return cast(_Function, untraced(run))


def is_capturing(device: torch.device) -> bool:
    """Whether work on `device` is being recorded into a CUDA graph.

    A replay runs the recorded kernels again, and none of the host's work.
    """
    return (
        device.type == "cuda"
        and torch.cuda.is_initialized()  # which fake tensors do not need
        and torch.cuda.is_current_stream_capturing()
    )


def upload(tensor: torch.Tensor, device: torch.device, what: str) -> torch.Tensor:
    """Copy a temporary CPU tensor to `device` with no sync. `what` names it in the error."""
    if is_capturing(device):
        raise InputError(
            f"a CUDA graph is being captured, and its replays would copy {what} from host memory "
            "that has been freed. Do this outside the graph, and copy the result to the graph's "
            "input."
        )
    return tensor.to(device, non_blocking=True, copy=True)
