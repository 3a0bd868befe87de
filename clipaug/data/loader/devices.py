"""Moving batches to their device."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch

from clipaug.data.loader.batches import Made
from clipaug.data.loader.tensors import with_tensors
from clipaug.plan.wording import counted


def checked_device(device: Any) -> torch.device | None:
    if device is None:
        return None
    try:
        checked = torch.device(device)
    except (RuntimeError, TypeError):
        raise ValueError(
            f'ClipLoader: device must be one such as "cpu" or "cuda:0", got {device!r}.'
        ) from None
    if checked.type == "cuda" and (checked.index or 0) >= (found := torch.cuda.device_count()):
        raise ValueError(
            f"ClipLoader: device is {device!r}, but torch finds {counted(found, 'GPU')}. "
            "Name one that exists, or leave device out."
        )
    return checked


def moved(made: Made, device: torch.device, non_blocking: bool = False) -> Made:
    batch = with_tensors(made.batch, lambda tensor: tensor.to(device, non_blocking=non_blocking))
    return made._replace(batch=batch)


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for the process: torch reuses freed memory only on the stream that allocated it."""
    return torch.cuda.Stream(device)


def uploaded(batches: Iterator[Made], device: torch.device) -> Iterator[Made]:
    """Copies each pinned batch on a side stream, while the one before it is in use.

    No buffer is reused here. torch's allocators hold pinned memory until its copy is done, and
    device memory until every stream that was recorded for it has passed the point of its release.
    """
    side = _side_stream(device)

    def upload(made: Made) -> tuple[Made, Any]:
        with torch.cuda.stream(side):
            return moved(made, device, non_blocking=True), side.record_event()

    def hand_over(made: Made, copied: Any) -> Made:
        consumer = torch.cuda.current_stream(device)
        consumer.wait_event(copied)

        def record(tensor: torch.Tensor) -> torch.Tensor:
            tensor.record_stream(consumer)
            return tensor

        with_tensors(made.batch, record)
        return made

    uploads = map(upload, batches)
    ahead = next(uploads, None)
    while ahead:
        current = ahead
        try:
            ahead = next(uploads, None)
        except Exception:  # which belongs after the good batch that is waiting
            yield hand_over(*current)
            raise
        yield hand_over(*current)
