"""Everything that the emulator knows about clipaug."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from clipaug.backends.triton.launches import Schedule
from clipaug.engine import selection
from emulator.memory import Buffer


def install_hooks(
    replace: Callable[[Any, str, Any], object],
    on_schedule: Callable[[Schedule, list[Buffer]], None],
    checking: Callable[[], AbstractContextManager[None]],
) -> None:
    """Lets `backend="triton"` take CPU tensors.

    Args:
        replace: Sets an attribute, as `setattr` does.
        on_schedule: Is given each schedule before it runs, with the memory that its kernels may
            reach by address.
        checking: Is entered around the first-use check.
    """
    from clipaug.backends.triton import device, selfcheck

    real_run, real_fault = device.run_schedule, selfcheck.first_use_fault

    def run_schedule(schedule: Schedule) -> None:
        buffers = [Buffer.of(source, writable=False) for source in schedule.sources]
        buffers += map(Buffer.of, (schedule.result, *schedule.intermediates))
        on_schedule(schedule, buffers)
        real_run(schedule)

    def first_use_fault(schedule: Schedule) -> str | None:
        with checking():
            return real_fault(schedule)

    replace(device, "run_schedule", run_schedule)
    replace(selfcheck, "first_use_fault", first_use_fault)
    replace(selection, "interpreted", lambda: True)
