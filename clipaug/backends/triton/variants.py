"""Every form in which a kernel can be compiled.

Sizes, strides, draws and the target's dtype are data, so they never cause a compilation.
"""

from __future__ import annotations

from typing import NamedTuple

import torch

from clipaug.plan.spec import DTYPES, dtype_name

# A block of threads works on this many channels and columns at once.
GROUP, COLUMNS = 3, 32
# The pixels of a pointwise block. A thread decodes each instruction once for its 16.
RUN = 16 * COLUMNS
SOURCES = DTYPES[:-1]  # float64 stays with torch
# Sets of pointwise instructions. Each holds the one before, and takes longer to compile.
COMMON, NOISY, ALL = range(3)


class Variant(NamedTuple):
    """A function of kernels/ and its constants. It takes those that it names, in capitals."""

    kernel: str
    source: torch.dtype = torch.uint8
    # What a half of a blur rounds to.
    result: torch.dtype | None = None
    # The most source pixels across that make one output pixel.
    taps: int = 0
    cubic: bool = False
    # Whether the three channels of a pixel are neighbours in memory.
    packed: bool = False
    instructions: int = COMMON
    # A block's share of a clip. The blocks of a kernel with 0 lines walk down any number.
    frames: int = 1
    lines: int = 0
    warps: int = 1
    # The most that ptxas may use. With no stated limit, it picks a lower one and spills.
    registers: int = 128

    def __str__(self) -> str:
        words = [dtype_name(self.source)]
        if self.result:
            words.append(f"to {dtype_name(self.result)}")
        if self.cubic:
            words.append("bicubic")
        if self.packed:
            words.append("packed")
        if self.instructions:
            words.append("with noise and gamma" if self.instructions == NOISY else "with all steps")
        if self.taps:
            words.append(f"{self.taps} taps" if self.taps > 1 else "nearest")
        return f"{self.kernel} ({', '.join(words)})"


# One more than a multiple of 4 uses every byte of the words that a window may straddle.
# Bilinear shrinking by 2.5, 4.5, 8.5 and 14.5 fits them, and bicubic by half as much.
RESAMPLE_TAPS = (5, 9, 17, 29)
# Gaussians with a sigma of up to 0.7, 1.3, 1.85, 2.4 and 3.3.
BLUR_TAPS = (5, 9, 13, 17, 23)


def _streaming(kernel: str, taps: int, packed: bool, cubic: bool = False) -> Variant:
    # Frames share a thread's weights and loop. Wide filters have registers for only one.
    frames, registers = 2 if taps <= 9 else 1, 168 if taps >= 17 else 128
    return Variant(
        kernel, taps=taps, cubic=cubic, packed=packed, frames=frames, registers=registers
    )


def _registers(source: torch.dtype) -> int:
    return 168 if source.is_floating_point else 128


def _warp(source: torch.dtype, taps: int) -> Variant:
    # A thread finds its taps once for all frames. Four warps share the source lines in their cache.
    lines, registers = (8, _registers(source)) if taps < 4 else (4, 255)
    return Variant("warp", source, taps=taps, frames=16, lines=lines, warps=4, registers=registers)


_BOTH = (False, True)
STREAM_RESAMPLE = {
    (taps, packed, cubic): _streaming("stream_resample", taps, packed, cubic)
    for cubic in _BOTH
    for packed in _BOTH
    for taps in RESAMPLE_TAPS
}
STREAM_BLUR = {
    (taps, packed): _streaming("stream_blur", taps, packed)
    for packed in _BOTH
    for taps in BLUR_TAPS
}
POINTWISE = {
    (source, held): Variant(
        "pointwise",
        source,
        instructions=held,
        lines=1,
        registers=255 if held else _registers(source),
    )
    for source in SOURCES
    for held in (COMMON, NOISY, ALL)
}
FINISH_STATISTICS = Variant("finish_statistics", torch.float32, lines=1)
WARP = {(source, taps): _warp(source, taps) for source in SOURCES for taps in (1, 2, 4)}
SHARPEN = {source: Variant("sharpen", source, frames=2) for source in SOURCES}
RESAMPLE = {source: Variant("resample", source, lines=4) for source in SOURCES}
CORRELATE = {source: Variant("correlate", source, lines=4) for source in SOURCES}
MEDIAN = {source: Variant("median", source, lines=2) for source in SOURCES}
MIX = {source: Variant("mix", source, lines=4) for source in SOURCES}
# A blur's first half makes float32, and its second half rounds that to the clip's dtype.
CONVOLVE = {
    pair: Variant("convolve", *pair, lines=4)
    for dtype in SOURCES
    for pair in ((dtype, torch.float32), (torch.float32, dtype))
}

VARIANTS = (
    *STREAM_RESAMPLE.values(),
    *STREAM_BLUR.values(),
    *POINTWISE.values(),
    FINISH_STATISTICS,
    *WARP.values(),
    *SHARPEN.values(),
    *RESAMPLE.values(),
    *MIX.values(),
    *CORRELATE.values(),
    *MEDIAN.values(),
    *CONVOLVE.values(),
)
