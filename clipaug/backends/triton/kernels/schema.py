"""The table's schema and the plan's enums as Triton constants.

Kernels import these by name: Triton's cache notices a changed global, but not a changed attribute.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

import torch
import triton.language as tl

from clipaug.backends.table import STAGE_FIELDS
from clipaug.backends.torch.fields import FIELD_PADDING
from clipaug.backends.triton import holes, launches, operands, passes, variants
from clipaug.plan.axis import Axis, Border, Filter
from clipaug.plan.program import GREY_WEIGHTS, LUMA_WEIGHTS, SHOT, Opcode, Statistic
from clipaug.plan.spec import DTYPES
from clipaug.plan.stage import Kernel


def _constants(values: Iterable[float]) -> list[Any]:
    return [tl.constexpr(value) for value in values]


def _fields(names: str) -> list[Any]:
    return _constants(map(STAGE_FIELDS.index, names.split()))


def _members(enum: type[IntEnum], names: str) -> list[Any]:
    return _constants(enum[name].value for name in names.split())


GROUP, COLUMNS, RUN = _constants((variants.GROUP, variants.COLUMNS, variants.RUN))
TOTALS_PER_WORD, WEIGHT_ONE = _constants((launches.TOTALS_PER_WORD, holes.WEIGHT_ONE))
HALF_FILTER_WORDS = tl.constexpr(holes.HALF_FILTER_WORDS)
ENDING_WORDS, HEADER_WORDS = _constants((operands.ENDING_WORDS, operands.HEADER_WORDS))

# Within a row.
ROW_WORDS = tl.constexpr(len(STAGE_FIELDS))
SOURCE_VIEW, TARGET_VIEW, Y, X = _fields("source_address target_address y_origin x_origin")
SOURCE_HEIGHT, SOURCE_WIDTH = _fields("source_height source_width")
FRAMES, OFFSETS_AT, PARTNER_OFFSET = _fields("frames offsets_at partner_offset")
SOURCE_CHANNELS, CHANNELS = _fields("source_channels channels")
KERNEL, FILTER, BORDER = _fields("kernel filter border")
PARAMETERS_AT, PROGRAM_AT = _fields("parameters_at program_at")
STATISTICS_AT, STATISTICS_STRIDE = _fields("statistics_at statistics_stride")
# Within a view.
VIEW_DTYPE, FRAME_STRIDE, CHANNEL_STRIDE, Y_STRIDE, X_STRIDE = _constants(
    STAGE_FIELDS.index(f"source_{name}") - STAGE_FIELDS.index("source_address")
    for name in ("dtype", "frame_stride", "channel_stride", "y_stride", "x_stride")
)
# Within an axis.
ORIGIN, DIRECTION, LENGTH, RESIZED, START, STEP, KEPT, OFFSET, SIZE = _constants(
    range(len(Axis._fields))
)

UINT8, UINT16, INT16 = _constants(map(DTYPES.index, (torch.uint8, torch.uint16, torch.int16)))
FLOAT16, BFLOAT16, FLOAT32 = _constants(
    map(DTYPES.index, (torch.float16, torch.bfloat16, torch.float32))
)
NEAREST, BICUBIC, LANCZOS, AREA = _members(Filter, "NEAREST BICUBIC LANCZOS AREA")
BILINEAR_ANTIALIASED, BICUBIC_ANTIALIASED = _members(
    Filter, "BILINEAR_ANTIALIASED BICUBIC_ANTIALIASED"
)
CONSTANT, REFLECT, SYMMETRIC = _members(Border, "CONSTANT REFLECT SYMMETRIC")
(REDUCE,) = _members(Kernel, "REDUCE")
MEAN, RANGE, BY_TILES = _members(Statistic, "MEAN RANGE TILES")

ROUND, AFFINE, CLAMP, CONTRAST, GREY = _members(Opcode, "ROUND AFFINE CLAMP CONTRAST GREY")
HUE, POWER, PICK, POSTERIZE = _members(Opcode, "HUE POWER PICK POSTERIZE")
SOLARIZE, LIFT, ERASE, NOISE, TABLE = _members(Opcode, "SOLARIZE LIFT ERASE NOISE TABLE")
TRUNCATE, OCCLUDE, TILES, MATRIX = _members(Opcode, "TRUNCATE OCCLUDE TILES MATRIX")
LOOKUP, GAIN, TINT = _members(Opcode, "LOOKUP GAIN TINT")
LUMA, SHOT_NOISE = _constants((operands.LUMA, SHOT))
ALL, FIELD_WORD, PADDED_FIELD = _constants((variants.ALL, passes.FIELD_WORD, FIELD_PADDING))
RED_LUMA, GREEN_LUMA, BLUE_LUMA = _constants(LUMA_WEIGHTS)
RED_WEIGHT, GREEN_WEIGHT, BLUE_WEIGHT = _constants(GREY_WEIGHTS)
