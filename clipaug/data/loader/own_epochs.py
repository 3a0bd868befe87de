"""Keeping in step with a sampler or an iterable dataset that has a `set_epoch` of its own."""

from __future__ import annotations

import operator
from typing import Any


def _shown(owner: Any) -> int | None:
    epoch = getattr(owner, "epoch", getattr(owner, "_epoch", None))
    return operator.index(epoch) if epoch is not None and hasattr(epoch, "__index__") else None


def _replaced_by(epoch: int, owner: Any) -> int | None:
    """Tells `owner` the epoch. Whichever attribute then turns into it held the one before."""
    before = {name: own for name, own in getattr(owner, "__dict__", {}).items() if type(own) is int}
    owner.set_epoch(epoch)
    for name, old in before.items():
        new = getattr(owner, name, None)
        if type(new) is int and new == epoch != old:
            return old
    return None


class OwnEpoch:
    """The loop may have called `owner.set_epoch` itself, and the loader then follows it.

    A sampler is always told its epoch, or it could give one order for ever. A stream that keeps
    no epoch in view is told only what the loop tells the loader.
    """

    def __init__(self, is_sampler: bool) -> None:
        self._is_sampler, self._known = is_sampler, 0

    def named(self, owner: Any, upcoming: int) -> int | None:
        """The epoch that the loop has given `owner` since the loader last did."""
        held = _shown(owner)
        if held is None and self._is_sampler and hasattr(owner, "set_epoch"):
            held = _replaced_by(upcoming, owner)
        return None if held is None or held < 0 or held == self._known else held

    def resume(self, owner: Any, epoch: int) -> None:
        """What `owner` held before a state was loaded names no epoch."""
        if (shown := _shown(owner)) is None:
            self.tell(owner, epoch, is_named=False)
        else:
            self._known = shown

    def tell(self, owner: Any, epoch: int, is_named: bool) -> None:
        is_due = is_named or self._is_sampler or _shown(owner) is not None
        if is_due and hasattr(owner, "set_epoch"):
            owner.set_epoch(epoch)
            self._known = epoch
        if (shown := _shown(owner)) is not None:
            self._known = shown
