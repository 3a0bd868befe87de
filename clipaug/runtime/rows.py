"""Augmenting the samples of a batch one by one, each straight into its row of the batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch

from clipaug.backends.sources import ClipBatch
from clipaug.backends.stacking import Block, is_loose, new_block
from clipaug.plan.ops import Op
from clipaug.process import SMALLEST_POOLED, eager
from clipaug.runtime.call import Call
from clipaug.runtime.executor import Executor
from clipaug.runtime.pipeline import Seed, Step
from clipaug.runtime.split import TensorRunner
from clipaug.runtime.tree import collate


def works_clip_by_clip(pipeline: Step) -> bool:
    """Whether its results for single clips, once collated, are sure to be those for their batch."""
    needs_all = any(step._needs_batch or step._packs for step in pipeline._walk())
    return not (needs_all or pipeline._may_break_graph())


class RowRunner(TensorRunner):
    """For one batch. `collate` knows results that are the rows of one block, and copies nothing."""

    def __init__(self, pipeline: Step, count: int) -> None:
        self._pipeline, self._count = pipeline._pipeline().for_one_sample(), count
        super().__init__(self._pipeline.backend)
        self._blocks: dict[int, Block] = {}  # by the number of the result within a sample
        self._rows: dict[tuple[int, int], torch.Tensor] = {}
        self._row = self._results = 0
        self._kinds: list[Any] = []
        self._first_kinds: list[Any] = []
        # False once two samples have given other shapes, or one has been a batch itself.
        self._can_stack = True

    @eager
    def augment(self, sample: Any, seed: Seed) -> Any:
        """The next sample. If it fails, another may take its row."""
        self._results, self._kinds = 0, []
        with Call(self._pipeline, sample) as call:
            result = call.draw(seed).run(self)
        self._first_kinds = self._first_kinds or self._kinds
        self._can_stack &= self._kinds == self._first_kinds and call.clips[0].ndim < 5
        self._row += 1
        return result

    def collated(self, samples: list[Any]) -> Any:
        """None unless the results stack. A row by itself must not reach a user."""
        batch = collate(samples) if self._can_stack else None
        return None if any(map(is_loose, self._rows.values())) else batch

    def finish(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> Any:
        result = super().finish(clips, plans)
        self._kinds += [(t.shape, t.dtype) for t in (result if type(result) is tuple else [result])]
        return result

    def executor(self, clips: ClipBatch, plans: Sequence[Sequence[Op]]) -> Executor:
        executor = super().executor(clips, plans)
        executor.place_result = self._next_row
        return executor

    def _next_row(self, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor | None:
        number, self._results = self._results, self._results + 1
        if self._row == 0 and self._count * math.prod(shape) * dtype.itemsize >= SMALLEST_POOLED:
            self._blocks[number] = new_block((self._count, *shape), dtype)
        block = self._blocks.get(number)
        fits = block and block.tensor.shape[1:] == shape and block.tensor.dtype is dtype
        if not (block and fits and self._row < self._count):
            return None
        self._rows[self._row, number] = row = block.row(self._row)
        return row
