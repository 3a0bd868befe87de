"""Warning when a colour op is about to clamp a float clip that is not in 0..1."""

from __future__ import annotations

import warnings

from clipaug.engine.execution import Order
from clipaug.plan import ops
from clipaug.plan.frames import all_ops
from clipaug.plan.ops import Op
from clipaug.plan.spec import full_level
from clipaug.plan.stage import Region

_LEVEL_OPS = (ops.Solarize, ops.Lift, ops.Posterize, ops.Autocontrast, ops.Equalize, ops.Sharpen)
# A plan with none of these takes floats in any range.
RANGED = frozenset((*_LEVEL_OPS, ops.Colours, ops.Noise, ops.EachFrame, ops.Views, ops.Blend))
# Well past what bicubic overshoot reaches.
_PLAINLY_OUTSIDE = 2.0


def _assumes_range(op: Op) -> bool:
    if type(op) is ops.Colours:
        return any(step[0] not in ("pick", "grey") for step in op.steps)
    return op.clamps if type(op) is ops.Noise else isinstance(op, _LEVEL_OPS)


def _sampled_top(order: Order) -> float:
    """From the middle line of each frame. Looking at a GPU clip would stall it."""
    source, spec = order.source, order.source.spec
    if source.device.type != "cpu":
        return 1.0
    line = Region(spec.height // 2, spec.height // 2 + 1, 0, spec.width)
    return float(source.tensor(range(spec.num_frames), line).detach().max())


def check_range(order: Order) -> None:
    dtype, top, is_normalized = order.source.spec.dtype, None, False
    for op in all_ops(order.ops):
        if type(op) is ops.Cast:
            if not dtype.is_floating_point:
                top = 1 if op.scale else full_level(dtype)
            dtype = op.dtype
        elif type(op) is ops.Normalize:
            # Normalize(0, 255) is a way of scaling to 0..1.
            is_normalized, top = any(op.mean), 1
        elif dtype.is_floating_point and _assumes_range(op):
            top = _sampled_top(order) if top is None else top
            if is_normalized:
                _warn("has been normalised. Put Normalize after the colour steps")
            elif top > _PLAINLY_OUTSIDE:
                _warn(
                    "looks to be in 0..255. Pass it as uint8, divide it by 255, or use "
                    "ToDtype(torch.float32, scale=True)"
                )
            return
        elif type(op) is ops.Views:  # the views' ops do not follow one another
            for own in op.chains:
                check_range(order._replace(ops=[*order.ops[:-1], *own]))
            return


def _warn(problem: str) -> None:
    message = f"Colour steps take floats to be in 0..1 and clamp to that, but this clip {problem}."
    warnings.warn(message, UserWarning, stacklevel=2)
