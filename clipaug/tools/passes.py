"""The passes that a call makes over a clip, for `explain` to list and `profile` to time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise

from clipaug.backends.sources import Source
from clipaug.engine.execution import Order
from clipaug.engine.forms import TENSOR
from clipaug.plan.cuts import picking_early, pieces
from clipaug.plan.frames import all_ops
from clipaug.plan.ops import Blend, Mix, spec_after
from clipaug.plan.stage import Stage


def pieces_of(view: Order, result_of: Callable[[Order], Source]) -> Iterator[Order]:
    """One view of one clip, cut where the engine cuts it. The clip stands in for its partner."""
    mixes = [at for at, op in enumerate(view.ops) if type(op) is Mix and at]
    parts = [view.ops[low:high] for low, high in pairwise([0, *mixes, len(view.ops)])]
    cut = [ops for part in parts for ops in pieces(picking_early(part))]
    source = view.source
    for number, ops in enumerate(cut, 1):
        is_last, partner = number == len(cut), source if Mix in map(type, ops) else None
        form = view.form if is_last else TENSOR
        yield (piece := Order(source, ops, spec_after(source.spec, ops), form, partner))
        if not is_last:
            source = result_of(piece)


def is_blend(piece: Order) -> bool:
    """Such a piece has no stages of its own: each of its chains has."""
    return Blend in map(type, all_ops(piece.ops))


def kernel_words(stage: Stage) -> str:
    words = [stage.kernel.name, stage.filter.name] if stage.filter else [stage.kernel.name]
    return " ".join(words).lower().replace("_", " ")
