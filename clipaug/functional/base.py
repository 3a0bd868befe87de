"""What the functional forms share: the types of their inputs, and a transform of one op."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
import torch
from PIL.Image import Image
from typing_extensions import TypeVar

from clipaug.io.lazy import LazyClip
from clipaug.plan.errors import InputError
from clipaug.plan.markers import Callback
from clipaug.plan.ops import Op
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.base import Transform

# A type checker leaves the variable unbound if the input matches another member of the union. The
# result then has the variable's default type, so that a lazy clip gives a tensor. One variable
# cannot also say that a list of arrays is stacked, or that a list of samples is collated.
Same = TypeVar("Same", default=torch.Tensor)
Input: TypeAlias = Same | LazyClip | list[torch.Tensor]
# For conversions, which make a tensor of every kind of clip. Only a sample keeps its type.
Sample = TypeVar("Sample", default=torch.Tensor)
AnyClip: TypeAlias = (
    Input[Sample] | torch.Tensor | np.ndarray | Image | list[np.ndarray] | list[Image]
)


class Function(Transform):
    """A transform that applies one op, with `name` in its error messages.

    `step` is the op, or a function that builds it from the clip's spec.
    """

    _is_random = False

    def __init__(self, name: str, step: Op | Callable[[Spec], Op | Callback | None]) -> None:
        super().__init__()
        self.name, self.step = name, step

    def draw(self, rng: Rng, spec: Spec) -> Any:
        try:
            step = self.step if isinstance(self.step, Op) else self.step(spec)
            if isinstance(step, Op):
                step.after(spec)
        except InputError as error:
            error.add_context(self.name)
            raise
        return step


def run(step: Transform, inpt: AnyClip[Same], seed: int | None = None) -> Same:
    """Call a step that makes no views, so that the result's type follows from the input's."""
    return cast(Same, step(inpt, seed=seed))


def run_op(name: str, op: Op, inpt: Input[Same]) -> Same:
    return run(Function(name, op), inpt)
