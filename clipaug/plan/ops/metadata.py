"""Ops that change no pixel: they set the result's format, add a mask to it, or edit targets."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import torch

from clipaug.plan.errors import InputError, WrongChannels
from clipaug.plan.ops.base import Op
from clipaug.plan.spec import ClipFormat, Patches, Spec, dtype_name, image_modes
from clipaug.plan.stage import StageBuilder


class MetadataOp(Op, family=True):
    torch_only = assumes_unit_range = reads_whole_clip = depends_on_frame = False

    def after(self, spec: Spec) -> Spec:
        return spec

    def lower(self, stage: StageBuilder) -> None:
        pass


class FormatOp(MetadataOp, family=True):
    """Sets how the result is handed to the caller."""

    not_per_frame = None

    @abstractmethod
    def format_after(self, format: ClipFormat) -> ClipFormat: ...

    def for_targets(self) -> tuple[Op, ...]:
        return ()


class AsTensor(FormatOp):
    unwraps: bool = False  # whether torchvision's wrappers come off, those of targets too

    def format_after(self, format: ClipFormat) -> ClipFormat:
        return ClipFormat("tensor", format.stated_layout) if self.unwraps else format.as_tensor()

    def for_targets(self) -> tuple[Op, ...]:
        return (self,) if self.unwraps else ()


class AsImages(FormatOp):
    mode: str | None

    def after(self, spec: Spec) -> Spec:
        modes = image_modes(spec)
        if not modes:
            raise WrongChannels(
                f"no PIL mode holds {spec.channels} channels of {dtype_name(spec.dtype)}.",
                (1, 3, 4),
            )
        if self.mode is not None and self.mode not in modes:
            raise InputError(
                f"mode={self.mode!r} does not suit a clip of {spec}. Use one of {modes}."
            )
        return spec

    def format_after(self, format: ClipFormat) -> ClipFormat:
        return ClipFormat("pil", format.stated_layout, self.mode)


class AsLayout(FormatOp):
    layout: str

    def format_after(self, format: ClipFormat) -> ClipFormat:
        # torchvision takes its wrappers to have channels first.
        wrapper = format.wrapper if self.layout == "TCHW" else None
        return ClipFormat(
            "array" if format.kind == "array" else "tensor", self.layout, None, wrapper
        )


class AsPatches(FormatOp):
    tubelet: int
    height: int
    width: int
    merge: int
    packed: bool

    def after(self, spec: Spec) -> Spec:
        Patches(*self.fields()).grid(spec)
        return spec

    def format_after(self, format: ClipFormat) -> ClipFormat:
        return ClipFormat("tensor", "TCHW", patches=Patches(*self.fields()))


class MaskOp(MetadataOp, family=True):
    """Hands a boolean mask of `shape` to the caller, beside the clip."""

    shape: tuple[int, ...]

    def for_targets(self) -> tuple[Op, ...]:
        return ()


class PatchMask(MaskOp):
    shape: tuple[int, ...]
    hidden: bytes

    not_per_frame = "a mask"


class ValidArea(MaskOp):
    """True on `size` pixels from the top left, or on that many first frames."""

    shape: tuple[int, ...]
    size: tuple[int, ...]

    not_per_frame = "a mask"


class TargetOp(MetadataOp, family=True):
    """Changes a sample's targets. The targets that it concerns know how."""

    def for_targets(self) -> tuple[Op, ...]:
        return (self,)


class Sanitize(TargetOp):
    """Drop boxes of which too little is in the picture."""

    min_size: float
    min_area: float
    min_visible: float
    per_track: bool
    labels_getter: Any

    not_per_frame = "sanitising"


class KeepCentred(TargetOp):
    """Drop boxes whose centre is not inside this region."""

    top: int
    left: int
    height: int
    width: int

    not_per_frame = None


class BoxFormat(TargetOp):
    format: str
    normalized: bool | None  # None: as they are

    not_per_frame = "a change of box format"


class BoxClamping(TargetOp):
    """How later ops treat boxes that overhang: "soft" or "hard" clips them, None does not."""

    mode: str | None

    not_per_frame = "a change of clamping mode"


class ClampBoxes(TargetOp):
    not_per_frame = None


class ClampPoints(TargetOp):
    not_per_frame = None


class MaskDtype(TargetOp):
    dtype: torch.dtype

    not_per_frame = None
