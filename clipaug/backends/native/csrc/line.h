// A run of output pixels, and where it lies.
#pragma once

#include "elements.h"
#include "kernel.h"

namespace clipaug::CLIPAUG_ISA {

template <class T>
T* scratch_of(Scratch slot, ptrdiff_t count) {
  return static_cast<T*>(scratch(slot, sizeof(T) * count));
}

// Planes of floats are padded to whole vectors of any instruction set.
constexpr int kPadding = 16;

struct Span {
  int first, end;
};

struct Line {
  const Pass& pass;
  const Frame& frame;
  int y, x, count;  // in the interior

  template <class T>
  T* target() const {
    const View& to = pass.row.target;
    return reinterpret_cast<T*>(frame.target) +
           ((pass.top + y) * to.y_stride + (pass.left + x) * to.x_stride);
  }

  // In the pixels of step 2 of the axes.
  int64_t position_y() const { return pass.row.y.start + pass.row.y.step * y; }
  int64_t position_x() const { return pass.row.x.start + pass.row.x.step * x; }

  // Its pixels that lie inside a box of (top, bottom, left, right).
  Span inside(const double* box) const {
    const auto side = [&](int at) { return static_cast<int64_t>(box[at]); };
    if (position_y() < side(0) || position_y() >= side(1)) return {0, 0};
    const int64_t first = pass.row.x.step > 0 ? side(2) - position_x() : position_x() - side(3) + 1;
    const auto cut = [&](int64_t at) {
      return static_cast<int>(smaller<int64_t>(larger<int64_t>(at, 0), count));
    };
    return {cut(first), cut(first + larger<int64_t>(side(3) - side(2), 0))};
  }
};

// Running on into the padding spares each instruction a scalar tail.
CLIPAUG_INLINE int padded_count(const Line& line) {
  return (line.count + kPadding - 1) & -kPadding;
}

}  // namespace clipaug::CLIPAUG_ISA
