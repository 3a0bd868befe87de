// Compiled once for each instruction set, into the namespace that CLIPAUG_ISA names.
#include "border.h"
#include "copy.h"
#include "resample.h"

namespace clipaug::CLIPAUG_ISA {

template <class T>
static void compute_interior(const Pass& pass, const T* source, uint8_t* target, int first,
                             int end) {
  switch (pass.arithmetic) {
    case Arithmetic::Copy: return copy_rows(pass, source, target, first, end);
    case Arithmetic::Fixed:
      if constexpr (std::is_same_v<T, uint8_t>)
        Resampler<FixedFilter>(pass).run(source, target, first, end);
      return;
    case Arithmetic::Float:
    case Arithmetic::Double:
      using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;
      return Resampler<FloatFilter<T, Real>>(pass).run(source, target, first, end);
  }
}

void kernel(const Pass& pass, const uint8_t* source, uint8_t* target, int first, int end) {
  const View& to = pass.target;
  if (pass.y.size < pass.height || pass.x.size < pass.width) {
    with_type(to.dtype, [&](auto type) {
      auto* frame = reinterpret_cast<decltype(type)*>(target);
      if (pass.wide)
        paint_border<double>(pass, frame, first, end);
      else
        paint_border<float>(pass, frame, first, end);
    });
  }
  if (first == end || pass.x.size == 0) return;
  target += (pass.top * to.y_stride + pass.left * to.x_stride) * size_of(to.dtype);
  with_type(pass.source.dtype, [&](auto type) {
    compute_interior(pass, reinterpret_cast<const decltype(type)*>(source), target, first, end);
  });
  if (pass.streams) end_streaming();
}

}  // namespace clipaug::CLIPAUG_ISA
