"""The emulator as a stand-in for a card."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from emulator.driver import Driver, Launch
from emulator.execution import execute
from emulator.hooks import install_hooks
from emulator.memory import Buffer
from emulator.ptx import WARP, Array, PtxError
from emulator.runs import Run, parsed


class _Call(threading.local):
    """The state of a thread's present call."""

    buffers: Sequence[Buffer] = ()  # what kernels may reach other than through an argument
    is_check = False


class Emulator:
    """Runs Triton kernels, and clipaug's `backend="triton"`, on CPU tensors.

    Args:
        capability: The compute capability to compile for, such as 90 for sm_90.
        sample: How many blocks of each launch to run, or None for all. A sample is for counting,
            and leaves most of the result unwritten.
        records: Whether to fill the lists below, which keep every call's tensors alive.

    Attributes:
        runs: The launches, in order.
        check_runs: The launches of clipaug's first-use check, which are always run in full.
        packed_launches: What each of clipaug's calls ran, apart from that check.
    """

    def __init__(
        self, capability: int = 90, sample: int | None = None, records: bool = True
    ) -> None:
        if sample is not None and sample < 1:
            raise ValueError(f"sample must be at least 1, or None, got {sample}.")
        self.capability, self.sample, self.records = capability, sample, records
        self.runs: list[Run] = []
        self.check_runs: list[Run] = []
        self.packed_launches: list[Any] = []
        self._call = _Call()

    @contextmanager
    def active(self) -> Iterator[Emulator]:
        with ExitStack() as patches:
            self.install(lambda *change: patches.enter_context(patch.object(*change)))
            yield self

    def install(self, replace: Callable[[Any, str, Any], object]) -> None:
        """For a caller that undoes the changes itself, as with pytest's `monkeypatch.setattr`."""
        Driver(self.capability, self._run).install(replace)
        install_hooks(replace, self._note, self._checking)

    @contextmanager
    def _checking(self) -> Iterator[None]:
        call = self._call
        before, call.is_check = (call.buffers, call.is_check), True
        try:
            yield
        finally:
            call.buffers, call.is_check = before

    def _note(self, packed: Any, buffers: list[Buffer]) -> None:
        self._call.buffers = buffers
        if self.records and not self._call.is_check:
            self.packed_launches.append(packed)

    def _sampled(self, total: int) -> Array | None:
        """One block at random from each of equal stretches of the grid."""
        if self.sample is None or self.sample >= total or self._call.is_check:
            return None
        edges = np.arange(self.sample + 1) * total // self.sample
        return np.asarray(np.random.default_rng(len(self.runs)).integers(edges[:-1], edges[1:]))

    def _run(self, launch: Launch) -> None:
        kernel, grid, arguments, buffers = launch
        try:
            program = parsed(kernel.asm["ptx"])
            # Triton ends the parameters with pointers to scratch memory, which is not provided.
            scratch = [0] * (len(program.parameters) - len(arguments))
            counts = execute(
                program,
                grid,
                [WARP * kernel.metadata.num_warps],
                [*arguments, *scratch],
                [*buffers, *self._call.buffers],
                kernel.metadata.shared,
                self._sampled(math.prod(grid)),
            )
        except PtxError as error:
            raise PtxError(f"{kernel.name}: {error}") from None
        if self.records:
            runs = self.check_runs if self._call.is_check else self.runs
            runs.append(Run(kernel, grid, counts))
