"""The base of every transform."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Sequence
from multiprocessing.context import get_spawning_popen
from typing import Any, ClassVar, Literal, SupportsIndex

from torch import nn

from clipaug.engine import call
from clipaug.engine.drawn import Pipeline
from clipaug.engine.eager import eager
from clipaug.engine.keys import Seed, distributed_rank, inherit_rank
from clipaug.plan.markers import Drawable
from clipaug.plan.plan import FORMAT_VERSION, check_format
from clipaug.plan.random import Rng
from clipaug.plan.spec import Spec
from clipaug.transforms.arguments import Arguments, source_text


class Transform(nn.Module, Drawable):
    """A step of a pipeline. Subclass it and write `draw` to make your own.

    Call it on a clip, a batch or a sample that holds one. `seed` is an int or a tuple of ints;
    a batch also takes `seeds`, one for each clip. With neither, the draw comes from torch's
    global generator.
    """

    _mixes: ClassVar[bool] = False
    _needs_batch: ClassVar[bool] = False
    _picks_frames: ClassVar[bool] = False
    _makes_tuple: ClassVar[bool] = False
    _sets_layout: ClassVar[bool] = False
    _looks_at_targets: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        author = next(kind for kind in cls.__mro__ if "draw" in vars(kind))
        if not author.__module__.startswith("clipaug."):
            cls._is_random = True

    def draw(self, rng: Rng, spec: Spec) -> Any:
        """Decide what happens to one clip: return a transform, a list of them, or None.

        Take all randomness from `rng`. `spec` describes the clip as it reaches this step.
        """
        raise NotImplementedError(f"{type(self).__name__} must define draw(self, rng, spec).")

    @eager
    def forward(
        self, *inputs: Any, seed: Seed | None = None, seeds: Sequence[Seed] | None = None
    ) -> Any:
        return call.run(self._pipeline(), as_sample(inputs), seed, seeds)

    @eager
    def sample(
        self, *inputs: Any, seed: Seed | None = None, seeds: Sequence[Seed] | None = None
    ) -> Any:
        """Draw without touching a pixel: a `Plan`, or a list of them for a batch.

        A sample with several clips gives a dict of those, by the clips' keys.
        """
        return call.draw_plans(self._pipeline(), as_sample(inputs), seed, seeds)

    @eager
    def split(
        self, at: int | Literal["auto"] = "auto"
    ) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """(in_worker, on_device): one for each sample in a dataset, one for the collated batch.

        The first draws, moves the targets, and runs each clip up to where it takes the fewest
        bytes. The second runs the rest where the batch lies. A number for `at` puts that many of
        a `Compose`'s steps in the worker instead.
        """
        # Imported late, because the halves need the transforms that derive from this class.
        from clipaug.transforms.halves import InWorker, OnDevice

        steps = None if at == "auto" else Arguments("split").integer('at, if not "auto",', at, 0)
        return InWorker(self, steps), OnDevice(self, steps)

    def _parts(self) -> Sequence[Any]:
        """The steps that it holds."""
        return ()

    def _settings(self) -> dict[str, Any]:
        """What it states for the whole pipeline."""
        return {}

    def _only(self) -> Sequence[Any]:
        """The keys of the clips that it is for, if it is not for all."""
        return ()

    def _walk(self) -> list[Transform]:
        """It and all steps inside it, in order."""
        steps = [self]
        for part in self._parts():
            steps += (part if isinstance(part, Transform) else self._adopt(part))._walk()
        return steps

    def _pipeline(self, walked: Sequence[Transform] = ()) -> Pipeline:
        """`walked` spares a caller who has `_walk()` a second one."""
        settings: dict[str, Any] = {}
        keys: dict[Any, Any] = {}
        only: list[Any] = []
        is_random, mixer, picks_frames, layout_was_set = False, None, False, False
        for step in walked or self._walk():
            kind = type(step)  # a module's own attributes are slower to read than its class's
            is_random = is_random or step._is_random
            mixer = kind.__name__ if kind._mixes else mixer
            picks_frames |= kind._picks_frames
            layout_was_set |= kind._sets_layout
            only += kind._only(step)
            for name, value in kind._settings(step).items():
                if name == "layout" and layout_was_set:
                    continue  # it describes what ToLayout made, not the pipeline's input
                if name == "keys":
                    keys = {**value, **keys}  # the outermost says what a key is
                elif settings.setdefault(name, value) != value:
                    raise ValueError(
                        f"{type(self).__name__}: a pipeline has one {name}, but this one states "
                        f"{settings[name]!r} and {value!r}. Keep only the outermost."
                    )
        stated = settings.get("backend", "auto"), settings.get("layout"), keys or None
        return Pipeline(type(self).__name__, self, *stated, is_random, mixer, picks_frames, only)

    def _adopt(self, step: Any) -> Transform:
        # Imported late, because adopting needs the transforms that derive from this class.
        from clipaug.transforms.adopting import adopt

        return adopt(step, type(self).__name__)

    def _arguments(self) -> list[str]:
        """Constructor arguments as source text. They are kept as attributes of the same name."""
        arguments = []
        for name, parameter in list(inspect.signature(type(self).__init__).parameters.items())[1:]:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            if not hasattr(self, name):
                return ["..."]
            text = source_text(getattr(self, name))
            if name in ("transform", "transforms") or (
                name == "keys" and parameter.default is not None
            ):
                arguments.append(text)
            elif text != repr(parameter.default):
                arguments.append(f"{name}={text}")
        return arguments

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(self._arguments())})"

    def __getstate__(self) -> dict[str, Any]:
        state = {**super().__getstate__(), "_format": FORMAT_VERSION}
        if get_spawning_popen() is not None:  # on its way to a worker, not to a file
            state["_rank"] = distributed_rank()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        check_format("pipeline", state.pop("_format"))
        if "_rank" in state:
            inherit_rank(state.pop("_rank"))
        super().__setstate__(state)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # By public name, so that a stored pipeline does not depend on which file a class is in.
        name = type(self).__name__
        if exported_transform(name) is type(self):
            return blank_transform, (name,), self.__getstate__()
        return super().__reduce_ex__(protocol)


class Sometimes(Transform):
    """The base of transforms that act with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = Arguments(self).probability("p", p)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        raise NotImplementedError

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self._draw_action(rng, spec) if rng.random() < self.p else None


def exported_transform(name: str) -> type[Transform] | None:
    kind = vars(sys.modules["clipaug"]).get(name)
    return kind if isinstance(kind, type) and issubclass(kind, Transform) else None


def blank_transform(name: str) -> Transform:
    """Pickles refer to this function by its module and name, so it must stay importable."""
    if not (kind := exported_transform(name)):
        raise ValueError(f"This pipeline uses {name}, which this clipaug lacks. Upgrade clipaug.")
    return kind.__new__(kind)


def as_sample(inputs: tuple[Any, ...]) -> Any:
    return inputs[0] if len(inputs) == 1 else inputs
