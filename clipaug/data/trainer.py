"""`ClipLoader`s in Hugging Face's `Trainer`, which is never imported here."""

from __future__ import annotations

import copy
import inspect
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

from clipaug.data.loader import ClipLoader
from clipaug.data.loader.datasets import length_of
from clipaug.transforms.arguments import Arguments

_Trainer = TypeVar("_Trainer")
_Inputs = Callable[[Any], Mapping[str, Any]]

_DEFAULT_BATCH_SIZE = 8  # of TrainingArguments


def use_loaders(trainer: _Trainer, inputs: _Inputs | None = None) -> _Trainer:
    """Let a Hugging Face ``Trainer`` take a `ClipLoader` wherever it takes a dataset.

    Pass loaders as its ``train_dataset`` and ``eval_dataset``, or to ``evaluate`` and ``predict``.
    Batches then arrive on its device, metrics count each sample once, predictions are in the
    dataset's order, and ``resume_from_checkpoint`` goes on with the batch that would have come
    next. Batch sizes and workers are the loaders' own, not those of the ``TrainingArguments``. A
    loader that was given no seed takes their ``data_seed``, or else their ``seed``. A stream with
    no length starts again whenever it ends, until ``max_steps``.

    Args:
        trainer: The ``Trainer``, or one of a subclass. It is changed in place.
        inputs: A function that makes the model's keyword arguments from a batch. By default, the
            clips go to its main input, such as ``pixel_values``, and the labels to ``labels``. Of
            a dict, those are ``"video"``, and ``"label"`` or ``"cls"``. Other columns that the
            model does not take are dropped, unless ``remove_unused_columns`` is False.

    Returns:
        The same trainer.
    """
    check, own = Arguments("use_loaders"), vars(trainer) if hasattr(trainer, "__dict__") else {}
    if not {"accelerator", "train_dataset"} <= own.keys():
        check.refuse("trainer", "an instance of transformers.Trainer", trainer, TypeError)
    if not (inputs is None or callable(inputs)):
        check.refuse("inputs", "a function of a batch", inputs, TypeError)
    for name in ("get_train_dataloader", "get_eval_dataloader", "get_test_dataloader"):
        own[name] = partial(_dataloader, trainer, name, inputs)
    own["get_resumed_dataloader"] = partial(_resumed, trainer)
    return trainer


def _dataloader(
    trainer: Any, method: str, inputs: _Inputs | None, *given: Any, **named: Any
) -> Any:
    args, is_training = trainer.args, method == "get_train_dataloader"
    loader = next(iter((*given, *named.values())), None)
    if loader is None:
        loader = trainer.train_dataset if is_training else trainer.eval_dataset
    elif isinstance(loader, str):
        loader = trainer.eval_dataset[loader]
    if not isinstance(loader, ClipLoader):
        return getattr(type(trainer), method)(trainer, *given, **named)
    option = f"per_device_{'train' if is_training else 'eval'}_batch_size"
    if getattr(args, option) not in (loader.batch_size, _DEFAULT_BATCH_SIZE):
        warnings.warn(f"{option} has no effect: a ClipLoader has its own batch size.", stacklevel=2)
    loader._attach(trainer.accelerator)
    if loader._batch_sampler is not None and not is_training and args.world_size > 1:
        raise ValueError(
            "use_loaders: a Trainer cannot gather batches that differ in size between ranks. For "
            "evaluation, give the loader a batch_size in place of its batch_sampler."
        )
    loader._progress.default_to(args.seed if args.data_seed is None else args.data_seed)
    is_endless = is_training and length_of(loader) is None
    return _Batches(loader, inputs or partial(_model_inputs, trainer), is_endless)


def _resumed(trainer: Any, dataloader: Any, num_batches: int) -> Any:
    if not isinstance(dataloader, _Batches):
        return type(trainer).get_resumed_dataloader(trainer, dataloader, num_batches)
    return _Batches(dataloader.loader, dataloader.inputs, dataloader.is_endless, num_batches)


class _Batches:
    """What a Trainer asks of a DataLoader. It names the epoch after it has asked to skip.

    With no length, a Trainer resumes as if the whole run were one epoch. So it is given just one.
    """

    def __init__(
        self, loader: ClipLoader, inputs: _Inputs, is_endless: bool, skipped: int = 0
    ) -> None:
        self.loader, self.inputs, self.is_endless, self._skipped = (
            loader,
            inputs,
            is_endless,
            skipped,
        )
        self.dataset, self.set_epoch = loader.dataset, loader.set_epoch

    def __len__(self) -> int:
        return len(self.loader) - self._skipped

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        loader, skipped = self.loader, self._skipped
        while self.is_endless and 0 < (count := _counted(loader, skipped)) <= skipped:
            loader.set_epoch(loader.next_epoch + 1)
            skipped -= count
        if skipped:
            loader._skip(skipped)
        while True:
            batches: Any = iter(loader)
            with closing(batches):
                yield from map(self.inputs, batches)
            if not (self.is_endless and loader.waiting.batches):
                return


def _counted(loader: ClipLoader, most: int) -> int:
    """The batches of the next epoch, or one more than `most`. It reads them, and opens no video."""
    if not most:
        return 1
    reading = copy.copy(loader)
    reading._progress, reading._accelerator = copy.copy(loader._progress), False
    reading.transform, reading.collate_fn, reading.device = None, len, None
    batches: Any = iter(reading)
    with closing(batches):
        return sum(1 for _ in itertools.islice(batches, most + 1))


def _model_inputs(trainer: Any, batch: Any) -> dict[str, Any]:
    model = trainer.accelerator.unwrap_model(trainer.model)
    model = model.get_base_model() if hasattr(model, "get_base_model") else model  # under PEFT
    main = getattr(model, "main_input_name", "pixel_values")
    if not isinstance(batch, Mapping):
        parts = batch if isinstance(batch, tuple | list) else [batch]
        batch = dict(zip(("video", "label"), parts, strict=False))
    renamed = {"video": main, "label" if "label" in batch else "cls": "labels"}
    inputs = {
        key if renamed.get(key) in batch else renamed.get(key, key): batch[key] for key in batch
    }
    if isinstance(inputs.get(main), tuple):
        raise ValueError(
            f"use_loaders: the pipeline gives {len(inputs[main])} views or masks, and the model "
            "takes one clip. Give a recipe crops=1, or pass inputs=, a function of a batch."
        )
    if not trainer.args.remove_unused_columns:
        return inputs
    taken = {main, "labels", *trainer.label_names, *inspect.signature(model.forward).parameters}
    # The clips come first, since a Trainer counts the samples of the first value.
    return {key: inputs[key] for key in sorted(inputs, key=main.__ne__) if key in taken}
