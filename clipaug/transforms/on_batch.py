"""A user's function of a whole batch."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch

from clipaug.plan.markers import Callback, Called
from clipaug.plan.ops import motions
from clipaug.plan.random import Rng, noise_key
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments
from clipaug.transforms.base import Transform
from clipaug.transforms.foreign import seeded
from clipaug.transforms.general import checked_grid


def _takes_two(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None, None)
    except TypeError:
        return False
    except ValueError:  # a built-in function may have no signature
        pass
    return True


class OnBatch(Transform):
    """Call a function of your own on a whole batch at once, seeded, in one known layout.

    Use it for what `ColorMatrix`, `Lookup`, `Multiply`, `Convolve`, `Warp` and `Remap` cannot
    express. The steps before it are fused, and so are those after it.

    The function is called as ``function(clips, seeds)``. `clips` is a tensor (B, T, C, H, W) on the
    input's device, whatever the pipeline was given, and a lone clip is a batch of one. Clips of
    different shapes come in separate calls. `seeds` is a list with an integer for each clip. Draw
    from those to give a clip the same result in any batch. Torch's global generator is seeded too,
    so ``torch.rand`` follows ``seed=`` for the same batch. Threads take turns at this step.

    Args:
        function: It returns a tensor (B, T, C, H, W) with the same B. Its other sizes and its dtype
            may differ.
        point_map: For a function that moves the picture, so that targets can follow. It is called
            as ``point_map(grid, seed)`` for each clip. `grid` is (H, W, 2), with the (x, y) of each
            pixel of the result, from -1 at the left and top edges to 1 at the others. It returns
            where in the input those pixels came from, as a grid for `Remap`.
        pixels_only: Declares that the function moves nothing. With neither this nor `point_map`, a
            sample with boxes, keypoints, masks, maps or flow is refused.

    Example:
        >>> def flicker(clips, seeds):
        ...     return clips * torch.rand(*clips.shape[:2], 1, 1, 1, device=clips.device)
        >>> aug, batch = ca.OnBatch(flicker, pixels_only=True), torch.rand(4, 8, 3, 32, 32)
        >>> torch.equal(aug(batch, seed=1), aug(batch, seed=1))
        True
    """

    _calls_function = True

    def __init__(
        self,
        function: Callable[[torch.Tensor, list[int]], torch.Tensor],
        point_map: Callable[[torch.Tensor, int], torch.Tensor] | None = None,
        pixels_only: bool = False,
    ) -> None:
        super().__init__()
        check = Arguments(self)
        if not _takes_two(function):
            check.refuse("function", "a function of (clips, seeds)", function, TypeError)
        if point_map is not None and not _takes_two(point_map):
            check.refuse("point_map", "a function of (grid, seed), or None", point_map, TypeError)
        self.function, self.point_map = function, point_map
        self.pixels_only = check.flag("pixels_only", pixels_only)

    def _call(self, clips: torch.Tensor, seeds: Sequence[int], has_targets: bool) -> Called:
        with seeded(seeds[0], clips.device):
            result = self.function(clips, list(seeds))
        if not (self.point_map and has_targets and getattr(result, "ndim", 0) == 5):
            return Called(result)
        y, x = ((torch.arange(side) * 2 + 1) / side - 1 for side in result.shape[-2:])
        grid, moves = torch.stack(torch.meshgrid(x, y, indexing="xy"), -1), []
        for seed in seeds:
            points = checked_grid(self, "point_map's result", self.point_map(grid.clone(), seed))
            if points.shape != grid.shape:
                allowed = f"of the shape that it was given, {tuple(grid.shape)}"
                Arguments(self).refuse("point_map's result", allowed, tuple(points.shape))
            moves.append(motions.by_grid(points.numpy()))
        return Called(result, moves)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        name = f"OnBatch({getattr(self.function, '__name__', type(self.function).__name__)})"
        shared = self, noise_key(rng)
        moves = bool(self.point_map), "pixels_only=True, or else give a point_map"
        return Callback(self._call, name, True, self.pixels_only, shared, *moves)

    def _arguments(self) -> list[str]:
        functions = filter(None, (self.function, self.point_map))
        names = [getattr(each, "__name__", None) or repr(each) for each in functions]
        return [*names, "pixels_only=True"] if self.pixels_only else names
