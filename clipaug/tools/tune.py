"""`ca.tune`: a short measured search over a loader's settings."""

from __future__ import annotations

import copy
import itertools
import pickle
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from time import perf_counter
from typing import Any, NamedTuple

import torch

from clipaug.data.loader import ClipLoader
from clipaug.data.loader.batches import Fetcher, moved, with_leaves
from clipaug.data.loader.datasets import is_stream, load
from clipaug.data.loader.epoch import tasks_of
from clipaug.data.loader.order import EpochSampler, Place, Task, kept_generators
from clipaug.data.loader.setup import (
    LEAST_SHARED_MEMORY,
    Setup,
    Situation,
    Split,
    as_pipeline,
    choose,
)
from clipaug.io.lazy import LazyClip, SubClip
from clipaug.plan.stage import Region
from clipaug.process import set_thread_share
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.containers import Compose

_SEARCHED = ("num_workers", "worker_type", "threads_per_worker", "split")
_MOST_WORKERS = 32
_MOST_SPLITS = 4

_ADVICE = {
    "read": "Use faster storage, or do less in the dataset's __getitem__.",
    "decode": "Decode once with `clipaug cache`, or store smaller videos with more keyframes.",
    "augment": "Shrink clips earlier in the pipeline, or run it on a GPU. ca.explain has details.",
    "transfer": "Keep clips uint8 until the split, or make them smaller.",
}


@dataclass(frozen=True)
class Trial:
    """One loader setting that `tune` measured.

    Attributes:
        options: The `ClipLoader` arguments of this setting, such as `num_workers` and `split`.
        backend: The pipeline's `backend` in this trial, such as "auto" or "torch".
        clips_per_second: How fast the loader delivered clips.
    """

    options: Mapping[str, Any]
    backend: str
    clips_per_second: float


@dataclass(frozen=True, repr=False)
class Tuning:
    """The loader settings that `tune` measured. It prints as a table, with advice.

    Attributes:
        trials: A `Trial` for each setting in the order tried, with its `options`, `backend` and
            `clips_per_second`.
        seconds: The seconds that one thread spends on a clip in each phase: "read", "decode",
            "augment" and "transfer". Work in a dataset's own `__getitem__` counts as "read".
        given: The loader arguments that all trials shared. Only numbers and text are kept.
    """

    trials: Sequence[Trial]
    seconds: Mapping[str, float]
    given: Mapping[str, Any]

    @property
    def auto(self) -> Trial:
        """The `Trial` of the settings that `ClipLoader` chooses by itself."""
        return self.trials[0]

    @property
    def best(self) -> Trial:
        """The `Trial` that delivered the most clips per second."""
        return max(self.trials, key=lambda trial: trial.clips_per_second)

    @property
    def limit(self) -> str:
        """The phase that takes longest, which is "read", "decode", "augment" or "transfer"."""
        return max(self.seconds, key=self.seconds.__getitem__)

    @property
    def line(self) -> str:
        """A line of Python that makes the best loader, from variables `dataset` and `transform`.

        It leaves out options that are objects, such as a sampler, so add those yourself.
        """
        best = self.best
        options = (f"{name}={value!r}" for name, value in {**self.given, **best.options}.items())
        line = f"loader = ca.ClipLoader({', '.join(['dataset', 'transform', *options])})"
        changes_backend = best.backend != self.auto.backend
        return f"transform.backend = {best.backend!r}; {line}" if changes_backend else line

    def _row(self, trial: Trial) -> str:
        options = trial.options
        kind = options["worker_type"] if options["num_workers"] else ""
        marks = ["auto"] * (trial is self.auto) + ["best"] * (trial is self.best)
        return (
            f"{options['num_workers']:>3} {kind:<9}  {options['threads_per_worker']:>7}  "
            f"{trial.backend:<7}  {options['split']!s:<5}  {trial.clips_per_second:>10,.1f}  "
            f"{', '.join(marks)}"
        ).rstrip()

    def __repr__(self) -> str:
        total = sum(self.seconds.values())
        share = self.auto.clips_per_second / self.best.clips_per_second
        return "\n".join(
            [
                f"{'workers':<13}  threads  backend  split  {'clips/s':>10}",
                *map(self._row, self.trials),
                "\nTime for one clip, on one thread:",
                *(
                    f"  {phase:<8} {seconds * 1e3:>8.2f} ms  {seconds / total:>4.0%}"
                    for phase, seconds in self.seconds.items()
                ),
                f"\nThe limit is {self.limit}. {_ADVICE[self.limit]}",
                f"The defaults reach {share:.0%} of the best, which is:\n",
                self.line,
            ]
        )


def tune(
    dataset: Any,
    transform: Callable[[Any], Any] | None = None,
    *,
    batch_size: int | None = 8,
    device: torch.device | str | int | None = None,
    seconds: float = 1.0,
    verbose: bool = True,
    **options: Any,
) -> Tuning:
    """Find the fastest `ClipLoader` settings for a dataset by measuring them on this machine.

    Use it when `ClipLoader.waiting` shows that training waits for data. The search varies the
    number and type of workers, then the threads of each worker, then the split of the pipeline
    between workers and device, and last the backend. Each round starts from the best setting so
    far. Where the platform does not fork processes, worker processes are tried only if you pass a
    `multiprocessing_context`.

    No model runs during the search, so the rates are upper bounds. Run it on an idle machine.

    Args:
        dataset: The dataset to load. It is read many times, so it cannot be an iterator.
        transform: The pipeline that the loader applies to each sample, or None for no pipeline.
        batch_size: The number of samples in a batch. With a `batch_sampler` it is not used.
        device: Where batches are to arrive, such as "cuda". With None they are not moved.
        seconds: How long to run each setting, from 0 to 3600. Each also runs for at least three
            batches per worker.
        verbose: Whether to show a progress bar and print the result.
        **options: Other arguments of `ClipLoader`, for every trial. `shuffle` is True by default,
            unless there is a sampler or the dataset is iterable. You cannot pass `num_workers`,
            `worker_type`, `threads_per_worker`, `split` or `worker_init_fn`, since the search
            varies the workers itself.

    Returns:
        A `Tuning`, with the rate of each setting, where the time goes, and a line to paste.

    Example:
        This search is too short to trust. For real figures, leave `seconds` at its default.

        >>> dataset = [(torch.zeros(4, 3, 64, 64, dtype=torch.uint8), 0)] * 8
        >>> result = ca.tune(dataset, ca.RandomCrop(32), batch_size=2, seconds=0, verbose=False)
        >>> print(result.line)
        loader = ca.ClipLoader(dataset, transform, batch_size=2, shuffle=True, num_workers=...)
    """
    from tqdm import tqdm

    check = Arguments("tune")
    seconds = check.number("seconds", seconds, 0, 3600)
    if searched := [name for name in (*_SEARCHED, "worker_init_fn") if name in options]:
        raise ValueError(f"tune: it varies the workers itself, so leave out {searched[0]}.")
    if isinstance(dataset, Iterator):
        check.refuse("dataset", "one that can be read many times", dataset, TypeError)
    given: dict[str, Any] = {"batch_size": batch_size, "device": device, **options}
    if options.get("batch_sampler") is not None:
        del given["batch_size"]
    elif not is_stream(dataset) and options.get("sampler") is None:
        given.setdefault("shuffle", True)

    with kept_generators(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        base = ClipLoader(dataset, transform, **given)
        situation, pipeline = base._situation(), as_pipeline(transform)
        best = _Setting.of(base.setup, pipeline._pipeline().backend if pipeline else "auto")
        trials: dict[_Setting, Trial] = {}
        with tqdm(desc="Tuning", unit=" trials", leave=False, disable=not verbose or None) as bar:
            for number, stage in enumerate(_STAGES):
                candidates = dict.fromkeys([best, *stage(best, situation, transform)]).keys()
                bar.total = len(candidates | trials.keys()) + len(_STAGES) - number
                for setting in [candidate for candidate in candidates if candidate not in trials]:
                    if not trials:  # warm the caches, so that the first trial is not penalised
                        _run_trial(base, given, setting, seconds / 2)
                    trials[setting] = _run_trial(base, given, setting, seconds)
                    bar.update()
                best = max(trials, key=lambda tried: trials[tried].clips_per_second)
            phases = _seconds_per_clip(base, seconds)

    given["device"] = base.device and str(base.device)
    plain = {
        name: value
        for name, value in given.items()
        if isinstance(value, int | float | str) or name == "batch_size"
    }
    result = Tuning([*trials.values()], phases, plain)
    if verbose:
        print(result)
    return result


class _Setting(NamedTuple):
    num_workers: int
    worker_type: str
    threads_per_worker: int
    split: Split
    backend: str

    @classmethod
    def of(cls, setup: Setup, backend: str) -> _Setting:
        kind = setup.worker_type if setup.num_workers else "threads"
        return cls(setup.num_workers, kind, setup.threads_per_worker, setup.split, backend)


def _vary_workers(best: _Setting, situation: Situation, _: Any) -> Iterator[_Setting]:
    if situation.kind == "device":
        return
    most = min(situation.cores, _MOST_WORKERS)
    yield _Setting.of(choose(situation, 0), best.backend)
    # One more than the cores pays where workers wait for storage.
    for count in sorted({1, max(most // 4, 1), max(most // 2, 1), most, most + 1}):
        # A user's dataset may share a file position, and then gives wrong samples on threads.
        if count == 1 or situation.kind != "other":
            yield _Setting.of(choose(situation, count, "threads"), best.backend)
        # Each process would yield the whole of a stream that does not shard itself.
        is_safe = situation.kind != "stream" or count == 1
        can_start = situation.may_start_processes and situation.shared_memory >= LEAST_SHARED_MEMORY
        if is_safe and can_start:
            yield _Setting.of(choose(situation, count, "processes"), best.backend)


def _vary_threads(best: _Setting, situation: Situation, transform: Any) -> Iterator[_Setting]:
    if transform is not None and situation.kind != "device":
        for count in (1, min(2 * best.threads_per_worker, situation.cores)):
            yield best._replace(threads_per_worker=count)


def _vary_split(best: _Setting, situation: Situation, transform: Any) -> Iterator[_Setting]:
    if not situation.can_split or situation.kind == "device":
        return
    yield from (best._replace(split=split) for split in ("auto", None))
    if not situation.to_cpu and isinstance(transform, Compose):
        for split in range(min(len(transform.transforms), _MOST_SPLITS)):
            try:
                transform.split(split)
            except ValueError:  # a step that needs the whole batch
                return
            yield best._replace(split=split)


def _vary_backend(best: _Setting, situation: Situation, transform: Any) -> Iterator[_Setting]:
    pipeline = as_pipeline(transform)
    if isinstance(pipeline, Compose) and pipeline._pipeline().backend == "auto":
        yield best._replace(backend="torch")


# The search is greedy: each stage varies one thing about the best setting so far.
_STAGES = (_vary_workers, _vary_threads, _vary_split, _vary_backend)


def _run_trial(base: ClipLoader, given: dict[str, Any], setting: _Setting, seconds: float) -> Trial:
    options, transform = setting._asdict(), base.transform
    if options.pop("backend") == "torch" and isinstance(transform, Compose):
        transform = copy.copy(transform)
        transform.backend = "torch"
    if setting.worker_type == "processes":
        options["persistent_workers"] = True
    defaults: dict[str, Any] = {"shard": "off", "seed": 0, "accelerator": False}
    loader = ClipLoader(base.dataset, transform, **defaults | given | options)
    return Trial(options, setting.backend, _clips_per_second(loader, seconds))


def _clips_per_second(loader: ClipLoader, seconds: float) -> float:
    # Workers deliver a batch each per round, so whole rounds are timed, after one to warm up.
    per_round, clips = max(loader.setup.num_workers, 1), 0
    with loader, closing(_batch_sizes(loader)) as sizes:
        sum(itertools.islice(sizes, per_round))
        settle(loader.device)
        start, rounds = perf_counter(), 0
        while rounds < 2 or perf_counter() - start < seconds:
            clips, rounds = clips + sum(itertools.islice(sizes, per_round)), rounds + 1
        settle(loader.device)
        return clips / (perf_counter() - start)


def _batch_sizes(loader: ClipLoader) -> Generator[int]:
    """Runs the loader for ever, and yields each batch's size."""
    while True:
        done = 0
        for _ in loader:
            yield loader.waiting.samples - done
            done = loader.waiting.samples
        if not done:
            raise ValueError(
                "tune: the dataset gives no batch. Check it, batch_size and drop_last."
            )


def settle(device: torch.device | None) -> None:
    """Waits for the device's queued work, so that a timing includes it."""
    if device and device.type != "cpu" and torch.accelerator.is_available():
        torch.accelerator.synchronize(device)


def _seconds_per_clip(loader: ClipLoader, seconds: float) -> dict[str, float]:
    """The seconds that one thread spends on a clip in each phase."""
    clock, tasks, count = _PhaseClock(loader.device), _tasks(loader), 0
    fetcher = loader._fetcher(loader.setup.split, False)
    is_sliced = fetcher.table and loader.transform is None
    fetcher.load = _TimedDataset(fetcher, clock)._load
    before, start = set_thread_share(1), perf_counter()
    try:
        while not count or perf_counter() - start < seconds:
            _time_batch(loader, fetcher, task := next(tasks), clock)
            count += len(task.indices)
    finally:
        set_thread_share(before)
    if is_sliced:  # slicing a table is all reading
        clock.seconds.update(read=clock.seconds["augment"], augment=0.0)
    return {phase: total / count for phase, total in clock.seconds.items()}


def _tasks(loader: ClipLoader) -> Iterator[Task]:
    size = loader.batch_size or 1
    for epoch in itertools.count():
        if is_stream(loader.dataset):
            yield Task(0, epoch, range(size))
        else:
            yield from tasks_of(loader, EpochSampler(size, False, False), Place(0, 0, epoch))


def _time_batch(loader: ClipLoader, fetcher: Fetcher, task: Task, clock: _PhaseClock) -> None:
    setup, device = loader.setup, loader.device
    with clock.during("augment"):
        batch = fetcher(task)
    with clock.during("transfer"):
        if setup.num_workers and setup.worker_type == "processes":
            batch = pickle.loads(ForkingPickler.dumps(batch))
        if device:
            batch = moved(batch.pin_memory() if device.type == "cuda" else batch, device)
    with clock.during("augment"):
        fetcher.finish(batch)


class _PhaseClock:
    def __init__(self, device: torch.device | None) -> None:
        self.seconds = dict.fromkeys(("read", "decode", "augment", "transfer"), 0.0)
        self.device = device

    @contextmanager
    def during(self, phase: str) -> Iterator[None]:
        """Adds the block's time to `phase`, less the time of any phases nested in it."""
        start, inner = perf_counter(), sum(self.seconds.values())
        yield
        settle(self.device)
        self.seconds[phase] += perf_counter() - start - (sum(self.seconds.values()) - inner)


class _TimedClip(SubClip):
    """Counts the time spent decoding a clip as "decode"."""

    def __init__(self, clip: LazyClip, clock: _PhaseClock) -> None:
        super().__init__(clip, range(len(clip)))
        self._clock = clock

    def _decode(self, frames: Sequence[int], region: Region) -> Sequence[Any]:
        with self._clock.during("decode"):
            return super()._decode(frames, region)

    def _stream(self, frames: Sequence[int], region: Region) -> Iterator[Any]:
        decoded = super()._stream(frames, region)
        while True:
            with self._clock.during("decode"):
                frame = next(decoded, None)
            if frame is None:
                return
            yield frame


class _TimedDataset:
    """Stands in for a fetcher's `load`, to time reading apart from decoding and augmenting."""

    def __init__(self, fetcher: Fetcher, clock: _PhaseClock) -> None:
        self.dataset, self.reader, self.clock = fetcher.dataset, fetcher.stream, clock
        self.samples = self._for_ever()

    def _for_ever(self) -> Iterator[Any]:
        while self.reader:
            yield from self.reader.samples(self.dataset)

    def _timed(self, value: Any) -> Any:
        return _TimedClip(value, self.clock) if isinstance(value, LazyClip) else value

    def _load(self, index: Any, finish: Any, spares: Any) -> Any:
        def augment(sample: Any) -> Any:
            sample = with_leaves(sample, self._timed)
            with self.clock.during("augment"):
                return finish(sample)

        with self.clock.during("read"):
            if self.reader is None:
                return load(self.dataset, index, augment, spares)
            return self.reader.load(
                next(self.samples), itertools.islice(self.samples, 100), augment
            )
