// The kernel for stages that take each output pixel from one source pixel: crops, flips, pads,
// nearest resizes and programs on their own.
#pragma once

#include "bytewise.h"

namespace clipaug::CLIPAUG_ISA {

// Crops and flips between planar clips. Lines can be so short that each call and branch counts.
template <class T>
void move_planes(const Pass& pass, const Frame& frame, int first, int end) {
  const View &from = pass.row.source, &to = pass.row.target;
  const int count = pass.columns, bytes = count * static_cast<int>(sizeof(T));
  const int ahead = larger(kPrefetchBytes / bytes, 1);
  const bool streams = pass.streams;
  const int32_t* source_lines = pass.y.first;
  const ptrdiff_t in_pitch = from.y_stride * ptrdiff_t{sizeof(T)}, out_pitch = to.y_stride;
  with_constant<1, -1>(pass.runs[0].step, [&](auto step) {
    const ptrdiff_t lowest = pass.runs[0].first - (step > 0 ? 0 : count - 1);
    for (ptrdiff_t c = 0; c < pass.channels; ++c) {
      const uint8_t* plane =
          frame.source + (c * from.channel_stride + lowest) * ptrdiff_t{sizeof(T)};
      T* out = Line{pass, frame, 0, 0, count}.target<T>() + c * to.channel_stride;
      for (int y = first; y < end; ++y) {
        const uint8_t* in = plane + source_lines[y] * in_pitch;
        const uint8_t* next = plane + source_lines[smaller(y + ahead, end - 1)] * in_pitch;
        write_bytes(out + y * out_pitch, bytes, streams, next, [&](ptrdiff_t at) {
          if (step > 0) return load<uint8_t>(in + at);
          return (Bytes)reversed<sizeof(T)>(load<uint8_t>(in + bytes - kVectorBytes - at));
        });
      }
    }
  });
}

template <class T>
void move_lines(const Pass& pass, const Frame& frame, int first, int end) {
  const View &from = pass.row.source, &to = pass.row.target;
  const bool packed_alike = from.x_stride == to.x_stride && from.channel_stride == 1;
  const bool one_run = pass.run_count == 1 && pass.runs[0].step * pass.runs[0].step == 1;
  if (one_run && from.x_stride == 1 && to.x_stride == 1 && pass.columns >= kLanes<T>)
    return move_planes<T>(pass, frame, first, end);
  for_each_line(pass, frame, first, end, 8 * kFloatPixels, [&](const Line& line) {
    const T* in = source_line<T>(pass, frame.source, line.y);
    if (pass.picks.pieces) fetch_ahead<T>(pass, frame, line.y);
    if (kPicksBytes && pass.picks_pixels) {
      pick_line(pass.picks, in, line.target<T>());
    } else if (to.x_stride == 1) {
      for (int c = 0; c < pass.channels; ++c)
        gather_plane(pass, in + c * from.channel_stride, line.count,
                     line.target<T>() + c * to.channel_stride);
    } else if (packed_alike && is_straight(pass)) {
      std::memcpy(line.target<T>(), in + pass.runs[0].first * from.x_stride,
                  sizeof(T) * pass.channels * line.count);
    } else {
      const Planes<T> planes = gather_planes(pass, in, line.count, Scratch::Gathered);
      store_planes<T>(line, planes.first, planes.pitch, [](T x) { return x; });
    }
  });
}

template <class T>
void copy_lines(const Pass& pass, const Frame& frame, int first, int end) {
  if (only_moves(pass)) return move_lines<T>(pass, frame, first, end);
  const auto each = [&](bool needs_floats, auto use) {
    const int pixels = needs_floats && !only_scales(pass) ? kFloatPixels : 8 * kFloatPixels;
    for_each_line(pass, frame, first, end, pixels, [&](const Line& line) {
      const T* in = source_line<T>(pass, frame.source, line.y);
      if (pass.picks.pieces) fetch_ahead<T>(pass, frame, line.y);
      use(line, gather_planes(pass, in, line.count, Scratch::Gathered));
    });
  };
  if constexpr (std::is_same_v<T, uint8_t>) {
    const ByteFinisher finisher(pass, frame, ptrdiff_t{end - first} * pass.columns);
    each(finisher.needs_floats(), [&](const Line& line, Planes<T> planes) {
      finisher(frame, line.y, 0, line.count, planes);
    });
  } else {
    each(true,
         [](const Line& line, Planes<T> planes) { finish(line, planes.first, planes.pitch); });
  }
}

}  // namespace clipaug::CLIPAUG_ISA
