// The kernel that samples at points moved by a 3x3 matrix.
//
// Positions and weights are worked out in vector loops, once for all channels. Only the loads
// themselves are scalar.
#pragma once

#include "finish.h"

namespace clipaug::CLIPAUG_ISA {

// K taps along each axis: 1 is nearest, 2 bilinear and 4 bicubic.
template <class T, class Real, int K>
class Warper {
  static constexpr int kChunk = 128;

  struct AxisTaps {
    ptrdiff_t offset[K][kChunk];
    Real weight[K][kChunk], coverage[kChunk];
  };

 public:
  Warper(const Pass& pass, const Frame& frame) : pass_(pass), frame_(frame) {}

  void run(int first, int end) {
    const ptrdiff_t pitch = round_up(pass_.columns, 16);
    Real* results = scratch_of<Real>(Scratch::Results, pass_.source_channels * pitch);
    for (int y = first; y < end; ++y) {
      for (int x = 0; x < pass_.columns; x += kChunk) {
        const int count = smaller(kChunk, pass_.columns - x);
        locate({pass_, frame_, y, x, count});
        ptrdiff_t c = 0;
        for (; c + 3 <= pass_.source_channels; c += 3) sample<3>(c, count, results + x, pitch);
        for (; c < pass_.source_channels; ++c) sample<1>(c, count, results + x, pitch);
      }
      finish({pass_, frame_, y, 0, pass_.columns}, results, pitch);
    }
  }

 private:
  // Of tap k, for a point `t` past the centre of the last pixel before it.
  static CLIPAUG_INLINE Real weigh(int k, Real t) {
    if constexpr (K == 1) return 1;
    if constexpr (K == 2) return k == 0 ? 1 - t : t;
    constexpr Real a = -0.75;
    const Real d = k < 2 ? t + Real(1 - k) : Real(k - 1) - t;
    return k == 1 || k == 2 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
  }

  static void find_taps(const Real* __restrict points, int count, const Axis& axis, Held held,
                        ptrdiff_t stride, AxisTaps& __restrict taps) {
    // Far enough out that no tap is inside. NaN goes there too.
    constexpr int kMargin = 4;
    const Real far = static_cast<Real>(axis.length + kMargin);
    const int origin = static_cast<int>(axis.origin), direction = static_cast<int>(axis.direction);
    int32_t firsts[kChunk];
    Real fractions[kChunk];
    for (int i = 0; i < count; ++i) {
      const Real point = smaller(larger(points[i] - Real(K == 1 ? 0 : 0.5), Real(-kMargin)), far);
      const int32_t cut = static_cast<int32_t>(point), whole = cut - (Real(cut) > point);
      firsts[i] = whole - (K == 4);
      fractions[i] = point - Real(whole);
      taps.coverage[i] = 0;
    }
#pragma GCC unroll 4
    for (int k = 0; k < K; ++k) {
      for (int i = 0; i < count; ++i) {
        const int32_t index = firsts[i] + k, near = smaller(larger(index, held.low), held.high - 1);
        taps.weight[k][i] = index == near ? weigh(k, fractions[i]) : 0;
        taps.coverage[i] += taps.weight[k][i];
        taps.offset[k][i] = (origin + direction * near) * stride;
      }
    }
  }

  void locate(const Line& line) {
    const Row& row = pass_.row;
    const double* m = pass_.parameters;
    const double y = static_cast<double>(line.position_y()) + 0.5;
    const auto along = [&](int at) { return static_cast<Real>(m[at]); };
    const auto start = [&](int at) { return static_cast<Real>(m[at + 1] * y + m[at + 2]); };
    const Real slopes[] = {along(0), along(3), along(6)}, starts[] = {start(0), start(3), start(6)};
    const int first = static_cast<int>(line.position_x()), step = static_cast<int>(row.x.step);
    const int count = line.count;
    Real across[kChunk], down[kChunk];
    for (int i = 0; i < count; ++i) {
      const Real x = Real(first + step * i) + Real(0.5), depth = slopes[2] * x + starts[2];
      across[i] = (slopes[0] * x + starts[0]) / depth;
      down[i] = (slopes[1] * x + starts[1]) / depth;
    }
    find_taps(across, count, row.x, pass_.held_x, row.source.x_stride, x_);
    find_taps(down, count, row.y, pass_.held_y, row.source.y_stride, y_);
  }

  template <int Channels>
  void sample(ptrdiff_t channel, int count, Real* __restrict results, ptrdiff_t pitch) const {
    const ptrdiff_t stride = pass_.row.source.channel_stride;
    const T* source = reinterpret_cast<const T*>(frame_.source) + channel * stride;
    T loaded[K * K][Channels][kChunk];
    for (int i = 0; i < count; ++i)
#pragma GCC unroll 16
      for (int tap = 0; tap < K * K; ++tap) {
        const T* pixel = source + (y_.offset[tap / K][i] + x_.offset[tap % K][i]);
#pragma GCC unroll 3
        for (int c = 0; c < Channels; ++c) loaded[tap][c][i] = pixel[c * stride];
      }

    const bool damped = pass_.parameters[9] != 0;
    for (int c = 0; c < Channels; ++c) {
      const Real fill = static_cast<Real>(pass_.parameters[10 + channel + c]);
      Real* __restrict out = results + (channel + c) * pitch;
      for (int i = 0; i < count; ++i) {
        Real sum = 0;
#pragma GCC unroll 16
        for (int tap = 0; tap < K * K; ++tap) {
          const Real weight = y_.weight[tap / K][i] * x_.weight[tap % K][i];
          const Real part = widen<Real>(loaded[tap][c][i]) * weight;
          // A tap outside reads some pixel inside, which may be NaN.
          sum += std::is_integral_v<T> || weight != 0 ? part : 0;
        }
        const Real coverage = y_.coverage[i] * x_.coverage[i];
        out[i] = sum * (damped ? coverage : 1) + fill * (1 - coverage);
      }
    }
  }

  const Pass& pass_;
  const Frame& frame_;
  AxisTaps y_, x_;
};

template <class T, class Real>
void warp_lines(const Pass& pass, const Frame& frame, int first, int end) {
  switch (pass.row.filter) {
    case Filter::Bilinear: return Warper<T, Real, 2>(pass, frame).run(first, end);
    case Filter::Bicubic: return Warper<T, Real, 4>(pass, frame).run(first, end);
    default: return Warper<T, Real, 1>(pass, frame).run(first, end);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
