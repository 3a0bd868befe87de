"""Making batches in the background: in a DataLoader's processes, or on a pool of threads."""

from __future__ import annotations

import dis
import errno
import gc
import inspect
import itertools
import multiprocessing
import os
import pickle
import re
import threading
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from functools import partial
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from queue import SimpleQueue
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.nn.parameter import is_lazy
from torch.utils.data import DataLoader, Dataset, IterableDataset, get_worker_info

from clipaug.compat import has_lost_workers, stop_workers
from clipaug.data.loader.batches import Batch, Fetcher
from clipaug.data.loader.order import EpochSampler, Place, Task, seed_generators
from clipaug.data.loader.setup import Setup
from clipaug.process import distributed_rank, inherit_rank, set_thread_share

_Result = Future[Batch | None]

# How long the end of an epoch waits for the reader thread, which a stream may be blocking.
_READER_GRACE_SECONDS = 1.0
# A snapshot is taken for each epoch, and a dataset may hold millions of paths or a memory map.
_MOST_OBJECTS, _MOST_BYTES = 100_000, 1 << 25
_SCALARS = (type(None), bool, int, float, str, bytes)


class _Snapshot:
    """What an object holds at one moment. Two are equal if nothing in it was edited between them.

    It goes breadth first, so what lies past its limits is what lies deepest.
    """

    def __init__(self, root: Any) -> None:
        self._facts: list[Any] = []
        self._seen: dict[int, Any] = {}  # which also keeps their ids from being reused
        self._bytes_left = _MOST_BYTES
        queue = [root]
        for value in queue:
            queue += itertools.islice(self._note(value), _MOST_OBJECTS - len(queue))

    def _note(self, value: Any) -> Iterable[Any]:
        """Records `value`, and returns what is in it."""
        kind = type(value)
        if kind in _SCALARS:
            self._facts.append((kind, value))
            return ()
        if kind is tuple or kind is list:
            self._facts.append((kind, len(value)))
            return list(value[:_MOST_OBJECTS])
        self._facts.append(id(value))
        if id(value) in self._seen or issubclass(kind, type | ModuleType | Processes):
            return ()
        self._seen[id(value)] = value
        if issubclass(kind, torch.Tensor | np.ndarray):
            self._facts.append(self._checksum(value))
            return ()
        if kind is FunctionType:
            return self._used_by(value)
        if kind is dict:
            self._facts.append(len(value))
            return itertools.chain.from_iterable([*itertools.islice(value.items(), _MOST_OBJECTS)])
        getattr(value, "__dict__", None)  # Python makes it on demand, which changes the referents
        return gc.get_referents(value)

    def _used_by(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__closure__, function.__defaults__, function.__kwdefaults__)
        codes, module = [function.__code__], function.__globals__
        for code in codes:
            codes += filter(inspect.iscode, code.co_consts)
            loads = (op for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL")
            for value in (module.get(op.argval) for op in loads):
                if type(value) is FunctionType and value.__globals__ is not module:
                    self._seen[id(value)] = value  # a library's own state is no setting
                yield value

    def _checksum(self, array: torch.Tensor | np.ndarray) -> int | None:
        if isinstance(array, torch.Tensor):
            is_plain = array.layout is torch.strided and not (array.is_nested or array.is_quantized)
            # Workers see edits of shared memory, and cannot use a GPU's.
            if not (is_plain and array.is_cpu) or is_lazy(array) or array.is_shared():
                return None
        if array.nbytes > self._bytes_left:
            return None
        self._bytes_left -= array.nbytes
        if isinstance(array, np.ndarray):
            return zlib.crc32(array.tobytes())
        flat = torch.empty(array.numel(), dtype=array.dtype, device="cpu")
        return zlib.crc32(flat.copy_(array.detach().flatten()).view(torch.uint8).numpy().data)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Snapshot) and self._facts == other._facts


def _what_workers_copy(fetcher: Fetcher, setup: Setup, pin_for: torch.device | None) -> Any:
    parts = fetcher.transform, fetcher.collate_fn, fetcher.dataset
    return setup[:4], pin_for, fetcher.is_batched, *map(_Snapshot, parts)


class _Idle(NamedTuple):
    """Persistent workers between two epochs."""

    loader: Any
    iterator: Any
    copied: Any  # `_what_workers_copy`, when they started


class Processes:
    """Makes batches in a DataLoader's processes, and keeps persistent ones between epochs.

    `options` are passed to the DataLoader.
    """

    def __init__(self, worker_init_fn: Callable[[int], None] | None, **options: Any) -> None:
        self.worker_init_fn, self.options = worker_init_fn, options
        self._idle: list[_Idle] = []

    @property
    def are_safe_to_start(self) -> bool:
        """Unless they are forked, they run the main script again, and need all to be pickled.

        Whoever passes an option that only processes have is ready for that.
        """
        if self.options["multiprocessing_context"] or self.options["persistent_workers"]:
            return True
        # The first of all methods is the default. Asking for it outright would fix it for good.
        method = multiprocessing.get_start_method(allow_none=True)
        return (method or multiprocessing.get_all_start_methods()[0]) == "fork"

    def _loader(
        self, dataset: Any, setup: Setup, pin_memory: bool, **options: Any
    ) -> DataLoader[Any]:
        rank, threads = distributed_rank(), setup.threads_per_worker
        return DataLoader(
            dataset,
            batch_size=None,
            num_workers=setup.num_workers,
            collate_fn=_identity,
            pin_memory=pin_memory,
            worker_init_fn=partial(_start_worker, rank, threads, self.worker_init_fn),
            generator=torch.Generator(),  # so that it does not draw from the global one
            **self.options | options,
        )

    def of_tasks(
        self, fetcher: Fetcher, tasks: Iterator[Task], setup: Setup, pin_for: torch.device | None
    ) -> Generator[Batch]:
        copied = partial(_what_workers_copy, fetcher, setup, pin_for)
        if self._idle and self._idle[0].copied != copied():
            self.close()  # the workers hold an outdated copy of the dataset or transform
        if self._idle and has_lost_workers(self._idle[0].iterator):
            self.close()
        if self._idle:
            loader, _, held = self._idle.pop()
            copied = partial(_identity, held)
        else:
            loader = self._loader(
                _TaskDataset(fetcher), setup, bool(pin_for), sampler=_TaskSampler()
            )
        loader.sampler.tasks = tasks
        return self._run(loader, pin_for, copied if loader.persistent_workers else None)

    def of_stream(
        self,
        fetcher: Fetcher,
        epoch_sampler: EpochSampler,
        cursor: Place,
        setup: Setup,
        pin_for: torch.device | None,
    ) -> Generator[Batch]:
        stream = _StreamDataset(
            fetcher, epoch_sampler, Place(cursor.seed, cursor.order_seed, cursor.epoch)
        )
        loader = self._loader(stream, setup, bool(pin_for), persistent_workers=False)
        return self._run(loader, pin_for, skip=cursor.position // epoch_sampler.stride)

    def _run(
        self,
        loader: Any,
        pin_for: torch.device | None,
        copied: Callable[[], Any] | None = None,
        skip: int = 0,
    ) -> Generator[Batch]:
        """Workers are kept for another epoch if `copied` is there to say what they hold."""
        with torch.cuda.device(pin_for) if pin_for else nullcontext(), _explained_pickling():
            batches = iter(loader)
        is_reusable = False
        try:
            held = copied and copied()  # only now, since spawning moves tensors to shared memory
            yield from itertools.islice(batches, skip, None)
            is_reusable = True
        except GeneratorExit:
            is_reusable = True
            raise
        finally:
            if is_reusable and held and not self._idle:
                self._idle.append(_Idle(loader, batches, held))
            else:
                stop_workers(batches)

    def close(self) -> None:
        while self._idle:
            stop_workers(self._idle.pop().iterator)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle": []}


class _PickledBatch:
    """A batch that the worker pickles itself. It unpickles as a plain `Batch`.

    The queue would pickle it on a thread whose errors are only printed, and the loop would hang.
    """

    def __init__(self, batch: Batch) -> None:
        self.pickled = bytes(ForkingPickler.dumps(batch))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.pickled,)


@contextmanager
def _explained_pickling() -> Iterator[None]:
    try:
        yield
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        if not re.search("pickle|local object", str(error)):
            raise
        raise type(error)(
            f"ClipLoader: {error}. Worker processes that are not forked get the dataset, transform "
            "and collate_fn as pickles. Define functions with def at the top of a module, or pass "
            'worker_type="threads".'
        ) from error


@contextmanager
def _sendable_errors() -> Iterator[None]:
    """Explains a lack of shared memory, and replaces errors that cannot reach the main process."""
    try:
        yield
    except Exception as error:
        if file := re.search(rf"</(torch_{os.getpid()}_\w+)>", str(error)):
            Path("/dev/shm", file[1]).unlink(missing_ok=True)  # torch leaves the file behind
            if os.strerror(errno.EMFILE) in str(error):  # then the memory is not at fault
                raise
            raise RuntimeError(
                "ClipLoader: there is too little shared memory for the workers' batches. Give "
                "/dev/shm more (docker run --shm-size=8g), lower num_workers or prefetch_factor, "
                'or pass worker_type="threads", which needs none.'
            ) from error
        if "<locals>" in type(error).__qualname__:  # its class cannot be pickled
            raise RuntimeError(str(error)) from error
        raise


class _TaskDataset(Dataset[_PickledBatch]):
    def __init__(self, fetcher: Fetcher) -> None:
        self.fetcher = fetcher

    def __getitem__(self, task: Task) -> _PickledBatch:
        with _sendable_errors():
            return _PickledBatch(self.fetcher(task))


class _StreamDataset(IterableDataset[_PickledBatch]):
    """Each worker reads its own copy of a stream, as in a DataLoader."""

    def __init__(self, fetcher: Fetcher, epoch_sampler: EpochSampler, cursor: Place) -> None:
        self.fetcher, self.epoch_sampler, self.cursor = fetcher, epoch_sampler, cursor

    def __iter__(self) -> Iterator[_PickledBatch]:
        worker, cursor = get_worker_info(), self.cursor
        assert worker is not None
        tasks = self.fetcher.stream_tasks(self.epoch_sampler, cursor, worker.id, worker.num_workers)
        seed_generators((cursor.seed, cursor.epoch, worker.id, self.epoch_sampler.own_rank, 0))
        with _sendable_errors():
            yield from (_PickledBatch(self.fetcher(task)) for task in tasks)


class _TaskSampler:
    """Lets one DataLoader serve many epochs: `tasks` is replaced before each."""

    tasks: Iterator[Task] = iter(())

    def __iter__(self) -> Iterator[Task]:
        return self.tasks


def _start_worker(
    rank: int, threads: int, worker_init_fn: Callable[[int], None] | None, worker_id: int
) -> None:
    inherit_rank(rank)
    set_thread_share(threads)
    if worker := get_worker_info():  # user code expects its own dataset there, not our wrapper
        wrapper: Any = worker.dataset
        object.__setattr__(worker, "dataset", wrapper.fetcher.dataset)
    if worker_init_fn:
        worker_init_fn(worker_id)


def _identity(batch: Any) -> Any:
    return batch


def on_threads(
    fetcher: Fetcher,
    tasks: Iterator[Task],
    setup: Setup,
    prefetch_factor: int,
    timeout: float,
    pin_for: torch.device | None,
) -> Generator[Batch]:
    """Makes batches on a pool of threads, and yields them in the order of `tasks`."""

    def make(result: _Result, task: Task) -> None:
        with _errors_to(result):
            if pin_for is None:
                return result.set_result(fetcher(task))
            with torch.cuda.device(pin_for):  # pinning would otherwise start a context on GPU 0
                result.set_result(fetcher(task).pin_memory())

    def read() -> None:
        while (result := requests.get()) and not stop.is_set():
            with _errors_to(result):
                if (task := next(tasks, None)) is None:
                    result.set_result(None)
                else:
                    pool.submit(make, result, task)

    def submit() -> _Result:
        result: _Result = Future()
        requests.put(result)
        return result

    fetcher.stop = stop = threading.Event()
    requests: SimpleQueue[_Result | None] = SimpleQueue()
    pool = ThreadPoolExecutor(
        setup.num_workers, "clipaug-worker", set_thread_share, (setup.threads_per_worker,)
    )
    # A stream is read in order by a thread of its own, so that the training loop does not wait.
    # That thread is a daemon, since a stream may block for ever.
    reader = threading.Thread(target=read, name="clipaug-reader", daemon=True)
    reader.start()
    is_stuck = False
    try:
        pending = deque(submit() for _ in range(setup.num_workers * prefetch_factor))
        while True:
            if timeout and (is_stuck := not wait([pending[0]], timeout).done):
                raise RuntimeError(f"ClipLoader timed out after {timeout:g} seconds.")
            if (batch := pending.popleft().result()) is None:
                return
            pending.append(submit())
            yield batch
            del batch
    finally:
        stop.set()
        requests.put(None)
        # The garbage collector may run this on one of our threads, which cannot join itself.
        should_join = not is_stuck and not threading.current_thread().name.startswith("clipaug-")
        pool.shutdown(wait=should_join, cancel_futures=True)
        if should_join:
            reader.join(_READER_GRACE_SECONDS)


@contextmanager
def _errors_to(result: _Result) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        result.set_exception(error)
