"""What is launched. A block of threads takes a tile of three channels of one row's clip.

All kernels take the same arguments: the uploaded `words`, the `statistics` and `totals` of the
reductions, and the numbers of a `KernelLaunch`. Their constants are those of a `Variant`.

A tile is a flat tensor whose element `i` is column `i % 32` of line or frame `i // 32`. That gives
each thread one column, on every version of Triton, and never moves values between threads.
The pointwise kernel's tile is a run of pixels in reading order instead.
"""

from clipaug.backends.triton.kernels.filters import correlate, median
from clipaug.backends.triton.kernels.general import convolve, mix, resample
from clipaug.backends.triton.kernels.neighbours import sharpen, warp
from clipaug.backends.triton.kernels.pointwise import pointwise
from clipaug.backends.triton.kernels.reductions import finish_statistics
from clipaug.backends.triton.kernels.streaming import stream_blur, stream_resample

__all__ = [
    "convolve",
    "correlate",
    "finish_statistics",
    "median",
    "mix",
    "pointwise",
    "resample",
    "sharpen",
    "stream_blur",
    "stream_resample",
    "warp",
]
