"""Everything that the emulator knows about clipaug."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import patch

from clipaug.backends import triton as backend
from clipaug.engine import selection
from emulator.memory import Buffer


@contextmanager
def hooked(
    on_prepared: Callable[[Any, Any, list[Buffer]], None],
    checking: Callable[[], AbstractContextManager[None]],
) -> Iterator[None]:
    """Lets `backend="triton"` take CPU tensors.

    Args:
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

    with (
        patch.object(backend, "prepare", prepare),
        patch.object(selection, "interpreted", lambda: True),
        patch.object(selection, "triton_fault", triton_fault),
    ):
        yield
