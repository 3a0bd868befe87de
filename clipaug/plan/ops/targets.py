"""Ops that change a sample's targets, and no pixel."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from clipaug.plan.spec import Spec


class Sanitize(NamedTuple):
    """Drop boxes of which too little is in the picture."""

    min_size: float
    min_area: float
    min_visible: float
    per_track: bool
    labels_getter: Any

    def after(self, spec: Spec) -> Spec:
        return spec


class KeepCentred(NamedTuple):
    """Drop boxes whose centre is not inside this region."""

    top: int
    left: int
    height: int
    width: int

    def after(self, spec: Spec) -> Spec:
        return spec


class BoxFormat(NamedTuple):
    format: str
    normalized: bool | None  # None: as they are

    def after(self, spec: Spec) -> Spec:
        return spec


class BoxClamping(NamedTuple):
    """How later ops treat boxes that overhang: "soft" or "hard" clips them, None does not."""

    mode: str | None

    def after(self, spec: Spec) -> Spec:
        return spec


class ClampBoxes(NamedTuple):
    def after(self, spec: Spec) -> Spec:
        return spec


class ClampPoints(NamedTuple):
    def after(self, spec: Spec) -> Spec:
        return spec


class MaskDtype(NamedTuple):
    dtype: torch.dtype

    def after(self, spec: Spec) -> Spec:
        return spec
