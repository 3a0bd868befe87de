"""Where a result lies in its source."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from clipaug.plan.frames import follow_frame
from clipaug.plan.ops import GEOMETRY, Op, specs_along
from clipaug.plan.spec import Spec, with_length
from clipaug.targets.points import backwards

_CORNERS = (0, 0), (1, 0), (1, 1), (0, 1), (0, 0)
# Enough points for a warp to bend the sides, and for the source's edge to cut them.
_RIM = np.concatenate([np.linspace(a, b, 33) for a, b in zip(_CORNERS, _CORNERS[1:], strict=False)])


def outlines(
    source: Spec, history: Sequence[Op], frames: Sequence[int], shown: Sequence[int]
) -> list[np.ndarray | None]:
    """For each `shown` source frame, the rim of that of the result's `frames` which is nearest."""
    chains: dict[int, tuple[Op, ...]] = {}
    for frame in frames:
        number, chain = follow_frame(history, frame)
        chains.setdefault(number, tuple(op for op in chain if isinstance(op, GEOMETRY)))
    rims = {chain: _rim(with_length(source, 1), chain) for chain in set(chains.values())}
    return [rims[chains[min(chains, key=lambda own: abs(own - frame))]] for frame in shown]


def _rim(source: Spec, chain: Sequence[Op]) -> np.ndarray | None:
    """Points as shares of the source's sides, or None if they enclose all of it."""
    specs = specs_along(source, chain)
    x, y = torch.from_numpy(_RIM * specs[-1].size[::-1]).unbind(1)
    for op, spec in reversed(list(zip(chain, specs, strict=False))):
        x, y = backwards(op, spec, x, y)
        x, y = x.nan_to_num().clamp(0, spec.width), y.nan_to_num().clamp(0, spec.height)
    points: np.ndarray = torch.stack([x / source.width, y / source.height], 1).numpy()
    is_on_edge = (np.minimum(points, 1 - points).min(1) < 1e-6).all()
    return None if is_on_edge else points
