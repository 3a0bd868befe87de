"""`ClipLoader`: its arguments, its state, and the start and end of each epoch."""

from __future__ import annotations

import copy
import sys
import warnings
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import BatchSampler, DistributedSampler

from clipaug.data.loader import accelerating
from clipaug.data.loader.batches import Batch, Fetcher, Function, checked_device
from clipaug.data.loader.buckets import BucketSampler
from clipaug.data.loader.datasets import is_stream, length_of
from clipaug.data.loader.epoch import Waiting, batches_of, with_end
from clipaug.data.loader.order import (
    LARGEST,
    SHARDS,
    EpochSampler,
    OwnEpoch,
    Place,
    Progress,
    Shard,
    checking_order,
    world_size,
)
from clipaug.data.loader.setup import (
    WORKER_TYPES,
    Count,
    Setup,
    Situation,
    Split,
    WorkerType,
    as_pipeline,
    check_data,
    checked_count,
    choose,
    refuse,
    situation_of,
)
from clipaug.data.loader.workers import Processes
from clipaug.io.paths import check_filesystem
from clipaug.runtime.pipeline import drawn_seed
from clipaug.transforms.arguments import Arguments

if TYPE_CHECKING:
    from typing_extensions import Self


_NO_BATCH_SIZE = "with batch_size=None there is no last batch to drop. Leave out drop_last."
_HAS_BATCH_SAMPLER = (
    "a batch_sampler makes the batches. Leave out batch_size, shuffle, sampler and drop_last."
)


class _OwnSampler:
    """What training loops ask of a DataLoader's sampler."""

    def __init__(self, loader: ClipLoader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        """As a sampler's, it reaches an iterator that has not begun. Lightning resumes that way."""
        self._loader._name_epoch(epoch)

    def __len__(self) -> int:
        """How many samples this rank gets."""
        one_by_one = self._loader._epoch_sampler()._replace(batch_size=1)
        return one_by_one.count(len(self._loader.dataset))


class ClipLoader:
    """Load augmented batches of a dataset in the background. Iterate it like a DataLoader.

    It chooses its workers, and shares each epoch among the ranks of a distributed run. For a GPU,
    its workers send small uint8 clips, and the pipeline is finished there. Samples are batched by
    `collate`. A pipeline's clips come out as tensors, in TCHW unless it states a layout.

    Args:
        dataset: A map-style or iterable dataset, a tensor, an array or a memory map. Data in memory
            is augmented from where it lies, and a batch is always a copy. An iterable is read
            ahead, so it must not write to an array that it has already yielded.
        transform: A pipeline, or any function of one whole sample. A function must not change the
            sample in place, because it may be a view of the dataset.
        batch_size: Number of samples in each batch, on each rank. With None, each item goes through
            the transform and comes out by itself, which suits a dataset that gives whole batches.
        shuffle: Whether each epoch has a new random order. It cannot be used with a sampler or an
            iterable dataset.
        sampler: An iterable of single indices that sets the order. If it draws from the global
            generators, the loader seeds them for each epoch. One with a generator of its own cannot
            resume in the middle of an epoch.
        batch_sampler: A `BucketSampler`, or any iterable of lists of indices, in place of
            ``batch_size``, ``shuffle``, ``sampler`` and ``drop_last``. What is said here of a
            sampler holds for it too, but ranks share out whole batches.
        drop_last: Whether to drop an epoch's last batch if it is incomplete. All ranks then get
            equal shares, and no sample is repeated.
        num_workers: Number of threads or processes that make batches, up to 256. With 0, everything
            runs in the calling thread, which suits a debugger. `setup` explains "auto".
        worker_type: "threads", "processes" or "auto". Threads share one dataset, so ask for several
            only if its ``__getitem__`` is thread-safe, which a shared file or decoder is not. Each
            process iterates its own copy of an iterable dataset, so ask for several only if it
            splits itself by ``get_worker_info()``. Spawned processes also copy arrays and memory
            maps, so prefer threads for those.
        threads_per_worker: Number of threads that each worker uses for pixels. "auto" divides this
            rank's cores among the workers.
        device: Where batches arrive, such as "cuda". Tensors and targets move wherever they lie in
            dicts, tuples, lists and dataclasses. Copies to a CUDA device go through pinned memory
            on a side stream, one batch ahead. Other devices get a plain copy. By default, batches
            stay where the data is.
        split: How many of a `Compose`'s steps the workers run, or None for all. The rest runs on
            the batch, on ``device``. With "auto", workers stop where the clip has the fewest bytes.
            They always stop before a `PerBatch`, so pass None if that is the step that makes a long
            video small. On the CPU a split changes no result, and for threads "auto" makes one
            only for a stream, or for a pipeline with a function or a step on the whole batch.
        seed: An integer that fixes the order and every draw. By default, it is drawn from torch's
            global generator when the loader is made. Give all ranks the same seed: a rank that
            shuffles with another than rank 0 warns at the end of an epoch. Ranks with no seed
            shuffle as for seed 0, since they must agree on the order.
        shard: How ranks share an epoch. Ranks are known from ``torch.distributed``, or else from
            ``RANK`` and ``WORLD_SIZE``.

            - "pad" gives equal shares, for training. Up to one sample for each rank is repeated,
              with a new draw.
            - "exact" repeats nothing, for evaluation. Ranks may differ by a batch, so keep
              collective calls out of that loop.
            - "off" gives each rank everything, with draws of its own.
            - "auto" is "pad", but "off" for a sampler or an iterable dataset, which are taken to
              be this rank's share already. Under a ``DistributedSampler``, draws still do not
              depend on the rank. Under any other sampler, they do. A `BucketSampler` is shared out.

            A sampler or iterable that is shared out must give every rank the same sequence.
        collate_fn: A function that makes a batch from a list of samples, in place of `collate`. It
            gets finished samples, so the pipeline cannot be split or mix clips.
        pin_memory: Whether to pin batches that stay on the CPU. ``device="cuda"`` does not need it.
        prefetch_factor: Number of batches that each worker makes ahead, up to 1024. None means 2.
        persistent_workers: Whether worker processes live on between epochs. They are restarted for
            each epoch of an iterable dataset, and after the edits that `close` describes.
        timeout: Seconds to wait for a worker's batch before raising an error. 0 waits for ever.
        worker_init_fn: A function that each worker process calls with its number when it starts.
            With one, ``worker_type="auto"`` means processes.
        multiprocessing_context: How processes are started: "fork", "spawn", "forkserver" or a
            ``multiprocessing`` context. By default, it is Python's start method.
        skip_bad: For an iterable dataset: warn of a sample that raises `ReadError`, and put one
            from nearby in its place, with a new draw. In a WebDataset, also pass over a field that
            cannot be decoded, and the rest of a shard or a download that breaks off. A map-style
            dataset has its own option, `VideoDataset`'s ``skip_bad``.
        filesystem: The fsspec file system of the paths that an iterable dataset gives, such as
            ``fsspec.filesystem("hf")``. With None they are local, and no connection is made.
        accelerator: The ``Accelerator`` of Hugging Face's Accelerate, in place of its ``prepare``.
            Batches arrive on its device, ``gather_for_metrics`` drops repeated samples, an epoch's
            last batch syncs accumulated gradients, and ``save_state`` and ``load_state`` include
            the loader. As under ``prepare``, a sampler is shared out among the ranks. For an
            iterable dataset, say whether to with ``shard``. With None, the loader warns if
            Accelerate is in use, and with False it does not.

    Attributes:
        waiting: How long the loop waited in the current or last epoch. Print it, or read
            ``batches``, ``waited``, ``first`` (the wait for the first batch), ``elapsed`` and
            ``share``. Times are seconds on the host's clock, so a GPU may have been busy meanwhile.
            ``samples`` is the number of samples in those batches.

    **Streams.** If the transform is a pipeline, and a sample of an iterable dataset has no decoded
    clip, the loader opens its video. That is a field named ``"video"`` or by a video's suffix, as
    in a WebDataset, a Hugging Face ``Video`` column, a path, or bytes at the start of a tuple. In a
    dict it comes out as ``"video"``. Several videos, or those that ``keys`` names, keep their
    keys. Errors name the sample's ``__key__``, its id or its path.

    **Seeds.** Sample ``index`` is augmented with ``seed=(seed, epoch, index, repeat)``. ``repeat``
    is 0 the first time that an epoch meets the index, and differs each further time. So a sample's
    draw does not depend on the workers, batch size, split or number of ranks. Mixing and `PerBatch`
    draw from the seeds of the whole batch. In an iterable dataset, the index is the sample's
    position. With ``n`` worker processes, process ``w`` numbers its samples ``w``, ``w + n``,
    ``w + 2 * n`` and so on.

    **Your own random code.** It may use the global generators of torch, NumPy and ``random``, also
    by calling a pipeline with no seed. Its draws differ between samples, epochs and ranks. Whether
    they repeat for a seed depends on where the code runs:

    - In worker processes, or with no workers, they repeat at any worker count and batch size,
      because the generators are seeded for each sample. The loop's generators are left unchanged.
    - In ``__getitems__``, ``__iter__``, ``collate_fn`` or a function in an unsplit pipeline, they
      repeat only with the same batch size and workers.
    - On worker threads or after the split, they do not repeat, because the code shares the loop's
      generators. With threads on several ranks, each epoch reseeds those so that the ranks differ.
    - A generator that a dataset holds is copied into each process, and gives each the same numbers.

    **Errors.** An error in the dataset or transform ends the epoch. It reaches the loop with its
    class, the sample's index and the original traceback. You get a RuntimeError if the class cannot
    be rebuilt from a message, and also for a killed worker, a timeout or too little shared memory.
    A `VideoDataset` with ``skip_bad=True`` skips a `ReadError`, but no other error.

    Example:
        >>> clips = torch.randint(256, (20, 4, 3, 60, 80), dtype=torch.uint8)
        >>> aug = ca.RandomResizedCrop(32)
        >>> batch = next(iter(ca.ClipLoader(clips, aug, batch_size=8, seed=5)))
        >>> batch.shape
        torch.Size([8, 4, 3, 32, 32])
        >>> torch.equal(batch[3], aug(clips[3], seed=(5, 0, 3, 0)))
        True
    """

    # How often it was sent to another epoch or state. Iterators made before that do not follow.
    _jumps = 0
    # Subclasses may have attributes of their own with the names of the newer arguments.
    _batch_sampler: Any = None
    _skips_bad = False
    _filesystem: Any = None
    _accelerator: Any = None
    _is_accelerated = False

    def __init__(
        self,
        dataset: Any,
        transform: Function | None = None,
        *,
        batch_size: int | None = 1,
        shuffle: bool = False,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Iterable[Any]] | None = None,
        drop_last: bool = False,
        num_workers: Count = "auto",
        worker_type: WorkerType = "auto",
        threads_per_worker: Count = "auto",
        device: torch.device | str | int | None = None,
        split: Split = "auto",
        seed: int | None = None,
        shard: Shard = "auto",
        collate_fn: Function | None = None,
        pin_memory: bool = False,
        prefetch_factor: int | None = 2,
        persistent_workers: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        skip_bad: bool = False,
        filesystem: Any = None,
        accelerator: Any = None,
    ) -> None:
        check = Arguments("ClipLoader")
        self.dataset, self.transform, self.collate_fn = dataset, transform, collate_fn
        self.batch_size: int | None = None
        self._batch_sampler = batch_sampler
        if batch_sampler is None and batch_size is not None:
            self.batch_size = check.integer("batch_size", batch_size, most=LARGEST)
        elif (
            batch_size not in (None, 1)
            or drop_last
            or (batch_sampler is not None and (shuffle or sampler is not None))
        ):
            refuse(_NO_BATCH_SIZE if batch_sampler is None else _HAS_BATCH_SAMPLER)
        self._skips_bad, self._filesystem = check.flag("skip_bad", skip_bad), filesystem
        self.shuffle = check.flag("shuffle", shuffle)
        self.drop_last = check.flag("drop_last", drop_last)
        self.pin_memory = check.flag("pin_memory", pin_memory)
        ahead = 2 if prefetch_factor is None else prefetch_factor
        self.prefetch_factor = check.integer("prefetch_factor", ahead, most=1024)
        self.timeout = check.number("timeout", timeout, 0)
        self.device = checked_device(device)
        self.waiting = Waiting()
        self._sampler, self._own_epoch = sampler, OwnEpoch(not is_stream(dataset))
        self._shard = check.one_of("shard", shard, SHARDS)
        check.one_of("worker_type", worker_type, WORKER_TYPES)
        self._asked = (
            checked_count("num_workers", num_workers, 0),
            "processes" if worker_init_fn and worker_type == "auto" else worker_type,
            checked_count("threads_per_worker", threads_per_worker, 1),
            None if split is None else checked_count("split", split, 0),
        )
        self._processes = Processes(
            worker_init_fn,
            prefetch_factor=self.prefetch_factor,
            persistent_workers=check.flag("persistent_workers", persistent_workers),
            timeout=self.timeout,
            multiprocessing_context=multiprocessing_context,
        )
        self._check_arguments()
        given = None if seed is None else check.integer("seed", seed, -LARGEST, 2 * LARGEST + 1)
        self._progress = Progress(drawn_seed() if given is None else given, given is not None)
        self._epochs: weakref.WeakSet[Generator[Any]] = weakref.WeakSet()
        if accelerator is False:
            self._accelerator = False
        elif accelerator is not None:
            self._attach(accelerator)
            accelerating.join_checkpoints(accelerator, self)

    def _attach(self, accelerator: Any) -> None:
        accelerating.check(accelerator)
        if self._shard == "exact" and world_size() > 1:
            refuse("under Accelerate, gather_for_metrics makes the count exact. Leave out shard.")
        if self._shard == "auto" and is_stream(self.dataset) and world_size() > 1:
            refuse(
                'say how ranks share this iterable dataset. Pass shard="off" if it gives each rank '
                'its own part, as with a nodesplitter, or shard="pad" if all ranks read all of it.'
            )
        if isinstance(self._orderer, DistributedSampler) and world_size() > 1:
            refuse("Accelerate cannot drop a DistributedSampler's repeats. Leave the sampler out.")
        if type(given := self._batch_sampler) is BatchSampler:  # so that ranks' batches are alike
            self._sampler, self._batch_sampler = given.sampler, None
            self.batch_size, self.drop_last = given.batch_size, given.drop_last
        if self.device is None and accelerator.device_placement:
            self.device = accelerator.device
        self._accelerator, self._is_accelerated = accelerator, True

    def _check_arguments(self) -> None:
        check_data(self.dataset, self._given_order, self.shuffle)
        check_filesystem("ClipLoader", self._filesystem)
        if (self._skips_bad or self._filesystem is not None) and not is_stream(self.dataset):
            refuse("skip_bad and filesystem are for iterable datasets. Give them to VideoDataset.")
        if isinstance(self._sampler, BucketSampler) or (
            isinstance(self._sampler, BatchSampler) and self.batch_size
        ):
            refuse("sampler gives single indices. Pass this one as batch_sampler.")
        if isinstance(buckets := self._batch_sampler, BucketSampler) and (
            buckets._length != length_of(self.dataset)
        ):
            refuse("the BucketSampler was made for a dataset of another length.")
        if isinstance(self._orderer, DistributedSampler) and self._shard in ("pad", "exact"):
            refuse("a DistributedSampler gives this rank's share already. Leave out it or shard.")
        check, init = Arguments("ClipLoader"), self._processes.worker_init_fn
        functions = {"transform": self.transform, "collate_fn": self.collate_fn}
        for name, function in (*functions.items(), ("worker_init_fn", init)):
            if isinstance(function, type) and name == "transform":
                check.refuse(
                    name, f"an instance, as in {function.__name__}(...)", function, TypeError
                )
            if not (function is None or callable(function)):
                check.refuse(name, "callable, such as a ca.Compose of steps", function, TypeError)
        situation, setup = self._situation(), self.setup
        if isinstance(setup.split, int):
            if not ((pipeline := as_pipeline(self.transform)) and situation.can_split):
                refuse(
                    "split needs a clipaug pipeline as the transform, batches, and no collate_fn."
                )
            pipeline.split(setup.split)
        if situation.kind == "device" and setup.num_workers:
            refuse("data on a GPU is read in the calling thread. Leave out num_workers.")
        if init and setup.num_workers and setup.worker_type == "threads":
            refuse(
                'worker_init_fn is for processes. Leave it out, or pass worker_type="processes".'
            )

    def _situation(self) -> Situation:
        given = self.dataset, self.transform, self.collate_fn, self.device, self.batch_size
        situation = situation_of(*given, self._is_batched)
        return situation._replace(may_start_processes=self._processes.are_safe_to_start)

    @property
    def _is_batched(self) -> bool:
        return self.batch_size is not None or self._batch_sampler is not None

    def _fetcher(self, split: Split, seeds_generators: bool) -> Fetcher:
        return Fetcher(
            *(self.dataset, self.transform, self.collate_fn, split, seeds_generators),
            is_batched=self._is_batched,
            skips_bad=self._skips_bad,
            filesystem=self._filesystem,
        )

    @property
    def setup(self) -> Setup:
        """The workers, threads and split that the loader runs with, and why.

        Print it, or read ``num_workers``, ``worker_type``, ``threads_per_worker``, ``split`` and
        ``reason``. "auto" follows these rules, and reads no sample and no clock:

        - A tensor, array, memory map or ``TensorDataset``, or a ``Subset`` of one, gets one thread
          that uses all cores, or up to 4 threads when augmenting for a GPU. It gets no workers if
          it is on a GPU already, or if there is no transform and batches are under 1 MiB.
        - A `VideoDataset` whose pipeline is given to the loader gets a thread for each core. Above
          4 cores, it gets a process for each.
        - An iterable dataset is read by one thread, and up to 4 threads augment.
        - Code of your own gets a process for each core. That is any other dataset, a function in
          the transform, or a ``collate_fn``.

        There are at most 16 workers. With three cores or more, one is left to a loop that drives a
        GPU. The cores are divided by ``LOCAL_WORLD_SIZE``, which torchrun sets. If ``/dev/shm`` is
        under 512 MiB, threads replace processes, and code of your own gets only one thread.

        On macOS, Windows and Python 3.14, processes are not forked by default. They run the main
        script again, and everything must be picklable. There, "auto" takes threads for a
        `VideoDataset`, and runs code of your own with no workers. To get processes, put the
        script's work under ``if __name__ == "__main__":``, and pass ``worker_type="processes"``,
        ``persistent_workers=True`` or a ``multiprocessing_context``. For code of your own, passing
        ``num_workers`` is enough.
        """
        return choose(self._situation(), *self._asked)

    @property
    def num_workers(self) -> int:
        """The number of workers in use, after "auto" has been resolved."""
        return self.setup.num_workers

    @property
    def seed(self) -> int:
        """The seed in use, whether it was given, drawn or loaded with a state."""
        return self._progress.seed

    @property
    def next_epoch(self) -> int:
        """The number of the epoch that the next iteration runs or resumes."""
        return self._progress.next_epoch

    @property
    def sampler(self) -> Any:
        """The sampler that was given, or else a stand-in with a length and a ``set_epoch`` method.

        So a loop that calls ``loader.sampler.set_epoch(epoch)`` works unchanged. Unlike the
        loader's `set_epoch`, that also reaches an existing iterator that has given no batch yet,
        which Lightning relies on when it resumes.
        """
        return _OwnSampler(self) if self._sampler is None else self._sampler

    @cached_property
    def batch_sampler(self) -> Any:
        """The batch sampler that was given, or None."""
        return self._batch_sampler

    def set_epoch(self, epoch: int) -> None:
        """Set the number of the next epoch, which decides its order and its draws.

        You rarely need to call this. Epochs count from 0, and each iteration that is started takes
        the next number, whether or not the last one was finished. An existing iterator keeps its
        epoch, and also its ``batch_size``, ``dataset`` and ``transform`` if you replace those.

        A sampler or an iterable dataset may have a ``set_epoch`` of its own:

        - If a sampler keeps the number in an attribute, or a dataset keeps it as ``epoch`` or
          ``_epoch``, the loader calls it for each epoch. If you call it yourself with another
          number, the loader follows.
        - Any other sampler, such as a wrapper, is called with the loader's count for each epoch.
          So set another number on the loader, not on the sampler.
        - Any other iterable dataset is called only when you call this method. So call one of the
          two for each epoch.

        Args:
            epoch: The number, 0 or more. After `load_state_dict`, the state's own epoch keeps the
                saved position, and any other starts from the beginning.
        """
        before = self.next_epoch
        self._name_epoch(epoch)
        self._jumps += self.next_epoch != before

    def _name_epoch(self, epoch: int) -> None:
        self._progress.set_epoch(epoch)
        self._own_epoch.tell(self._orderer, self.next_epoch, is_named=True)

    def state_dict(self) -> dict[str, Any]:
        """Return the loader's seed and position, to save with a checkpoint.

        The position counts the batches that the loop has received, not those made ahead. A state
        opens in every later release, and the state of rank 0 serves all ranks.

        Returns:
            A dict of plain numbers. Its keys are ``format`` (1), ``length`` (of the dataset, or
            None), ``seed``, ``order_seed``, ``epoch``, ``position`` (samples used in the epoch, by
            all ranks together), ``finished`` and ``shuffle``. With a ``batch_sampler`` there is
            also ``batches``. That is a checksum of a `BucketSampler`'s settings. For any other it
            is -1, and the position counts batches.
        """
        state = self._progress.state(world_size(), length_of(self.dataset))
        batches = {} if self._batch_sampler is None else {"batches": self._kind_of_batches}
        return {**state, "shuffle": self.shuffle, **batches}

    @property
    def _kind_of_batches(self) -> int | None:
        if isinstance(self._batch_sampler, BucketSampler):
            return self._batch_sampler._digest()
        return None if self._batch_sampler is None else -1

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iterator continue from a saved position, with the saved seed.

        The batch size, workers and number of ranks may differ from those of the saved run, with two
        exceptions. If each rank reads on its own, as with ``shard="off"``, keep the number of
        ranks. For an iterable dataset that is read by processes, keep all three. Also keep the
        batches of a ``batch_sampler`` as they were.

        An iterable dataset is read again up to the position, so it must give the same samples. The
        loader warns if it cannot restore the order, because ``shuffle`` or a `BucketSampler` has
        changed, or the sampler has a generator of its own.

        Args:
            state: What `state_dict` returned.

        Raises:
            ValueError: If the state is from the middle of an epoch over a dataset of another
                length, or has a newer format than this release reads.

        Example:
            >>> loader = ca.ClipLoader(torch.arange(6), batch_size=2)
            >>> next(iter(loader))
            tensor([0, 1])
            >>> resumed = ca.ClipLoader(torch.arange(6), batch_size=2)
            >>> resumed.load_state_dict(loader.state_dict())
            >>> list(resumed)
            [tensor([2, 3]), tensor([4, 5])]
        """
        self._progress.load(state, length_of(self.dataset))
        self._jumps += 1
        is_reordered = state.get("shuffle", self.shuffle) != self.shuffle
        is_reordered |= state.get("batches") != self._kind_of_batches
        is_reordered |= not is_stream(self.dataset) and (
            getattr(self._orderer, "generator", None) is not None
        )
        if is_reordered and state["position"] and not state["finished"]:
            warnings.warn(
                "ClipLoader: the rest of this epoch may repeat and miss samples, since shuffle or "
                "batch_sampler has changed, or the sampler has a generator of its own. Leave that "
                "out, or start an epoch with set_epoch().",
                stacklevel=2,
            )
        self._own_epoch.resume(self._orderer, self.next_epoch)

    def _skip(self, batches: int) -> None:
        """Makes the next epoch start after its first `batches`."""
        self.set_epoch(epoch := self.next_epoch)
        position = batches * self._epoch_sampler().stride
        if isinstance(buckets := self._batch_sampler, BucketSampler):
            order_seed = self._progress.next_cursor(world_size()).order_seed
            spans = buckets._spans(order_seed, epoch, self._epoch_sampler().ranks, 0)[:position]
            position = int((spans[:, 2] - spans[:, 1]).sum())
        self.load_state_dict(
            self.state_dict() | {"epoch": epoch, "position": position, "finished": False}
        )

    @property
    def _given_order(self) -> Any:
        return self._sampler if self._batch_sampler is None else self._batch_sampler

    @property
    def _orderer(self) -> Any:
        """What sets the order, unless the loader does. torch's `BatchSampler` only cuts it up."""
        if is_stream(self.dataset):
            return self.dataset
        given = self._given_order
        holds_batches = self._batch_sampler is not None or isinstance(given, BatchSampler)
        is_wrapper = holds_batches and not hasattr(given, "set_epoch")
        return getattr(given, "sampler", given) if is_wrapper else given

    def _epoch_sampler(self) -> EpochSampler:
        is_share = self._orderer is not None and not isinstance(self._orderer, BucketSampler)
        is_share &= not self._is_accelerated
        sampler = EpochSampler.of(self.batch_size or 1, self.drop_last, self._shard, is_share)
        return sampler._replace(in_runs=self._is_accelerated)

    def _count(self, cursor: Place) -> int | None:
        """How many batches this rank gets from `cursor` on, if that is known."""
        epoch_sampler = self._epoch_sampler()
        if isinstance(buckets := self._batch_sampler, BucketSampler):
            given = cursor.order_seed, cursor.epoch, epoch_sampler.ranks, cursor.position
            return epoch_sampler.count(len(buckets._spans(*given)))
        length = length_of(self.dataset if self._given_order is None else self._given_order)
        return None if length is None else epoch_sampler.count(length, cursor.position)

    def __len__(self) -> int:
        if (count := self._count(Place(0, 0, 0))) is None:
            raise TypeError("ClipLoader: its dataset or sampler has no length, so it has none.")
        return count

    def __iter__(self) -> Iterator[Any]:
        if self._accelerator is None:
            accelerating.warn_if_forgotten()
        epoch = self._epoch(copy.copy(self), self._progress.next_cursor(world_size()))
        self._epochs.add(epoch)
        return epoch

    def _begin(self, settings: ClipLoader, planned: Place) -> Place:
        """Takes an epoch only now, so that an iterator that is never used skips none."""
        orderer = settings._orderer
        if (named := self._own_epoch.named(orderer, self.next_epoch)) is not None:
            self._progress.set_epoch(named)  # as loops that were written for a DataLoader say it
        if settings._jumps != self._jumps:
            self._own_epoch.go_back(orderer, planned.epoch)
            return planned
        cursor = self._progress.begin(world_size())
        self._own_epoch.tell(orderer, cursor.epoch, is_named=False)
        return cursor

    def _epoch(self, settings: ClipLoader, planned: Place) -> Generator[Any]:
        """`settings` and `planned` are the loader and its place as they were at `iter`."""
        started = asked = perf_counter()
        cursor, epoch_sampler = self._begin(settings, planned), settings._epoch_sampler()
        count, stride = settings._count(cursor), epoch_sampler.stride
        self.waiting = waiting = Waiting()
        is_shuffled = settings.shuffle or isinstance(settings._batch_sampler, BucketSampler)
        with ExitStack() as stack:
            if is_shuffled and epoch_sampler.ranks > 1:
                stack.enter_context(checking_order(cursor.order_seed))
            made = stack.enter_context(closing(batches_of(settings, epoch_sampler, cursor)))
            batches: Iterator[tuple[Batch, bool]] = map(_not_known_to_end, made)
            ending = None
            if self._accelerator:
                ending = stack.enter_context(accelerating.announced(self._accelerator))
                if settings._orderer is not None:  # whose length, if it has one, may be wrong
                    count, batches = None, with_end(made)
            for batch, is_last in batches:
                now = perf_counter()
                waiting.batches += 1
                waiting.samples += batch.size
                waiting.waited += now - asked
                waiting.first, waiting.elapsed = waiting.first or waiting.waited, now - started
                cursor.position += batch.stride or stride
                cursor.finished = is_last or waiting.batches == count
                if ending:
                    ending.reach(cursor.finished, batch.counted, settings._is_batched)
                yield batch.data
                del batch
                asked = perf_counter()
        cursor.finished, waiting.elapsed = True, asked - started

    def close(self) -> None:
        """Stop all running epochs and persistent workers. The loader can be iterated again.

        Leaving a ``with`` block or deleting the loader does the same. An error, Ctrl-C or ``break``
        stops an epoch's workers after their current sample or batch, but persistent workers outlive
        a ``break``. A thread that has timed out or waits on an iterable is left to finish.

        Persistent workers hold copies of the dataset, ``transform`` and ``collate_fn``. They
        restart with the next epoch if you replace one of those or edit anything in it: a step, an
        attribute, an array's values, or a variable that a function uses. The loader compares the
        nearest 100,000 objects and 32 MiB of arrays in each. Call this method after an edit beyond
        that, or an edit of a class, a module, or a global that only methods use.
        """
        for epoch in list(self._epochs):
            epoch.close()
        self._processes.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        # An accelerator holds the model, and belongs to its process.
        return {**vars(self), "_epochs": None, "_accelerator": self._accelerator and None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _epochs=weakref.WeakSet())

    def __repr__(self) -> str:
        what = "a batch sampler's batches" if self._is_batched else "single items"
        what = f"batches of {self.batch_size}" if self.batch_size else what
        return f"<ClipLoader of {what}, with {self.setup}>"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            accelerating.refuse_rebuilding(sys._getframe(1).f_globals.get("__name__"))
            return object.__getattribute__(self, name)  # which raises the usual error


def _not_known_to_end(batch: Batch) -> tuple[Batch, bool]:
    return batch, False
