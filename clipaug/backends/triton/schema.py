"""The table's schema and the plan's enums as Triton constants.

Kernels import these by name: Triton's cache notices a changed global, but not a changed attribute.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import torch
import triton.language as tl

from clipaug.backends.table import FIELDS
from clipaug.backends.triton import launches
from clipaug.plan.axis import Axis, Border, Filter
from clipaug.plan.program import GREY_WEIGHTS, Opcode, Statistic
from clipaug.plan.spec import DTYPES
from clipaug.plan.stage import Kernel


def _constants(values: Iterable[float]) -> list[Any]:
    return [tl.constexpr(value) for value in values]


def _fields(names: str) -> list[Any]:
    return _constants(map(FIELDS.index, names.split()))


def _members(enum: type[IntEnum], names: str) -> list[Any]:
    return _constants(enum[name].value for name in names.split())


GROUP, TILE_HEIGHT, TILE_WIDTH, TOTALS_PER_WORD = _constants(
    (launches.GROUP, launches.TILE_HEIGHT, launches.TILE_WIDTH, launches.TOTALS_PER_WORD)
)

# Within a row.
ROW_WORDS = tl.constexpr(len(FIELDS))
SOURCE_VIEW, TARGET_VIEW, Y, X = _fields("source_address target_address y_origin x_origin")
SOURCE_HEIGHT, SOURCE_WIDTH = _fields("source_height source_width")
FRAMES, OFFSETS_AT, PARTNER_OFFSET = _fields("frames offsets_at partner_offset")
SOURCE_CHANNELS, CHANNELS, FILTER, BORDER = _fields("source_channels channels filter border")
PARAMETERS_AT, PROGRAM_AT = _fields("parameters_at program_at")
STATISTICS_AT, STATISTICS_STRIDE = _fields("statistics_at statistics_stride")
# Within a view.
VIEW_DTYPE, FRAME_STRIDE, CHANNEL_STRIDE, Y_STRIDE, X_STRIDE = _constants(
    FIELDS.index(f"source_{name}") - FIELDS.index("source_address")
    for name in ("dtype", "frame_stride", "channel_stride", "y_stride", "x_stride")
)
# Within an axis.
ORIGIN, DIRECTION, LENGTH, RESIZED, START, STEP, KEPT, OFFSET, SIZE = _constants(
    range(len(Axis._fields))
)

UINT8, UINT16, FLOAT16, BFLOAT16, FLOAT32 = _constants(
    map(DTYPES.index, (torch.uint8, torch.uint16, torch.float16, torch.bfloat16, torch.float32))
)
NEAREST, BILINEAR, BICUBIC = _members(Filter, "NEAREST BILINEAR BICUBIC")
BILINEAR_ANTIALIASED, BICUBIC_ANTIALIASED = _members(
    Filter, "BILINEAR_ANTIALIASED BICUBIC_ANTIALIASED"
)
CONSTANT, REFLECT, SYMMETRIC = _members(Border, "CONSTANT REFLECT SYMMETRIC")
RESAMPLE, WARP, CONVOLVE, SHARPEN, MIX = _members(Kernel, "RESAMPLE WARP CONVOLVE SHARPEN MIX")
MEAN, RANGE = _members(Statistic, "MEAN RANGE")

ROUND, TRUNCATE, AFFINE, FILL, CLAMP = _members(Opcode, "ROUND TRUNCATE AFFINE FILL CLAMP")
INVERT, GREY, HUE, POWER, PICK = _members(Opcode, "INVERT GREY HUE POWER PICK")
POSTERIZE, SOLARIZE, LIFT, ERASE = _members(Opcode, "POSTERIZE SOLARIZE LIFT ERASE")
NOISE, CONTRAST, STRETCH, TABLE = _members(Opcode, "NOISE CONTRAST STRETCH TABLE")
RED_WEIGHT, GREEN_WEIGHT, BLUE_WEIGHT = _constants(GREY_WEIGHTS)
