"""Trying settings, one kind at a time, each from the best so far."""

from __future__ import annotations

import copy
import itertools
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from time import perf_counter
from typing import Any, NamedTuple

import torch

from clipaug.data.loader.arguments import situation_of
from clipaug.data.loader.batches import as_pipeline
from clipaug.data.loader.choosing import LEAST_SHARED_MEMORY, Setup, Situation, Split, choose
from clipaug.data.loader.datasets import is_stream
from clipaug.data.loader.loader import ClipLoader
from clipaug.data.loader.seeding import kept_generators
from clipaug.tools.tune.phases import seconds_per_clip, settle
from clipaug.tools.tune.report import Trial, Tuning
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.containers import Compose

_SEARCHED = ("num_workers", "worker_type", "threads_per_worker", "split")
_MOST_WORKERS = 32
_MOST_SPLITS = 4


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


def _by_workers(best: _Setting, situation: Situation, _: Any) -> Iterator[_Setting]:
    if situation.kind == "device":
        return
    most = min(situation.cores, _MOST_WORKERS)
    yield _Setting.of(choose(situation, 0), best.backend)
    # One more than the cores pays where workers wait for storage.
    for count in sorted({1, max(most // 4, 1), max(most // 2, 1), most, most + 1}):
        # A user's dataset may share a file position, and then gives wrong samples on threads.
        if count == 1 or situation.kind != "other":
            yield _Setting.of(choose(situation, count, "threads"), best.backend)
        # Several processes would each give all of a stream that does not split itself.
        is_sound = situation.kind != "stream" or count == 1
        if is_sound and situation.shared_memory >= LEAST_SHARED_MEMORY:
            yield _Setting.of(choose(situation, count, "processes"), best.backend)


def _by_threads(best: _Setting, situation: Situation, transform: Any) -> Iterator[_Setting]:
    if transform is not None and situation.kind != "device":
        for count in (1, min(2 * best.threads_per_worker, situation.cores)):
            yield best._replace(threads_per_worker=count)


def _by_split(best: _Setting, situation: Situation, transform: Any) -> Iterator[_Setting]:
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


def _by_backend(best: _Setting, situation: Situation, transform: Any) -> Iterator[_Setting]:
    pipeline = as_pipeline(transform)
    if isinstance(pipeline, Compose) and pipeline._pipeline().backend == "auto":
        yield best._replace(backend="torch")


_STAGES = (_by_workers, _by_threads, _by_split, _by_backend)


def _sizes(loader: ClipLoader) -> Generator[int]:
    """Of each batch, for as many epochs as are asked for. A stream's count as full."""
    length = loader._length()
    while True:
        done = 0
        for _ in loader:
            size = loader.batch_size if length is None else min(loader.batch_size, length - done)
            done += size
            yield size
        if not done:
            raise ValueError(
                "tune: the dataset gives no batch. Check it, batch_size and drop_last."
            )


def _clips_per_second(loader: ClipLoader, seconds: float) -> float:
    # Workers deliver in rounds, so only whole ones count. The first starts them.
    turn, clips = max(loader.setup.num_workers, 1), 0
    with loader, closing(_sizes(loader)) as sizes:
        sum(itertools.islice(sizes, turn))
        settle(loader.device)
        start, rounds = perf_counter(), 0
        while rounds < 2 or perf_counter() - start < seconds:
            clips, rounds = clips + sum(itertools.islice(sizes, turn)), rounds + 1
        settle(loader.device)
        return clips / (perf_counter() - start)


def _trial(base: ClipLoader, given: dict[str, Any], setting: _Setting, seconds: float) -> Trial:
    options, transform = setting._asdict(), base.transform
    if options.pop("backend") == "torch" and isinstance(transform, Compose):
        transform = copy.copy(transform)
        transform.backend = "torch"
    if setting.worker_type == "processes":
        options["persistent_workers"] = True
    loader = ClipLoader(base.dataset, transform, **{"shard": "off", "seed": 0, **given, **options})
    return Trial(options, setting.backend, _clips_per_second(loader, seconds))


def tune(
    dataset: Any,
    transform: Callable[[Any], Any] | None = None,
    *,
    batch_size: int = 8,
    device: torch.device | str | int | None = None,
    seconds: float = 1.0,
    verbose: bool = True,
    **options: Any,
) -> Tuning:
    """Measures `ClipLoader` with several settings, for about `seconds` each.

    `options` are further arguments of the loader. With `verbose` it shows a progress bar, and
    prints the result.
    """
    from tqdm import tqdm

    check = Arguments("tune")
    seconds = check.number("seconds", seconds, 0, 3600)
    if searched := [name for name in (*_SEARCHED, "worker_init_fn") if name in options]:
        raise ValueError(f"tune: it varies the workers itself, so leave out {searched[0]}.")
    if isinstance(dataset, Iterator):
        check.refuse("dataset", "one that can be read many times", dataset, TypeError)
    given: dict[str, Any] = {"batch_size": batch_size, "device": device, **options}
    if not is_stream(dataset) and options.get("sampler") is None:
        given.setdefault("shuffle", True)

    with kept_generators(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        base = ClipLoader(dataset, transform, **given)
        situation, pipeline = situation_of(base), as_pipeline(transform)
        best = _Setting.of(base.setup, pipeline._pipeline().backend if pipeline else "auto")
        trials: dict[_Setting, Trial] = {}
        with tqdm(desc="Tuning", unit=" trials", leave=False, disable=not verbose or None) as bar:
            for number, stage in enumerate(_STAGES):
                new = dict.fromkeys([best, *stage(best, situation, transform)]).keys()
                bar.total = len(new | trials.keys()) + len(_STAGES) - number
                for setting in [each for each in new if each not in trials]:
                    if not trials:  # so that the first pays for no cold cache that the others skip
                        _trial(base, given, setting, seconds / 2)
                    trials[setting] = _trial(base, given, setting, seconds)
                    bar.update()
                best = max(trials, key=lambda each: trials[each].clips_per_second)
            phases = seconds_per_clip(base, seconds)

    given["device"] = base.device and str(base.device)
    plain = {name: value for name, value in given.items() if isinstance(value, int | float | str)}
    result = Tuning([*trials.values()], phases, plain)
    if verbose:
        print(result)
    return result
