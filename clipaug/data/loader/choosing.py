"""What "auto" means. The rule never looks at a clock or a sample, so runs repeat."""

from __future__ import annotations

from typing import Literal, NamedTuple

from clipaug.data.loader.datasets import Kind
from clipaug.engine.machine import share_of_cores
from clipaug.plan.wording import counted

WorkerType = Literal["auto", "threads", "processes"]
WORKER_TYPES = ("auto", "threads", "processes")
Count = int | Literal["auto"]
Split = int | Literal["auto"] | None

# Each worker holds its own batches, so memory grows with them.
_MOST_WORKERS = 16
# Drawing and demuxing hold the GIL, which the training loop needs too.
_MOST_THREADS = 4
# Copying this much takes about as long as handing a batch from one thread to another.
_SMALL_BATCH = 1 << 20
# Containers often get 64 MB, which holds less than one batch of clips.
LEAST_SHARED_MEMORY = 1 << 29


class Situation(NamedTuple):
    kind: Kind
    cores: int  # those of this rank
    has_transform: bool = True
    can_split: bool = True
    runs_users_code: bool = False
    to_cpu: bool = True
    batch_bytes: float = float("inf")
    shared_memory: float = float("inf")


class Setup(NamedTuple):
    """What a loader runs with. All but `reason` are `ClipLoader`'s arguments."""

    num_workers: int
    worker_type: Literal["threads", "processes"]
    threads_per_worker: int
    split: Split
    reason: str

    def __str__(self) -> str:
        split = "" if self.split is None else f", split={self.split!r}"
        one = "thread" if self.worker_type == "threads" else "process"
        count = self.num_workers
        workers = counted(count, one, self.worker_type) if count else "no workers"
        return f"{workers}, threads_per_worker={self.threads_per_worker}{split}: {self.reason}"


def _workers(situation: Situation, cores: int) -> tuple[int, Literal["threads", "processes"], str]:
    kind, threads = situation.kind, min(cores, _MOST_THREADS)
    if kind == "device":
        return 0, "threads", "the data is on the device already"
    if kind == "stream":
        return threads, "threads", "a stream is read in one place, so that no sample comes twice"
    if kind == "memory" and not situation.runs_users_code:
        if not situation.has_transform and situation.batch_bytes < _SMALL_BATCH:
            return 0, "threads", "small batches are sliced from memory"
        count = 1 if situation.to_cpu or not situation.has_transform else threads
        return count, "threads", "the data is in memory"
    if situation.shared_memory < LEAST_SHARED_MEMORY:
        count = 1 if situation.runs_users_code else cores  # which may not be safe on several
        return count, "threads", "there is too little shared memory for processes"
    if situation.runs_users_code:
        return cores, "processes", "the dataset or transform runs Python code of its own"
    if cores > _MOST_THREADS:
        return cores, "processes", f"more than {_MOST_THREADS} threads would wait for the GIL"
    return cores, "threads", "reading and augmenting release the GIL"


def choose(
    situation: Situation,
    num_workers: Count = "auto",
    worker_type: WorkerType = "auto",
    threads_per_worker: Count = "auto",
    split: Split = "auto",
) -> Setup:
    # A loop that drives a GPU needs a core to itself.
    cores = situation.cores - (not situation.to_cpu and situation.cores > 2)
    count, kind, reason = _workers(situation, min(cores, _MOST_WORKERS))
    if worker_type not in ("auto", kind):
        kind, reason = "processes" if kind == "threads" else "threads", "set by worker_type="
        # A stream that does not split itself among processes would come once from each.
        count = 1 if situation.kind == "stream" else count and min(cores, _MOST_WORKERS)
    if num_workers != "auto":
        count, reason = num_workers, "set by num_workers="
    if threads_per_worker == "auto":
        threads_per_worker = share_of_cores(cores, max(count, 1), 1)
    if split == "auto":
        # Splitting costs a pass over uint8, unless fewer bytes then cross or are held.
        crosses = not situation.to_cpu or (count > 0 and kind == "processes")
        pays = situation.kind != "device" and (crosses or situation.kind not in ("memory", "cache"))
        split = "auto" if situation.can_split and pays else None
    return Setup(count, kind, threads_per_worker, split, reason)
