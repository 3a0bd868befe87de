"""Keeping in step with a sampler or an iterable dataset that has a `set_epoch` of its own."""

from __future__ import annotations

import operator
from typing import Any


def _shown(owner: Any) -> int | None:
    epoch = getattr(owner, "epoch", getattr(owner, "_epoch", None))
    return operator.index(epoch) if epoch is not None and hasattr(epoch, "__index__") else None


class OwnEpoch:
    """The loop may have called `owner.set_epoch` itself, which must never be overwritten.

    That shows only if the owner keeps its epoch in view. Any other is told only what the loop
    tells the loader.
    """

    def __init__(self) -> None:
        self._known: int | None = 0

    def named(self, owner: Any) -> int | None:
        """The epoch that the loop has given `owner` since it was last noted."""
        shown = _shown(owner)
        return None if shown == self._known else shown

    def note(self, owner: Any) -> None:
        self._known = _shown(owner)

    def tell(self, owner: Any, epoch: int, is_named: bool) -> None:
        if hasattr(owner, "set_epoch") and (is_named or _shown(owner) is not None):
            owner.set_epoch(epoch)
        self.note(owner)
