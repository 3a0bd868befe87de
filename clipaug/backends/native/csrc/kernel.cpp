// Compiled once for each instruction set, into the namespace that CLIPAUG_ISA names.
#include "blends.h"
#include "blur.h"
#include "border.h"
#include "byte_warp.h"
#include "copy.h"
#include "neighbours.h"
#include "reduce.h"
#include "resample.h"
#include "warp.h"

namespace clipaug::CLIPAUG_ISA {

template <class T>
static void compute_interior(const Pass& pass, const Frame& frame, int first, int end) {
  using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
  switch (pass.row.kernel) {
    case Kernel::Warp:
      if constexpr (!std::is_same_v<T, uint8_t>)
        with_warp_taps(pass, [&](auto k) { warp_lines<T, Real, k>(pass, frame, first, end); });
      return;
    case Kernel::Sharpen:
      if (pass.arithmetic == Arithmetic::Fixed) return sharpen_bytes(pass, frame, first, end);
      return sharpen_lines<T, Real>(pass, frame, first, end);
    case Kernel::Mix: return mix_lines<T, Real>(pass, frame, first, end);
    case Kernel::Filter: return filter_lines<T, Real>(pass, frame, first, end);
    case Kernel::Median: return median_lines<T>(pass, frame, first, end);
    case Kernel::Reduce:
      return pass.wide ? reduce_frame<T, double>(pass, frame) : reduce_frame<T, Real>(pass, frame);
    case Kernel::Resample:
    case Kernel::Convolve: break;
  }
  if (pass.arithmetic == Arithmetic::Copy) return copy_lines<T>(pass, frame, first, end);
  if (pass.arithmetic == Arithmetic::Paired) return blur_bytes(pass, frame, first, end);
  if constexpr (std::is_same_v<T, uint8_t>)
    if (pass.arithmetic == Arithmetic::Fixed)
      return Resampler<FixedFilter>(pass, frame).run(first, end);
  Resampler<FloatFilter<T, Real>>(pass, frame).run(first, end);
}

static void compute_frame(const Pass& pass, const Frame& frame, int first, int end) {
  if (pass.lines < pass.row.y.size || pass.columns < pass.row.x.size) {
    with_type(pass.row.target.dtype, [&](auto type) {
      if (pass.wide)
        paint_border<double, decltype(type)>(pass, frame, first, end);
      else
        paint_border<float, decltype(type)>(pass, frame, first, end);
    });
  }
  if (first == end || pass.columns == 0) return;
  with_type(pass.row.source.dtype,
            [&](auto type) { compute_interior<decltype(type)>(pass, frame, first, end); });
}

void kernel(const Pass& pass, Frames frames, int first, int end) {
  if (pass.row.kernel == Kernel::Warp && pass.arithmetic == Arithmetic::Fixed)
    with_warp_taps(pass, [&](auto k) { ByteWarper<k>(pass, frames).run(first, end); });
  else
    for (int at = 0; at < frames.count; ++at) compute_frame(pass, frames.first[at], first, end);
  if (pass.streams) end_streaming();
}

}  // namespace clipaug::CLIPAUG_ISA
