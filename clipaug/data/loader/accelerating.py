"""A loader under Hugging Face's Accelerate, which is never imported here.

Its `prepare` passes over all but torch's DataLoader, so the loader does its part itself.
"""

from __future__ import annotations

import itertools
import json
import sys
import warnings
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clipaug.data.loader.setup import refuse
from clipaug.process import distributed_rank
from clipaug.transforms.arguments import Arguments

if TYPE_CHECKING:
    from clipaug.data.loader import ClipLoader

# Each accelerator's live loaders, by the number that their saved states have.
_numbered: weakref.WeakKeyDictionary[Any, weakref.WeakValueDictionary[int, ClipLoader]]
_numbered = weakref.WeakKeyDictionary()


class Ending:
    """What Accelerate asks of the loader whose batches are going through the loop."""

    end_of_dataloader = False
    remainder = 0  # how many samples of the last step are no repeats, or 0 for all

    def reach(self, is_last: bool, counted: int, is_batched: bool) -> None:
        self.end_of_dataloader, self.remainder = is_last, counted * is_batched
        if counted and not is_batched:
            warnings.warn(
                "ClipLoader: an item is repeated so that all ranks have one. With batch_size=None "
                "its number of rows is not known, so gather_for_metrics cannot drop it.",
                stacklevel=3,
            )


def check(accelerator: Any) -> None:
    if not isinstance(accelerator, getattr(sys.modules.get("accelerate"), "Accelerator", ())):
        Arguments("ClipLoader").refuse("accelerator", "an Accelerator", accelerator, TypeError)
    if getattr(accelerator, "split_batches", False):
        refuse("batch_size is each rank's own. Make the Accelerator without split_batches.")
    config = getattr(accelerator, "parallelism_config", None)
    if any(getattr(config, f"{kind}_size", 1) > 1 for kind in ("tp", "cp", "sp")):
        refuse(
            "each rank gets samples of its own, which does not suit tensor, context or sequence "
            "parallelism. Use a DataLoader, with the pipeline in its dataset."
        )


@contextmanager
def announced(accelerator: Any) -> Iterator[Ending]:
    """Makes an epoch the one that accumulation and `gather_for_metrics` go by."""
    state, ending = accelerator.gradient_state, Ending()
    state.dataloader_references = [*state.dataloader_references, ending]
    try:
        yield ending
    finally:
        if state.initialized:
            others = [each for each in state.dataloader_references if each is not ending]
            state.dataloader_references = others


def warn_if_forgotten() -> None:
    if (state := sys.modules.get("accelerate.state")) and state.is_initialized():
        warnings.warn(
            "ClipLoader: accelerator.prepare does nothing to this loader, so metrics may count "
            "samples twice, and an epoch's last accumulated step is not taken. Write "
            "ClipLoader(..., accelerator=accelerator), or for a Trainer ca.use_loaders(trainer). "
            "If Accelerate is to have no part in it, pass accelerator=False.",
            stacklevel=3,
        )


def refuse_rebuilding(asker: str) -> None:
    """Accelerate would make a DataLoader from a loader's attributes, with no pipeline in it."""
    if asker == "accelerate.data_loader":
        raise TypeError(
            "Accelerate cannot rebuild a ClipLoader, as skip_first_batches and prepare_data_loader "
            "do. With ClipLoader(..., accelerator=accelerator), load_state resumes in mid-epoch, "
            "so leave that call out. A Trainer needs ca.use_loaders(trainer), and a release of "
            "transformers that has Trainer.get_resumed_dataloader."
        )


def join_checkpoints(accelerator: Any, loader: ClipLoader) -> None:
    """Through hooks, since `register_for_checkpointing` fails if one run has a loader more."""
    if accelerator not in _numbered:
        loaders = _numbered[accelerator] = weakref.WeakValueDictionary()
        accelerator.register_save_state_pre_hook(partial(_save, loaders))
        accelerator.register_load_state_pre_hook(partial(_load, loaders))
    loaders = _numbered[accelerator]
    loaders[next(number for number in itertools.count() if number not in loaders)] = loader


def _file(folder: str, number: int, rank: int) -> Path:
    return Path(folder, f"clipaug_loader_{number}_rank_{rank}.json")


def _save(loaders: Any, models: Any, weights: Any, folder: str) -> None:
    for number, loader in loaders.items():
        _file(folder, number, distributed_rank()).write_text(json.dumps(loader.state_dict()))


def _load(loaders: Any, models: Any, folder: str) -> None:
    for number, loader in loaders.items():
        files = [_file(folder, number, rank) for rank in (distributed_rank(), 0)]
        if file := next(filter(Path.exists, files), None):
            loader.load_state_dict(json.loads(file.read_bytes()))
        else:
            warnings.warn(f"ClipLoader: {files[1]} is missing, so it starts afresh.", stacklevel=2)
