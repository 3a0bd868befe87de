// The kernel for stages that take each output pixel from one source pixel: crops, flips, pads
// and nearest resizes.
#pragma once

#include "pointwise.h"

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

// One channel of the source line at `in`, in output order.
template <class T>
void gather_plane(const Pass& pass, const T* in, T* __restrict out) {
  const ptrdiff_t stride = pass.source.x_stride;
  if (!pass.runs) {
    for (int i = 0, size = pass.x.size; i < size; ++i) out[i] = in[pass.x.first[i] * stride];
    return;
  }
  for (const Run* run = pass.runs; run < pass.runs + pass.run_count; out += run->count, ++run)
    gather_run(in + run->first * stride, run->step * stride, run->count, out);
}

template <class T>
void copy_rows(const Pass& pass, const T* source, uint8_t* target, int first, int end) {
  const View &from = pass.source, &to = pass.target;
  const int count = pass.x.size, channels = pass.channels;
  const bool straight = pass.run_count == 1 && pass.runs[0].step == 1;
  const bool planar_to = to.x_stride == 1, moves = only_moves(pass);
  const bool packed_alike = !planar_to && from.x_stride == to.x_stride && from.channel_stride == 1;
  const ptrdiff_t line_bytes = to.y_stride * size_of(to.dtype);
  T* gathered = static_cast<T*>(scratch(Scratch::Gathered, sizeof(T) * channels * count));

  for (int y = first; y < end; ++y) {
    const T* in = source + pass.y.first[y] * from.y_stride;
    void* out = target + y * line_bytes;
    if (moves && planar_to) {
      for (int c = 0; c < channels; ++c)
        gather_plane(pass, in + c * from.channel_stride,
                     static_cast<T*>(out) + c * to.channel_stride);
      continue;
    }
    if (moves && straight && packed_alike) {
      std::memcpy(out, in + pass.runs[0].first * from.x_stride, sizeof(T) * channels * count);
      continue;
    }
    const T* planes = gathered;
    ptrdiff_t pitch = count;
    if (straight && from.x_stride == 1) {
      planes = in + pass.runs[0].first;
      pitch = from.channel_stride;
    } else {
      for (ptrdiff_t c = 0; c < channels; ++c)
        gather_plane(pass, in + c * from.channel_stride, gathered + c * pitch);
    }
    if (moves)
      store_planes(pass, planes, pitch, count, static_cast<T*>(out), [](T value) { return value; });
    else
      finish(pass, planes, pitch, count, out);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
