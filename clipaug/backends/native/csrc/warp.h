// The kernel that samples at points moved by a 3x3 matrix, for every dtype but uint8.
#pragma once

#include "finish.h"
#include "warp_taps.h"

namespace clipaug::CLIPAUG_ISA {

template <class T, class Real, int K>
CLIPAUG_INLINE Vector<Real> sample_plane(const Pass& pass, const Frame& frame, int channel,
                                         const typename WarpTaps<Real, K>::Point& point) {
  using Reals = Vector<Real>;
  constexpr int N = kLanes<Real>;
  const View& from = pass.row.source;
  const T* plane = reinterpret_cast<const T*>(frame.source) + channel * from.channel_stride;
  const auto &y = point.y, &x = point.x;
  Reals sum{};
#pragma GCC unroll 4
  for (int ky = 0; ky < K; ++ky) {
#pragma GCC unroll 4
    for (int kx = 0; kx < K; ++kx) {
      T values[N];
      Real wide[N];
      for (int i = 0; i < N; ++i)
        values[i] = plane[y.pixel[ky][i] * from.y_stride + x.pixel[kx][i] * from.x_stride];
      widen_line(values, N, wide);
      const Reals weight = y.weight[ky] * x.weight[kx], part = load<Real>(wide) * weight;
      // A tap outside reads some pixel inside, which may be NaN.
      sum += std::is_integral_v<T> ? part : weight != 0 ? part : Reals{};
    }
  }
  const Reals coverage = y.coverage * x.coverage;
  if (is_damped(pass)) sum *= coverage;
  return sum + static_cast<Real>(fill_of(pass, channel)) * (1 - coverage);
}

template <class T, class Real, int K>
void warp_lines(const Pass& pass, const Frame& frame, int first, int end) {
  constexpr int N = kLanes<Real>;
  const ptrdiff_t pitch = round_up(pass.columns, kPadding);
  Real* results = scratch_of<Real>(Scratch::Results, pass.source_channels * pitch);
  for (int y = first; y < end; ++y) {
    const WarpTaps<Real, K> taps(pass, y);
    // From point to pixel is one long chain of dependent steps. Cut in two, several overlap.
    constexpr int kAhead = 8;
    typename WarpTaps<Real, K>::Point points[kAhead];
    for (int x = 0; x < pass.columns; x += kAhead * N) {
      const int count = smaller(kAhead, (pass.columns - x + N - 1) / N);
      for (int at = 0; at < count; ++at) points[at] = taps.at(x + at * N);
      for (int at = 0; at < count; ++at)
        for (int c = 0; c < pass.source_channels; ++c)
          store(results + c * pitch + x + at * N,
                sample_plane<T, Real, K>(pass, frame, c, points[at]));
    }
    finish(Line{pass, frame, y, 0, pass.columns}, results, pitch);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
