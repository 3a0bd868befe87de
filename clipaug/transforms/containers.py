"""Transforms that hold other steps."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

from torch import nn

from clipaug.compiler.selection import BACKENDS, BackendName
from clipaug.plan.markers import ForBatch, ForEnds, ForFrames, ForKeys
from clipaug.plan.random import Rng
from clipaug.plan.spec import LAYOUTS, Layout, Spec
from clipaug.runtime.sample import checked_keys
from clipaug.transforms.arguments import Arguments, is_sequence
from clipaug.transforms.base import Transform
from clipaug.transforms.ranges import SHARE, Number, Ranges, checked

Step = Callable[..., Any]


class _Steps(Transform):
    def __init__(self, transforms: Iterable[Step]) -> None:
        super().__init__()
        if not isinstance(transforms, Sequence | nn.ModuleList | nn.Sequential):
            Arguments(self).refuse("transforms", "a list of transforms", transforms, TypeError)
        # A plain list, as in torchvision, which users may edit in place.
        self.transforms = [self._adopt(step) for step in transforms]

    def _parts(self) -> Sequence[Any]:
        return self.transforms


class Compose(_Steps):
    """Run steps in order, fused into as few passes over memory as possible.

    A step is a transform, one of torchvision's, or any callable that takes one clip.
    `layout` states the order of the input's axes, which the output keeps: "TCHW", "THWC" or
    "CTHW". Without it, tensors are TCHW and arrays THWC. `backend` overrides the automatic choice.

    `keys` says what a sample's bare values are: {"masks": "mask"}. A kind is "clip", "mask",
    "boxes", "keypoints", "flow", "map", "series" or "keep", or a function that makes a target.
    """

    _is_random = False
    keys: Mapping[Any, Any] | None = None

    def __init__(
        self,
        transforms: Iterable[Step],
        *,
        backend: BackendName = "auto",
        layout: Layout | None = None,
        keys: Mapping[Any, Any] | None = None,
    ) -> None:
        super().__init__(transforms)
        self.backend, self.layout, self.keys = backend, layout, keys
        self._settings()

    def _settings(self) -> dict[str, Any]:
        settings = {}
        if self.backend != "auto":
            settings["backend"] = Arguments(self).one_of("backend", self.backend, BACKENDS)
        if self.layout is not None:
            settings["layout"] = Arguments(self).one_of("layout", self.layout, LAYOUTS)
        if self.keys is not None:
            settings["keys"] = checked_keys("Compose", self.keys)
        return settings

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self.transforms

    def _sequence(self) -> Sequence[Any] | None:
        return self.transforms if type(self).draw is Compose.draw and not self._is_called else None


class _RandomSteps(_Steps):
    @property
    def _draws_for_batch(self) -> bool:  # type: ignore[override]
        """Mixing takes the whole batch, so whether and when it happens is the batch's draw."""
        return any(map(_holds_mixing, self.transforms))


def _holds_mixing(step: Any) -> bool:
    return isinstance(step, Transform) and (step._mixes or any(map(_holds_mixing, step._parts())))


class RandomApply(_RandomSteps):
    """Run all of the steps with probability `p`, and otherwise none."""

    _argument_ranges: ClassVar[Ranges] = {"p": SHARE}

    def __init__(self, transforms: Iterable[Step], p: float = 0.5) -> None:
        super().__init__(transforms)
        self.p = checked(self, "p", p)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self.transforms if rng.random() < self.p else None


class RandomChoice(_RandomSteps):
    """Run one of the steps, picked evenly or in proportion to the weights `p`."""

    _argument_ranges: ClassVar[Ranges] = {"p": Number(0, usual=(0, 1))}

    def __init__(self, transforms: Iterable[Step], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        check, count = Arguments(self), len(self.transforms)
        if not count:
            check.refuse("transforms", "a list of at least one transform", transforms)
        self.p = None
        if p is not None:
            allowed = f"{count} weights, one for each transform and not all zero"
            self.p = [checked(self, "p", item) for item in check.items("p", p, (count,), allowed)]
            if not any(self.p):
                check.refuse("p", allowed, p)

    def _loosest(self, value: Any) -> Mapping[str, Sequence[Any]]:
        count = len(value) if is_sequence(value) else 1
        return {"p": [None], "transforms": [[Identity()] * count]}

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return [rng.choice(self.transforms, self.p)]


class RandomOrder(_RandomSteps):
    """Run all of the steps, in random order."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return [self.transforms[index] for index in rng.permutation(len(self.transforms))]


class Scope(Transform):
    _is_random = False

    def __init__(self, transform: Step | Sequence[Step]) -> None:
        super().__init__()
        steps = Compose(transform) if isinstance(transform, Sequence) else transform
        self.transform = self._adopt(steps)

    def _parts(self) -> Sequence[Any]:
        return (self.transform,)


class PerBatch(Scope):
    """Draw `transform` once for the whole batch, not once for each clip."""

    _needs_batch = True

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForBatch(self.transform)


class Only(Scope):
    """Run `transform` only on the clips under `keys`, one or a list, and on their targets."""

    def __init__(self, keys: Any, transform: Step | Sequence[Step]) -> None:
        super().__init__(transform)
        check, allowed = Arguments(self), "a key of the sample or a list of them"
        listed = sorted(keys, key=str) if isinstance(keys, set | frozenset) else keys
        self.keys = check.items("keys", listed, (), allowed)
        if not all(isinstance(key, str | int) for key in self.keys):
            check.refuse("keys", allowed, keys, TypeError)

    def _only(self) -> Sequence[Any]:
        return self.keys

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForKeys(self.keys, self.transform)


class FrameScope(Scope):
    """The base of scopes whose steps leave one clip, with the frames that it had."""

    def __init__(self, transform: Step | Sequence[Step]) -> None:
        super().__init__(transform)
        for step in self._walk():
            if step._mixes or step._picks_frames or step._makes_tuple:
                raise ValueError(
                    f"{type(self).__name__}: {type(step).__name__} needs the whole clip. Move it "
                    "before or after this step."
                )


class PerFrame(FrameScope):
    """Draw `transform` anew for each frame. A callable inside it gets one frame at a time."""

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForFrames(self.transform)


class Drift(FrameScope):
    """Draw `transform` for the first and the last frame, and move smoothly from one to the other.

    Amounts drift, such as a crop's place and size, an angle or a brightness. Decisions, such as
    a flip or the order of steps, hold for the whole clip.
    """

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return ForEnds(self.transform)


class Identity(Transform):
    """Change nothing."""

    _is_random = False

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return None
