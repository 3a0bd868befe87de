"""Files that appear whole or not at all. There are no locks, which network disks often lack."""

from __future__ import annotations

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

# By the Cache Directory Tagging convention, which backup tools follow. Our own searches do too.
CACHE_TAG = "CACHEDIR.TAG"
_SIGNATURE = "Signature: 8a477f597d28d172789f06886806bc55\n"

# A live writer adds to its file every few seconds.
_ABANDONED_SECONDS = 3600


@contextmanager
def written_whole(target: Path, cache: Path) -> Iterator[BinaryIO]:
    """Once one writer is done, others of the same target fail with OSError or replace it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    (cache / "partial").mkdir(exist_ok=True)
    if not (cache / CACHE_TAG).exists():
        (cache / CACHE_TAG).write_text(_SIGNATURE)
    partial = cache / "partial" / f"{target.stem}.{uuid.uuid4().hex}.partial"
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())  # or a power cut could leave the name with no contents
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)
    sweep(cache, target)


def sweep(cache: Path, finished: Path | None = None) -> None:
    """Removes what killed writers left, and what others have written of a finished file."""
    for partial in (cache / "partial").glob("*.partial"):
        with suppress(OSError):  # someone else was first
            is_redundant = finished and partial.name.startswith(f"{finished.stem}.")
            if is_redundant or time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                partial.unlink()
