"""`Transform`, and making one of any other step: a function, or another library's."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product
from multiprocessing.context import get_spawning_popen
from typing import TYPE_CHECKING, Any, ClassVar, Literal, SupportsIndex, TypeVar, overload

import numpy as np
import torch
from PIL import Image
from torch import nn

from clipaug.compat import custom_labels_getter
from clipaug.io.lazy import LazyClip
from clipaug.plan.markers import BatchDraw, Callback
from clipaug.plan.ops import Op, spec_after
from clipaug.plan.plan import FORMAT_VERSION, Plan, check_format
from clipaug.plan.random import BatchRng, Rng, noise_key
from clipaug.plan.spec import Spec
from clipaug.process import distributed_rank, eager, inherit_rank
from clipaug.runtime.call import Call
from clipaug.runtime.pipeline import Seed, Step
from clipaug.runtime.sample import as_sample
from clipaug.runtime.split import InWorker, OnDevice
from clipaug.transforms.arguments import (
    LOOSEST,
    Arguments,
    comes_from,
    constructed,
    constructor_of,
    marks_construction,
    source_text,
    why_not_a_step,
    why_not_by_frame,
)
from clipaug.transforms.foreign import (
    call_albumentations,
    call_kornia,
    has_matrix,
    moves_nothing,
    seeded,
)
from clipaug.transforms.ranges import SHARE, Ranges, checked

_Seed = Seed | None
_Seeds = Sequence[Seed] | None
_Key = TypeVar("_Key")

_MODULE_STATE = frozenset(vars(nn.Module()))
_PLAIN_TYPES = frozenset((bool, int, float, str, tuple, list, type(None)))


class Transform(nn.Module, Step):
    """The base of every step of a pipeline. Subclass it and write `draw` to make your own.

    Call any transform on a clip, a batch, or a sample that holds one: see `forward`. Each argument
    of clipaug's transforms is an attribute of the same name, and a container's `transforms` is a
    plain list. Setting an argument checks and converts the value as the constructor does, and takes
    effect at the next call. A refused value changes nothing. Arguments that limit each other, such
    as a minimum and a maximum, can be set in any order. If they still conflict at the next call,
    that call raises. Transforms can be pickled, and later releases open the pickle. One in a newer
    format is refused with a message to upgrade. Once clipaug is imported, a pipeline of its own
    steps loads with ``torch.load(weights_only=True)``.

    **In a subclass,** keep each constructor argument as an attribute of the same name, so that
    `repr` and `sliders` show it. Edits of inherited arguments are checked, and what your own
    ``__init__`` stores is left alone. If you override `forward`, or ``__call__`` without `draw`, a
    pipeline runs your class like a function: unfused, on a (T, C, H, W) tensor. It passes
    ``seed=`` if you accept that, and otherwise seeds torch's global generator. If you define both
    ``__call__`` and `draw`, a pipeline uses `draw` and warns.

    **In a model,** a transform is an `nn.Module`. ``model.eval()`` does not turn it off.

    - Autocast is off during the call, also for your own functions in the pipeline.
      `torch.inference_mode` changes nothing.
    - `torch.compile` breaks its graph at the pipeline, which draws anew on each call without
      compiling again. Gradients pass through. With ``fullgraph=True``, keep the pipeline outside.
      On torch 2.9, also wrap targets and handle plans outside compiled code: it fails on
      ``ca.Mask(...)``, and compiles again for each new `Plan`.
    - `torch.export` records steps that are not random or are given ``seed=``, at fixed shapes.
      `torch.jit.trace`, the old ONNX exporter and ``make_fx`` can do that only for a bare tensor
      with ``backend="torch"``. Other uses are refused, since they would store the example's result.

    **Threads** may share a pipeline and a lazy clip, and a seeded call gives the same result on any
    of them. kornia's steps, and torchvision's that have no twin here, take turns, since they use
    torch's global generator. A fork waits for such a step. A process may fork while other threads
    are in a pipeline, within torch's own limits: the child should call
    ``torch.set_num_threads(1)``, and can hang if another thread was using a torch op for the first
    time.

    Example:
        >>> class RandomHalf(ca.Transform):
        ...     def draw(self, rng, spec):
        ...         half = spec.width // 2
        ...         return ca.Crop(0, rng.choice([0, half]), spec.height, half)
        >>> RandomHalf()(torch.zeros(8, 3, 90, 160)).shape
        torch.Size([8, 3, 90, 80])
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        author = next(kind for kind in cls.__mro__ if "draw" in vars(kind))
        if not author.__module__.startswith("clipaug."):
            cls._is_random = True
        cls._is_called = _overrides_call(cls)
        if "__init__" in vars(cls) and constructor_of(cls).names:
            cls.__init__ = marks_construction(cls.__init__)  # type: ignore[method-assign]

    def __setattr__(self, name: str, value: Any) -> None:
        constructing = self.__dict__.get("_constructing")
        if constructing == "ours" and type(value) in _PLAIN_TYPES:
            self.__dict__[name] = value  # much quicker, and `functional` constructs in each call
        elif not constructing and self._is_argument(name):
            self._edit(name, value)
        else:
            super().__setattr__(name, value)

    def _is_argument(self, name: str) -> bool:
        """Whether an attribute holds an argument of one of clipaug's constructors."""
        kind, _, names = constructor_of(type(self))
        if name not in names or not all(hasattr(self, other) for other in names):
            return False
        if type(self).__init__ is kind.__init__ or self._has_conflict:
            return True
        # A subclass's own constructor may have stored something else under this name.
        try:
            stored, converted = getattr(self, name), getattr(constructed(self, {}), name)
        except (TypeError, ValueError):
            return False
        return type(stored) is type(converted)

    def _edit(self, name: str, value: Any) -> None:
        """Construct a transform with this value, and take over what the constructor made of it."""
        made: Transform | None
        try:
            made, has_conflict = constructed(self, {name: value}), False
        except (TypeError, ValueError):
            # Two bounds can only be moved one after the other, so a conflict waits for a call.
            if (made := self._constructed_loosely(name, value)) is None:
                raise
            has_conflict = True
        converted = getattr(made, name)
        if type(converted) is list and _is_same_list(value, converted, getattr(self, name)):
            converted = value  # its owner may go on editing it in place
        self._modules.pop(name, None)  # or nothing but a module could take a module's place
        super().__setattr__(name, converted)
        self._take_derived(made, has_conflict)

    def _constructed_loosely(self, name: str, value: Any) -> Transform | None:
        """A transform with this value, and with other arguments that leave room for it."""
        names, loosest = constructor_of(type(self)).names, self._loosest(value)
        others = [other for other in names if other in loosest and other != name]
        for values in product(*(loosest[other] for other in others)) if others else ():
            with suppress(TypeError, ValueError):
                return constructed(self, {**dict(zip(others, values, strict=True)), name: value})
        return None

    def _loosest(self, value: Any) -> Mapping[str, Sequence[Any]]:
        """For each argument that limits another, the values that would leave room for `value`."""
        return LOOSEST

    def _take_derived(self, made: Transform, has_conflict: bool) -> None:
        state = vars(self)
        for name in vars(made).keys() - _MODULE_STATE:
            if name.startswith("_"):
                state[name] = vars(made)[name]
        if has_conflict:
            state["_has_conflict"] = True
        else:
            state.pop("_has_conflict", None)

    def _check_conflict(self) -> None:
        self._take_derived(constructed(self, {}), False)

    def draw(self, rng: Rng, spec: Spec) -> Any:
        """Make the random choices for one clip. It sees no pixels.

        Args:
            rng: The source of random numbers. Use no other, or ``seed=`` will not repeat the draw.
            spec: The length, size, dtype and targets of the clip as it reaches this step.

        Returns:
            The transform to run on the clip, a list of them, or None to leave it as it is.
        """
        raise NotImplementedError(f"{type(self).__name__} must define draw(self, rng, spec).")

    @eager
    def forward(
        self, *inputs: Any, seed: Seed | None = None, seeds: Sequence[Seed] | None = None
    ) -> Any:
        """Augment a clip, a batch or a sample. Write ``aug(clip)``, which calls this.

        All frames of a clip get the same draw, and each clip of a batch gets its own. With no
        seed, the draw comes from torch's global generator. The input is never changed.

        Args:
            *inputs: A clip: a tensor (T, C, H, W), an array (T, H, W, C), a list of frames, or a
                video from `ca.open`. Or an image. Or a batch, which has B in front or is a list
                of clips. Or a sample: a dict, tuple or dataclass that holds one of those beside
                targets and other values. Several arguments are one sample.
            seed: An int or a tuple of ints. The same seed gives the same result.
            seeds: For a batch, one seed for each clip, in place of `seed`.

        Returns:
            The input's structure, with its clips augmented and its targets moved. A video from
            `ca.open` becomes a tensor. A list of samples is collated as by `collate`, so a
            pipeline can be a DataLoader's ``collate_fn``.

        Raises:
            ValueError: If the input does not suit a step, such as a frame smaller than its crop.
        """
        with Call(self._pipeline(), as_sample(inputs)) as call:
            return call.draw(seed, seeds).run()

    if TYPE_CHECKING:
        # nn.Module types its call as Any. A tensor becomes a tuple of them if a step makes views.
        @overload
        def __call__(
            self, clip: torch.Tensor | LazyClip, /, *, seed: _Seed = None, seeds: _Seeds = None
        ) -> torch.Tensor: ...
        @overload
        def __call__(
            self, clip: np.ndarray, /, *, seed: _Seed = None, seeds: _Seeds = None
        ) -> np.ndarray | Any: ...  # a tensor after ToTensor
        @overload
        def __call__(
            self, sample: Mapping[_Key, Any], /, *, seed: _Seed = None, seeds: _Seeds = None
        ) -> dict[_Key, Any]: ...
        @overload
        def __call__(
            self, clip: Any, other: Any, /, *more: Any, seed: _Seed = None, seeds: _Seeds = None
        ) -> tuple[Any, ...]: ...
        @overload
        def __call__(self, sample: Any, /, *, seed: _Seed = None, seeds: _Seeds = None) -> Any: ...
        def __call__(self, *inputs: Any, seed: _Seed = None, seeds: _Seeds = None) -> Any: ...

    @overload
    def sample(self, *inputs: Any, seed: None = None, seeds: Sequence[Seed]) -> list[Plan]: ...
    @overload
    def sample(self, *inputs: Any, seed: Seed | None = None, seeds: None = None) -> Plan | Any: ...
    @eager
    def sample(
        self, *inputs: Any, seed: Seed | None = None, seeds: Sequence[Seed] | None = None
    ) -> Any:
        """Make the random choices for an input without touching its pixels.

        ``ca.apply(aug.sample(clip, seed=1), clip)`` equals ``aug(clip, seed=1)``.

        Args:
            *inputs: A clip, a batch or a sample, as you would pass it to the transform.
            seed: An int or a tuple of ints. The same seed gives the same plan.
            seeds: For a batch, one seed for each clip, in place of `seed`.

        Returns:
            A `Plan`, or a list of them for a batch. A sample with several clips gives a dict of
            those, by the clips' keys.

        Raises:
            ValueError: If the draw meets a function, since later steps depend on its result.

        Example:
            >>> clip = torch.zeros(32, 3, 90, 160)
            >>> plan = ca.CenterTemporalCrop(4, stride=2).sample(clip)
            >>> ca.apply(plan, clip).shape
            torch.Size([4, 3, 90, 160])
        """
        with Call(self._pipeline(), as_sample(inputs)) as call:
            return call.draw(seed, seeds).public_plans()

    @eager
    def split(
        self, at: int | Literal["auto"] = "auto"
    ) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Cut the pipeline into a half for DataLoader workers and a half for the GPU.

        Moving a large float32 result out of a worker costs more than making it, so the first half
        sends the small uint8 clip instead.

        Together the halves give the result of ``aug(samples, seeds=...)``, with clips as tensors.
        If they meet among colour steps, a uint8 clip is rounded once more. Mixing, `PerBatch`,
        `PadBatch` and every step after them always run in the second half.

        Args:
            at: "auto" cuts where the clip has the fewest bytes, which is usually after the resize
                and never before a codec. A number puts that many of a `Compose`'s steps in the
                first half.

        Returns:
            Two functions, ``(in_worker, on_device)``. The first takes one sample and an optional
            ``seed=``. It draws, moves the targets and runs the first half. Batch its results with
            `collate`, whatever their sizes, and move the clips with ``.to(device)``. The second
            finishes that batch. It refuses a batch from another pipeline or another cut.

        Example:
            >>> aug = ca.Compose([ca.RandomResizedCrop(32), ca.ToDtype(torch.float32, scale=True)])
            >>> in_worker, on_device = aug.split()
            >>> batch = ca.collate([in_worker(ca.open("run.mp4")[:4]) for _ in range(2)])
            >>> on_device(batch.to("cpu")).shape
            torch.Size([2, 4, 3, 32, 32])
        """
        steps = None if at == "auto" else Arguments("split").integer('at, if not "auto",', at, 0)
        whole = adopt(self, "split")
        return InWorker(whole, steps), OnDevice(whole, steps)

    def to_dict(self, custom: Iterable[Any] | Mapping[str, Any] = ()) -> dict[str, Any]:
        """Write the pipeline as plain values, to save as JSON or YAML. `from_dict` reads them.

        Every argument is written, defaults too, and tuples become lists. A step or a function of
        your own is written by its name. Such a step must keep each argument of its constructor as
        an attribute of the same name.

        Args:
            custom: A dict of names for what has none and cannot be written, such as a lambda, one
                of kornia's steps or a large tensor. Pass the same to `from_dict`.

        Returns:
            A dict with the keys ``"format"`` and ``"pipeline"``.

        Raises:
            ValueError: If a value cannot be written. The message gives its place.

        Example:
            >>> ca.RandomHorizontalFlip().to_dict()
            {'format': 1, 'pipeline': {'type': 'RandomHorizontalFlip', 'p': 0.5}}
        """
        from clipaug.transforms.config import to_dict

        return to_dict(self, custom)

    def to_module(self) -> nn.Module:
        """Turn a pipeline that draws nothing into plain torch code, to ship with a model.

        The module works under `torch.export`, ``torch.compile(fullgraph=True)`` and
        ``torch.onnx.export(dynamo=True)``, and an exported graph needs no clipaug. The batch size
        may be dynamic. The length, size and dtype of the clips are fixed for each graph. Results
        are within one level of the pipeline's, which is faster on a CPU.

        Returns:
            A module that takes one tensor: a clip or a batch, in the pipeline's layout or else
            TCHW. It gives a tensor, or a tuple of them if there are several views or a mask. A
            tensor has no timestamps, so a step with ``fps`` goes by its ``source_fps``. Later edits
            of the pipeline do not reach the module.

        Raises:
            ValueError: If a step is random, is a function or a class of your own, or is `Only`,
                `UnsharpMask` or `ToPILImage`. The message names it.

        Example:
            >>> module = ca.Compose([ca.Resize(32), ca.CenterCrop(32), ca.ToTensor()]).to_module()
            >>> module(torch.zeros(2, 8, 3, 90, 160, dtype=torch.uint8)).shape
            torch.Size([2, 8, 3, 32, 32])
        """
        from clipaug.runtime.module import PipelineModule  # which imports torch's compiler

        return PipelineModule(self)

    def _adopt(self, step: Any) -> Transform:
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


def _overrides_call(kind: type[Transform]) -> bool:
    """A `forward` of its own may do anything, so it has to be called.

    A `__call__` of its own is called only if there is no `draw`, so that seeds keep their draws.
    """
    only_calls = kind.__call__ is not Transform.__call__ and kind.draw is Transform.draw
    return kind.forward is not Transform.forward or only_calls


def _is_same_list(given: Any, converted: list[Any], stored: Any) -> bool:
    """Whether `given` is the stored list, as after `+=`, or a list that checking left as it was."""
    return type(given) is list and (given is stored or [*map(id, given)] == [*map(id, converted)])


class Sometimes(Transform):
    """The base of transforms that act with probability `p`."""

    _argument_ranges: ClassVar[Ranges] = {"p": SHARE}

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = checked(self, "p", p)

    def _draw_action(self, rng: Rng, spec: Spec) -> Any:
        raise NotImplementedError

    def draw(self, rng: Rng, spec: Spec) -> Any:
        return self._draw_action(rng, spec) if rng.random() < self.p else None

    def _draw_acting_clips(self, rng: BatchRng, spec: Spec) -> BatchDraw:
        """A `_draw_batch` for transforms whose action is one op that keeps the spec."""
        drawn: list[tuple[Op, ...]] = [()] * len(rng)
        acting = np.flatnonzero(rng.random(rng.bits(1)) < self.p)
        for clip, clip_rng in zip(acting.tolist(), rng.resumed(acting, 1), strict=True):
            drawn[clip] = (op := self._draw_action(clip_rng, spec),)
            op.after(spec)  # which checks it
        return BatchDraw(drawn, spec)

    def _draw_fixed_action(self, rng: BatchRng, spec: Spec) -> BatchDraw:
        """The same, if the action also draws no number."""
        acts = (rng.random(rng.bits(1)[:, 0]) < self.p).tolist()
        action = (self._draw_action(Rng(0), spec),) if any(acts) else ()
        return BatchDraw([action if act else () for act in acts], spec_after(spec, action))


def exported_transform(name: str) -> type[Transform] | None:
    kind = vars(sys.modules["clipaug"]).get(name)
    return kind if isinstance(kind, type) and issubclass(kind, Transform) else None


def blank_transform(name: str) -> Transform:
    """Pickles refer to this function by its module and name, so it must stay importable."""
    if not (kind := exported_transform(name)):
        raise ValueError(f"This pipeline uses {name}, which this clipaug lacks. Upgrade clipaug.")
    return kind.__new__(kind)


@lru_cache(maxsize=1024)
def _takes_seed(kind: Any) -> bool:
    """Whether `seed=` can be passed to a transform, which may have overridden how it is called."""
    for method in (kind.__call__, kind.forward):
        parameters = inspect.signature(method).parameters.values()
        if not any(given.name == "seed" or given.kind is given.VAR_KEYWORD for given in parameters):
            return False
    return True


def _call_with_seed(step: Transform, seed: int, clip: torch.Tensor) -> Any:
    return step(clip, seed=seed)


def _call_seeded(step: Callable[..., Any], seed: int, clip: torch.Tensor) -> Any:
    with seeded(seed, clip.device):
        return step(clip)


class Lambda(Transform):
    """Call a function of your own on each clip.

    A bare function in a `Compose` does the same, so you need this class only for its options.

    The function gets one clip at a time, with the type and layout that the earlier steps left.
    After `Views` it gets each view alone, and inside `PerFrame` each frame. It may change the
    clip's length, size, dtype and type. It must keep the number of axes, and return them in the
    pipeline's layout: the stated one, or else TCHW for a tensor and THWC for an array. Use
    `ToLayout` to reorder them, since a result whose axes look mixed up raises an error. As the last
    step it may return anything, and a batch of such results is collated.

    Args:
        lambd: The function, which takes a clip and returns one.
        *types: Call it only on clips of these types, and pass others through. With
            ``PIL.Image.Image``, it is called on each PIL frame.
        pixels_only: Declares that the function moves nothing in the picture. Without this, a
            sample with boxes, keypoints, masks, maps or flow is refused.

    Example:
        >>> darken = ca.Lambda(lambda clip: clip / 2, pixels_only=True)
        >>> clip, mask = darken(torch.ones(8, 3, 90, 160), ca.Mask(torch.zeros(8, 90, 160)))
        >>> clip.max()
        tensor(0.5000)
    """

    _calls_function = True

    def __init__(self, lambd: Callable[..., Any], *types: type, pixels_only: bool = False) -> None:
        super().__init__()
        check = Arguments(self)
        if not callable(lambd):
            check.refuse("lambd", "callable", lambd, TypeError)
        if not all(isinstance(kind, type) for kind in types):
            check.refuse("types", "classes", types, TypeError)
        if problem := why_not_by_frame(lambd):
            raise TypeError(f"{type(self).__name__}: {problem}")
        self.lambd, self.types = lambd, types
        self.pixels_only = check.flag("pixels_only", pixels_only)
        self._is_random = self._seeding_call() is not None

    def _seeding_call(self) -> Callable[..., Any] | None:
        if comes_from(self.lambd, "kornia"):
            return call_kornia
        if comes_from(self.lambd, "albumentations"):
            return call_albumentations
        if isinstance(self.lambd, Transform):
            kind: Any = type(self.lambd)
            return _call_with_seed if _takes_seed(kind) else _call_seeded
        return _call_seeded if comes_from(self.lambd, "torchvision") else None

    def _call(self, clip: Any) -> Any:
        if isinstance(clip, self.types or object):
            return self.lambd(clip)
        if isinstance(clip, list) and issubclass(Image.Image, self.types):
            return [self.lambd(image) for image in clip]
        return clip

    def draw(self, rng: Rng, spec: Spec) -> Any:
        name = f"Lambda({getattr(self.lambd, '__name__', type(self.lambd).__name__)})"
        step, seeding_call = self.lambd, self._seeding_call()
        pixels_only = self.pixels_only or moves_nothing(step)
        if seeding_call is call_kornia:
            call = partial(call_kornia, step)
            return Callback(call, name, True, pixels_only, (step, noise_key(rng)), has_matrix(step))
        if seeding_call:
            return Callback(partial(seeding_call, step, noise_key(rng)), name, True, pixels_only)
        return Callback(self._call, name, pixels_only=pixels_only)

    def _arguments(self) -> list[str]:
        function = getattr(self.lambd, "__name__", None) or repr(self.lambd)
        names = [function, *(kind.__name__ for kind in self.types)]
        return [*names, "pixels_only=True"] if self.pixels_only else names


def adopt(step: Any, holder: str) -> Transform:
    if isinstance(step, Transform):
        if _overrides_call(kind := type(step)):
            return Lambda(step)
        if kind.__call__ is not Transform.__call__:
            warnings.warn(
                f"{holder}: {kind.__name__} is drawn, so its own __call__ does not run. If that "
                "changes the clip, rename it to forward, or wrap the step in ca.Lambda.",
                stacklevel=2,
            )
        return step
    if isinstance(step, type):
        raise TypeError(
            f"{holder}: got the class {step.__name__}, not a transform. Write {step.__name__}(...)."
        )
    if not callable(step):
        raise TypeError(f"{holder}: a step must be a transform or a callable, got {step!r}.")
    if problem := why_not_a_step(step):
        raise TypeError(f"{holder}: {problem}")
    return _from_torchvision(step) or Lambda(step)


def _from_torchvision(step: Any) -> Transform | None:
    """Only torchvision's own classes are converted: a subclass may do anything."""
    name, module = type(step).__name__, type(step).__module__
    ours = exported_transform(name)
    if ours is None or not module.startswith("torchvision.transforms."):
        return None
    if ours is Lambda:
        return Lambda(step.lambd, *getattr(step, "types", ()))
    names = inspect.signature(ours.__init__).parameters
    arguments = {key: getattr(step, key) for key in names if hasattr(step, key)}
    if name == "RandomCrop" and ".v2." in module and step.padding:
        left, right, top, bottom = step.padding
        arguments["padding"] = left, top, right, bottom
    elif name == "RandomErasing" and step.value is None:
        arguments["value"] = "random"
    elif name == "RandomIoUCrop":
        arguments["sampler_options"] = step.options
    elif name in ("MixUp", "CutMix") and (getter := custom_labels_getter(step)):
        arguments["labels_getter"] = getter
    if getattr(arguments.get("interpolation"), "value", None) == "lanczos":
        return None  # as a Lambda it keeps the draws and pixels that stored seeds stand for
    try:
        return ours(**arguments)
    except (ValueError, TypeError):  # an option that only torchvision has
        return None
