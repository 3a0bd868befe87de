"""One epoch's batches, from the tasks to the device."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any

import torch

from clipaug.data.loader.arguments import situation_of
from clipaug.data.loader.batches import Made, Maker
from clipaug.data.loader.choosing import Setup
from clipaug.data.loader.datasets import is_stream
from clipaug.data.loader.devices import moved, uploaded
from clipaug.data.loader.order import Cutting, Task, world_size
from clipaug.data.loader.progress import Place
from clipaug.data.loader.seeding import kept_generators, seed_generators
from clipaug.data.loader.tensors import pinned
from clipaug.data.loader.threads import on_threads
from clipaug.engine.keys import distributed_rank, drawn_seed
from clipaug.engine.machine import set_thread_share

if TYPE_CHECKING:
    from clipaug.data.loader.loader import ClipLoader


def batches_of(loader: ClipLoader, cutting: Cutting, place: Place) -> Generator[Any]:
    situation, setup, device = situation_of(loader), loader.setup, loader.device
    if device and device.type == "cuda" and device.index is None:
        device = torch.device("cuda", torch.cuda.current_device())
    pin_for = device if device and device.type == "cuda" and situation.kind != "device" else None
    shares_generators = setup.num_workers > 0 and setup.worker_type == "threads"
    if situation.runs_users_code and shares_generators and world_size() > 1:
        # Threads cannot have generators of their own, and ranks are often seeded alike.
        seed_generators((drawn_seed(), distributed_rank()))
    seeds = situation.runs_users_code and not shares_generators
    maker = Maker(loader.dataset, loader.transform, loader.collate_fn, setup.split, seeds)

    with closing(_made(loader, maker, cutting, place, setup, pin_for)) as made:
        if pin_for:
            yield from map(maker.finish, uploaded(made, pin_for))
        elif device and (device.type != "cpu" or situation.kind == "device"):
            yield from (maker.finish(moved(each, device)) for each in made)
        elif loader.pin_memory and situation.kind != "device" and torch.cuda.is_available():
            yield from map(pinned, map(maker.finish, made))
        else:
            yield from map(maker.finish, made)


def _made(
    loader: ClipLoader,
    maker: Maker,
    cutting: Cutting,
    place: Place,
    setup: Setup,
    pin_for: torch.device | None,
) -> Generator[Made]:
    dataset, uses_processes = loader.dataset, setup.num_workers and setup.worker_type == "processes"
    if is_stream(dataset):
        if uses_processes:
            return loader._processes.of_stream(maker, cutting, place, setup, pin_for)
        tasks = cutting.of_stream(dataset, place)
    elif loader._sampler is None:
        tasks = cutting.of_range(len(dataset), loader.shuffle, place)
    else:
        tasks = cutting.of_sampler(loader._sampler, place)
    if uses_processes:
        return loader._processes.of_tasks(maker, tasks, setup, pin_for)
    if setup.num_workers:
        return on_threads(maker, tasks, setup, loader.prefetch_factor, loader.timeout, pin_for)
    return _in_this_thread(
        maker, tasks, (place.seed, place.epoch, cutting.own_rank), setup, pin_for
    )


def _in_this_thread(
    maker: Maker,
    tasks: Iterator[Task],
    seed: tuple[int, ...],
    setup: Setup,
    pin_for: torch.device | None,
) -> Generator[Made]:
    for number in itertools.count():
        before = set_thread_share(setup.threads_per_worker)
        try:
            with kept_generators() if maker.seeds_generators else nullcontext():
                if maker.seeds_generators:  # for what a stream draws while it is read
                    seed_generators((*seed, number, 0))
                if (task := next(tasks, None)) is None:
                    return
                made = maker(task)
        finally:
            set_thread_share(before)
        yield made.pin_memory() if pin_for else made
