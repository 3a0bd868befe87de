"""What every op must say about itself, and checks that several ops share."""

from __future__ import annotations

import dataclasses
import inspect
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar

from typing_extensions import Self, dataclass_transform

from clipaug.plan.errors import InputError, WrongChannels
from clipaug.plan.spec import MAX_VALUE, ClipFormat, Spec, dtype_name, least_level
from clipaug.plan.stage import StageBuilder

OP_TYPES: dict[str, type[Op]] = {}

Chains = tuple[tuple["Op", ...], ...]


# Only the type checker keeps ops frozen, since frozen dataclasses take twice as long to make.
@dataclass_transform(frozen_default=True)
class Op:
    """One drawn operation on a clip, as immutable data.

    A subclass is a dataclass. It must define everything that is abstract here, or importing it
    fails. A family, declared with `family=True`, defines what holds for all of its members.

    Stored plans hold an op's class name and its fields in order. Add fields last, with a default.
    """

    __dataclass_fields__: ClassVar[dict[str, Any]]
    __match_args__: ClassVar[tuple[str, ...]]

    # Ops of one structure share their stages, which hold an `Amount` for each of their `amounts`.
    # An op may define both, to name drawn numbers that `lower` only passes on. That saves time.
    if TYPE_CHECKING:

        @property
        def structure(self) -> Hashable: ...
        @property
        def amounts(self) -> tuple[float, ...]: ...
    else:
        amounts = ()

    # Whether the compiler makes it of several launches, so that it is never lowered.
    joins_launches: ClassVar[bool] = False

    def __init_subclass__(cls, family: bool = False) -> None:
        if family:
            return
        members = inspect.getmembers(cls, lambda m: getattr(m, "__isabstractmethod__", False))
        if missing := [name for name, _ in members]:
            raise TypeError(f"The op {cls.__name__} must define {', '.join(missing)}.")
        OP_TYPES[cls.__name__] = dataclasses.dataclass(unsafe_hash=True)(cls)
        if "structure" not in vars(cls):
            cls.structure = property(attrgetter("__class__", *cls.__match_args__))  # type: ignore

    @abstractmethod
    def after(self, spec: Spec) -> Spec:
        """The spec of its result. Raises `InputError` if the op does not suit a clip of `spec`.

        Results have a dtype, so an op's rounding is part of the op, whether or not it is fused.
        """

    @abstractmethod
    def lower(self, stage: StageBuilder) -> None:
        """Add the op's work to the open stage."""

    @abstractmethod
    def for_targets(self) -> tuple[Op, ...]:
        """The part of the op that a clip's boxes, masks and labels have to follow."""

    @property
    @abstractmethod
    def torch_only(self) -> bool:
        """Whether the native and Triton backends have no kernel for it."""

    @property
    @abstractmethod
    def assumes_unit_range(self) -> bool:
        """Whether it takes floats to lie in 0..1, and may clamp them to that."""

    @property
    @abstractmethod
    def reads_whole_clip(self) -> bool:
        """Whether a frame's result depends on statistics of the other frames."""

    @property
    @abstractmethod
    def depends_on_frame(self) -> bool:
        """Whether a frame's result depends on that frame's number. See `from_frame`."""

    @property
    @abstractmethod
    def not_per_frame(self) -> str | None:
        """If `PerFrame` and `Drift` must refuse it, what their error calls it."""

    def from_frame(self, frame: int) -> Op:
        """The same op for a clip that has lost its first `frame` frames."""
        if self.depends_on_frame:
            raise NotImplementedError(f"The op {type(self).__name__} must define from_frame.")
        return self

    def format_after(self, format: ClipFormat) -> ClipFormat:
        """How the result is handed to the caller, given how the op's input would have been."""
        return format

    def fields(self) -> tuple[Any, ...]:
        return tuple([getattr(self, name) for name in self.__match_args__])

    def stored_fields(self) -> tuple[Any, ...]:
        return self.fields()

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)


class PixelOp(Op, family=True):
    """Changes the values of pixels, and leaves each where it is."""

    not_per_frame = None

    def for_targets(self) -> tuple[Op, ...]:
        return ()


class NestedOp(Op, family=True):
    """Holds chains of other ops. The compiler takes it apart, so it is never lowered."""

    chains: Chains
    torch_only = assumes_unit_range = reads_whole_clip = False  # ask the ops inside

    @property
    @abstractmethod
    def chain_name(self) -> str:
        """What a printed plan calls each chain."""

    def lower(self, stage: StageBuilder) -> None:
        raise NotImplementedError(f"{type(self).__name__} cannot be part of a stage.")


def all_ops(ops: Iterable[Op]) -> Iterator[Op]:
    """The ops, and those inside them."""
    for op in ops:
        yield op
        if isinstance(op, NestedOp):
            for chain in op.chains:
                yield from all_ops(chain)


def spec_after(spec: Spec, ops: Iterable[Op]) -> Spec:
    for op in ops:
        spec = op.after(spec)
    return spec


def specs_along(spec: Spec, ops: Iterable[Op]) -> list[Spec]:
    """The spec before each op, and the one after the last."""
    return list(accumulate(ops, lambda before, op: op.after(before), initial=spec))


def format_after(format: ClipFormat, ops: Iterable[Op]) -> ClipFormat:
    for op in ops:
        format = op.format_after(format)
    return format


def encode_ops(ops: Iterable[Op]) -> tuple[tuple[Any, ...], ...]:
    """The stored form: for each op, its class name and then its fields."""
    encoded = []
    for op in ops:
        fields = op.stored_fields()
        if isinstance(op, NestedOp):
            fields = (tuple(map(encode_ops, op.chains)), *fields[1:])
        encoded.append((type(op).__name__, *fields))
    return tuple(encoded)


def decode_ops(encoded: Iterable[Sequence[Any]]) -> tuple[Op, ...]:
    ops = []
    for name, *fields in encoded:
        if issubclass(kind := OP_TYPES[name], NestedOp):
            fields[0] = tuple(map(decode_ops, fields[0]))
        ops.append(kind(*fields))
    return tuple(ops)


def check_per_channel(name: str, values: tuple[float, ...], spec: Spec) -> None:
    if len(values) != 1 and len(values) != spec.channels:
        raise WrongChannels(
            f"{name} has {len(values)} values, but the clip's channel count is {spec.channels}. "
            "Give one value, or one for each channel.",
            (len(values),),
        )


def check_levels(name: str, values: tuple[float, ...], spec: Spec) -> None:
    """Check for one pixel value, or one for each channel, that the clip's dtype can hold."""
    check_per_channel(name, values, spec)
    most = MAX_VALUE.get(spec.dtype)
    for value in values:
        if most and not least_level(spec.dtype) <= value <= most:
            raise InputError(
                f"{name}={list(values)} does not fit a {dtype_name(spec.dtype)} clip. "
                f"Use values from {least_level(spec.dtype)} to {most}, or put ToDtype first."
            )


def check_grey_or_rgb(channels: int) -> None:
    if channels not in (1, 3):
        raise WrongChannels(
            f"needs 1 or 3 channels, and the clip has {channels}. Convert it to grey or RGB.",
            (1, 3),
        )
