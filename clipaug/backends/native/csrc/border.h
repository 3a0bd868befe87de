// Painting a constant border. Its colour goes through the program once, not once a pixel.
#pragma once

#include "finish.h"

namespace clipaug::CLIPAUG_ISA {

template <class Real, class T>
void paint_border(const Pass& pass, const Frame& frame, int first, int end) {
  const int channels = pass.channels, height = static_cast<int>(pass.row.y.size);
  const View& view = pass.row.target;
  T* target = reinterpret_cast<T*>(frame.target);
  Real* colour = scratch_of<Real>(Scratch::Values, 2 * pass.most_channels * kPadding);
  colour = run_program(pass.border, {pass, frame, 0, 0, 1}, colour, kPadding);

  // One whole line of border, laid out like the target, to copy pieces from.
  const bool planar = view.x_stride == 1;
  const ptrdiff_t width = pass.row.x.size;
  T* line = scratch_of<T>(Scratch::Gathered, channels * width);
  for (ptrdiff_t c = 0; c < channels; ++c) {
    const T value = narrow<T>(colour[c * kPadding]);
    for (ptrdiff_t x = 0; x < width; ++x) line[planar ? c * width + x : x * channels + c] = value;
  }
  for (int c = 0; c < (planar ? channels : 1); ++c) {
    const auto paint = [&](ptrdiff_t y, ptrdiff_t from, ptrdiff_t to) {
      std::memcpy(target + y * view.y_stride + c * view.channel_stride + from * view.x_stride,
                  line + c * width, sizeof(T) * (to - from) * view.x_stride);
    };
    for (int y = 0; first == 0 && y < pass.top; ++y) paint(y, 0, width);
    for (int y = pass.top + first; y < pass.top + end; ++y) {
      paint(y, 0, pass.left);
      paint(y, pass.left + pass.columns, width);
    }
    for (int y = pass.top + end; end == pass.lines && y < height; ++y) paint(y, 0, width);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
