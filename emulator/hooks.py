"""Everything that the emulator knows about clipaug."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from clipaug.backends.triton.launches import PackedLaunch
from clipaug.compiler import selection
from emulator.memory import Buffer


def install_hooks(
    replace: Callable[[Any, str, Any], object],
    on_launch: Callable[[PackedLaunch, list[Buffer]], None],
    checking: Callable[[], AbstractContextManager[None]],
) -> None:
    """Lets `backend="triton"` take CPU tensors.

    Args:
        replace: Sets an attribute, as `setattr` does.
        on_launch: Is given each packed launch before it runs, with the memory that its kernels may
            reach by address.
        checking: Is entered around the first-use check.
    """
    from clipaug.backends.triton import device, selfcheck

    real_run, real_fault = device.run_kernels, selfcheck.first_use_fault

    def run_kernels(packed: PackedLaunch) -> None:
        buffers = [Buffer.of(owner, writable=False) for owner in packed.owners.values()]
        buffers += map(Buffer.of, (packed.result, packed.intermediates))
        on_launch(packed, buffers)
        real_run(packed)

    def first_use_fault(packed: PackedLaunch) -> str | None:
        with checking():
            return real_fault(packed)

    replace(device, "run_kernels", run_kernels)
    replace(selfcheck, "first_use_fault", first_use_fault)
    replace(selection, "interpreted", lambda: True)
