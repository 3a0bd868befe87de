"""How a clip is handed to the caller: tensor, array or PIL images, and in which layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from PIL import Image

from clipaug.backends.work import Output
from clipaug.plan.errors import InputError
from clipaug.plan.ops import AsImages, AsLayout, AsTensor, Cast, EachFrame, Op
from clipaug.plan.ops.conversion import image_modes
from clipaug.targets.base import tv_tensors


class Form(NamedTuple):
    kind: Literal["tensor", "array", "pil"]
    stated_layout: str | None = None
    image_mode: str | None = None
    wrapper: type[torch.Tensor] | None = None  # a tv_tensors class

    @property
    def layout(self) -> str:
        if self.kind == "pil":
            return "THWC"
        return self.stated_layout or ("TCHW" if self.kind == "tensor" else "THWC")

    def __str__(self) -> str:
        if self.kind == "pil":
            return "PIL images"
        return f"{'an' if self.kind == 'array' else 'a'} {self.kind} in {self.layout}"


TENSOR = Form("tensor")
_RESHAPING = frozenset((Cast, AsTensor, AsImages, AsLayout, EachFrame))


def form_after(form: Form, ops: Sequence[Op]) -> Form:
    for op in ops:
        if type(op) not in _RESHAPING:
            continue
        if type(op) is Cast or type(op) is AsTensor:
            if form.kind != "tensor" or (type(op) is AsTensor and op.unwraps):
                form = Form("tensor", form.stated_layout)
        elif type(op) is AsImages:
            form = Form("pil", form.stated_layout, op.mode)
        elif type(op) is AsLayout:
            # torchvision takes its wrappers to have channels first.
            wrapper = form.wrapper if op.layout == "TCHW" else None
            form = Form("array" if form.kind == "array" else "tensor", op.layout, None, wrapper)
        elif type(op) is EachFrame:
            form = form_after(form, op.chains[0])
    return form


def deliver(result: torch.Tensor | list[Image.Image], output: Output, form: Form) -> Any:
    """A backend's result in the caller's form."""
    if isinstance(result, torch.Tensor):
        if form.kind == "tensor":
            if form.wrapper and output.spec.num_frames > 1:
                return result.as_subclass(tv_tensors().Video)
            return result.as_subclass(form.wrapper) if form.wrapper else result
        if form.kind == "array":
            return result.numpy(force=True)
        result = _images(result.numpy(force=True), output, form)
    if len(output.shape) == 5:
        length = output.spec.num_frames
        return [result[start : start + length] for start in range(0, len(result), length)]
    return result if len(output.shape) == 4 else result[0]


def _images(packed: np.ndarray, output: Output, form: Form) -> list[Image.Image]:
    spec = output.spec
    if not (modes := image_modes(spec)):
        raise InputError(f"no PIL mode holds a clip of {spec}. End the pipeline with ToImage().")
    mode = form.image_mode if form.image_mode in modes else modes[0]
    frames = packed.reshape(-1, spec.height * spec.width * spec.channels)
    return [Image.frombytes(mode, (spec.width, spec.height), frame.data) for frame in frames]
