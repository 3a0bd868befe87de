// Painting a constant border. Its colour goes through the program once, not once a pixel.
#pragma once

#include "pointwise.h"

namespace clipaug::CLIPAUG_ISA {

template <class Real, class T>
void paint_border(const Pass& pass, T* target, int first, int end) {
  const int channels = pass.channels;
  const View& view = pass.target;
  Real* colour = static_cast<Real*>(scratch(Scratch::Values, sizeof(Real) * channels));
  run_program(pass.border, colour, 1, channels, 1);

  // One whole line of border, laid out like the target, to copy pieces from.
  const bool planar = view.x_stride == 1;
  const ptrdiff_t width = pass.width;
  T* line = static_cast<T*>(scratch(Scratch::Gathered, sizeof(T) * channels * width));
  for (ptrdiff_t c = 0; c < channels; ++c) {
    const T value = narrow<T>(colour[c]);
    for (ptrdiff_t x = 0; x < width; ++x) line[planar ? c * width + x : x * channels + c] = value;
  }
  auto paint = [&](int y, int from, int to) {
    for (int c = 0; c < (planar ? channels : 1); ++c)
      std::memcpy(target + y * view.y_stride + c * view.channel_stride + from * view.x_stride,
                  line + c * width, sizeof(T) * (to - from) * view.x_stride);
  };

  for (int y = 0; first == 0 && y < pass.top; ++y) paint(y, 0, pass.width);
  for (int y = pass.top + first; y < pass.top + end; ++y) {
    paint(y, 0, pass.left);
    paint(y, pass.left + pass.x.size, pass.width);
  }
  for (int y = pass.top + end; end == pass.y.size && y < pass.height; ++y) paint(y, 0, pass.width);
}

}  // namespace clipaug::CLIPAUG_ISA
