"""Everything that the emulator knows about clipaug."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from clipaug.backends import triton as backend
from clipaug.engine import selection
from emulator.memory import Buffer


def install_hooks(
    replace: Callable[[Any, str, Any], object],
    on_prepared: Callable[[Any, Any, list[Buffer]], None],
    checking: Callable[[], AbstractContextManager[None]],
) -> None:
    """Lets `backend="triton"` take CPU tensors.

    Args:
        replace: Sets an attribute, as `setattr` does.
        on_prepared: Is given each call's work, what was prepared for it, and the memory that its
            kernels may reach by address.
        checking: Is entered around the first-use check.
    """
    real_prepare, real_fault = backend.prepare, vars(selection)["triton_fault"]

    def prepare(work: Any) -> Any:
        prepared = real_prepare(work)
        buffers = [Buffer.of(source, writable=False) for source in prepared.schedule.sources]
        buffers += map(Buffer.of, (prepared.result, *prepared.schedule.intermediates))
        on_prepared(work, prepared, buffers)
        return prepared

    def triton_fault(*args: Any, **options: Any) -> Any:
        with checking():
            return real_fault(*args, **options)

    replace(backend, "prepare", prepare)
    replace(selection, "interpreted", lambda: True)
    replace(selection, "triton_fault", triton_fault)
