"""Running an op that no transform makes with fixed numbers."""

from __future__ import annotations

from typing import Any

from clipaug.plan.errors import Refusal
from clipaug.plan.ops import Op
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.base import Transform


class Function(Transform):
    _is_random = False

    def __init__(self, name: str, op: Op) -> None:
        super().__init__()
        self.name, self.op = name, op

    def draw(self, rng: Rng, spec: Spec) -> Any:
        try:
            self.op.after(spec)
        except Refusal as refusal:
            refusal.blame(self.name)
            raise
        return self.op


def run_op(name: str, op: Op, inpt: Any) -> Any:
    return Function(name, op)(inpt)
