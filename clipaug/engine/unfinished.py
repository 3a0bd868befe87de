"""Clips that are on their way from a worker to a device, with the ops that they still need."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils.collate import default_collate_fn_map

from clipaug.backends.sources import DenseSource
from clipaug.engine.forms import Form
from clipaug.plan.ops import Op, spec_after
from clipaug.plan.spec import Spec

_ALIGNMENT = 64


class Rest(NamedTuple):
    """What is left to do to one clip."""

    spec: Spec  # of its pixels as they are
    ops: tuple[Op, ...]
    form: Form  # of the result
    key: int
    origin: int  # a digest of the split that made it

    @property
    def result(self) -> Spec:
        return spec_after(self.spec, self.ops)


class UnfinishedSource(DenseSource):
    def __init__(self, data: torch.Tensor, rest: Rest) -> None:
        spec, self.rest = rest.spec, rest
        super().__init__(
            data.view(spec.dtype).view(spec.num_frames, spec.channels, *spec.size), spec
        )


class Unfinished:
    """One clip or a batch. The pixels lie in one run of bytes, so that they cross in one copy."""

    def __init__(self, data: torch.Tensor, rests: Sequence[Rest], is_batch: bool) -> None:
        self.data, self.rests, self.is_batch = data, rests, is_batch

    def sources(self) -> list[UnfinishedSource]:
        places = zip(_starts(self.rests), self.rests, strict=False)
        return [
            UnfinishedSource(self.data[at : at + rest.spec.nbytes], rest) for at, rest in places
        ]

    def _map(self, change: Callable[[torch.Tensor], torch.Tensor]) -> Unfinished:
        return Unfinished(change(self.data), self.rests, self.is_batch)

    def to(self, device: Any, non_blocking: bool = False) -> Unfinished:
        return self._map(lambda data: data.to(torch.device(device), non_blocking=non_blocking))

    def pin_memory(self) -> Unfinished:
        return self._map(torch.Tensor.pin_memory)

    def __repr__(self) -> str:
        what = f"{len(self.rests)} clips" if self.is_batch else f"a clip of {self.rests[0].spec}"
        return f"<Unfinished: {what}, {len(self.data) / 1e6:.1f} MB on {self.data.device}>"


def _starts(rests: Sequence[Rest]) -> list[int]:
    """Of each clip, and the end of the last."""
    starts = [0]
    for rest in rests:
        starts.append(starts[-1] + -(-rest.spec.nbytes // _ALIGNMENT) * _ALIGNMENT)
    return starts


def packed(clips: Sequence[Unfinished], collate_fn_map: Any = None) -> Unfinished:
    """A batch of single clips."""
    rests, device = [clip.rests[0] for clip in clips], clips[0].data.device
    *starts, size = _starts(rests)
    if get_worker_info() and device.type == "cpu":  # where it would be copied to anyway
        data = torch.empty(0, dtype=torch.uint8).set_(torch.UntypedStorage._new_shared(size))
    else:
        data = torch.empty(size, dtype=torch.uint8, device=device)
    for start, clip in zip(starts, clips, strict=True):
        data[start : start + len(clip.data)] = clip.data
    return Unfinished(data, rests, True)


default_collate_fn_map[Unfinished] = packed
