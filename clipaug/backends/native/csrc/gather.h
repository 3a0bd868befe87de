// Reading whole source pixels in the order of the output.
#pragma once

#include "line.h"

namespace clipaug::CLIPAUG_ISA {

template <class T>
void gather_run(const T* __restrict in, ptrdiff_t stride, int count, T* __restrict out) {
  // Compilers vectorise these strides forwards, but only -1 backwards.
  const bool turn = stride == -3 || stride == -4;
  if (turn) {
    in += stride * (count - 1);
    stride = -stride;
  }
  with_constant<1, -1, 3, 4>(stride, [&](auto step) {
    for (ptrdiff_t i = 0; i < count; ++i) out[i] = in[i * step];
  });
  if (turn) {
    T* __restrict back = out + count - 1;
    for (ptrdiff_t i = 0; i < count / 2; ++i) {
      const T front = out[i];
      out[i] = back[-i];
      back[-i] = front;
    }
  }
}

inline bool is_straight(const Pass& pass) { return pass.run_count == 1 && pass.runs[0].step == 1; }

// `count` pixels of one channel of the source line at `in`. They may run on into the next lines
// if the pass is flat.
template <class T>
void gather_plane(const Pass& pass, const T* in, int count, T* __restrict out) {
  const ptrdiff_t stride = pass.row.source.x_stride;
  if (is_straight(pass)) return gather_run(in + pass.runs[0].first * stride, stride, count, out);
  if (!pass.runs) {
    for (int i = 0; i < count; ++i) out[i] = in[pass.x.first[i] * stride];
    return;
  }
  for (const Run* run = pass.runs; run < pass.runs + pass.run_count; out += run->count, ++run)
    gather_run(in + run->first * stride, run->step * stride, run->count, out);
}

template <class T>
const T* source_line(const Pass& pass, const uint8_t* frame, int y) {
  return reinterpret_cast<const T*>(frame) + pass.y.first[y] * pass.row.source.y_stride;
}

template <class T>
struct Planes {
  const T* first;
  ptrdiff_t pitch;
};

// All channels of a line: where they lie if they are planes already, or else in `slot`.
template <class T>
Planes<T> gather_planes(const Pass& pass, const T* in, int count, Scratch slot) {
  const View& from = pass.row.source;
  if (is_straight(pass) && from.x_stride == 1)
    return {in + pass.runs[0].first, from.channel_stride};
  T* planes = scratch_of<T>(slot, ptrdiff_t{pass.source_channels} * count);
  for (ptrdiff_t c = 0; c < pass.source_channels; ++c)
    gather_plane(pass, in + c * from.channel_stride, count, planes + c * count);
  return {planes, count};
}

// Calls `use` for lines [first, end). A flat pass takes as many at once as stay in the L1 cache.
template <class Use>
CLIPAUG_INLINE void for_each_line(const Pass& pass, const Frame& frame, int first, int end,
                                  int pixels, Use use) {
  const int step = pass.flat ? larger(pixels / pass.columns, 1) : 1;
  for (int y = first; y < end; y += step)
    use(Line{pass, frame, y, 0, pass.columns * smaller(step, end - y)});
}

constexpr int kFloatPixels = 2048;

}  // namespace clipaug::CLIPAUG_ISA
