"""Which epoch is next, how far the current one has come, and the stored form of both."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from typing import Any

from clipaug.transforms.arguments import Arguments

# A state means the same only while `order.py` gives the same order for it.
STATE_FORMAT = 1
LARGEST = (1 << 63) - 1


@dataclass
class Place:
    """Its fields are the stored form."""

    seed: int
    order_seed: int
    epoch: int
    position: int = 0  # in the epoch's order, before ranks share it out
    finished: bool = False


class Progress:
    def __init__(self, seed: int, all_ranks_agree: bool) -> None:
        self.seed, self.next_epoch = seed, 0
        self._order_seed = seed if all_ranks_agree else None
        self._reached: Place | None = None
        self._loaded: Place | None = None

    def set_epoch(self, epoch: int) -> None:
        self.next_epoch = Arguments("ClipLoader").integer("epoch", epoch, 0, LARGEST)
        self._reached = None

    def _next_place(self, ranks: int) -> Place:
        if self._loaded and self._loaded.epoch == self.next_epoch:
            return Place(**asdict(self._loaded))
        # Ranks cannot agree on a drawn seed without a collective call, which might never return.
        unstated = self.seed if ranks == 1 else 0
        order_seed = unstated if self._order_seed is None else self._order_seed
        return Place(self.seed, order_seed, self.next_epoch)

    def begin(self, ranks: int) -> Place:
        """Where an epoch starts. Its loop keeps that up to date."""
        self._reached = place = self._next_place(ranks)
        self._loaded, self.next_epoch = None, place.epoch + 1
        return place

    def state(self, ranks: int, length: int | None) -> dict[str, Any]:
        place = self._reached or self._next_place(ranks)
        return {"format": STATE_FORMAT, "length": length, **asdict(place)}

    def load(self, state: Mapping[str, Any], length: int | None) -> None:
        check, names = Arguments("ClipLoader"), [field.name for field in fields(Place)]
        if not isinstance(state, Mapping) or "format" not in state:
            check.refuse("the state", "what state_dict() gave", state)
        if check.integer("the state's format", state["format"]) > STATE_FORMAT:
            raise ValueError(
                f"ClipLoader: this state has format {state['format']}, and this clipaug reads up "
                f"to {STATE_FORMAT}. Upgrade clipaug."
            )
        if not state.keys() >= {"length", *names}:
            check.refuse("the state", "all that state_dict() gave", state)
        for name in ("epoch", "position"):
            check.integer(f"the state's {name}", state[name], 0, LARGEST)
        place = Place(**{name: state[name] for name in names})
        if place.position and not place.finished and state["length"] != length:
            raise ValueError(
                f"ClipLoader: this state is from the middle of an epoch over {state['length']} "
                f"samples, and the dataset has {length}. Load it with the same dataset, or start "
                "an epoch with set_epoch()."
            )
        self.seed, self._order_seed = place.seed, place.order_seed
        self.next_epoch = place.epoch + place.finished
        self._reached = self._loaded = place
