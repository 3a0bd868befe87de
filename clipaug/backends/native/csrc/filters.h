// The two arithmetics of the resampler. Each filters down a column of source lines, and
// across transposed columns, where a vector holds one pixel of several lines.
#pragma once

#include "elements.h"
#include "kernel.h"

namespace clipaug::CLIPAUG_ISA {

// `count` source elements of one line, `stride` apart, and the lines that are blended.
template <class T>
struct Lines {
  const T* first;
  ptrdiff_t stride, count, line_step;
  int taps;
};

// uint8 in 16 bits. Levels are centred on 128, which leaves room for bicubic overshoot:
// (level - 128) is Q8 as loaded, Q7 after the vertical pass and Q6 after the horizontal one.
struct FixedFilter {
  using Source = uint8_t;
  using Value = int16_t;
  using Weight = int32_t;
  using Values = Vector<int16_t>;
  static constexpr int N = kLanes<int16_t>;
  // A vector of bytes becomes two vectors, its even and its odd bytes, with no shuffle.
  static constexpr int kBlock = 2 * N;
  // A padded tap multiplies by zero, which is cheaper than a loop whose length varies.
  static constexpr bool kPadsTaps = true;

  static CLIPAUG_INLINE Values weigh(Values values, Weight weight) {
    return multiply_q15(values, (Values)(Vector<int32_t>{} + weight));
  }

  // The last block steps back to end with the line, so that nothing past it is read.
  static CLIPAUG_INLINE ptrdiff_t block_start(ptrdiff_t at, ptrdiff_t count) {
    return larger<ptrdiff_t>(smaller(at, count - kBlock), 0);
  }

  template <class Taps, class Load>
  static CLIPAUG_INLINE void blend(const Lines<Source>& lines, Taps taps, const Weight* weights,
                                   Value* __restrict out, Load load_block) {
    const ptrdiff_t count = lines.count, line_step = lines.line_step, stride = lines.stride;
    const ptrdiff_t ahead = 2 * taps + 8;
    for (ptrdiff_t at = 0; at < count; at += kBlock) {
      const uint8_t* in = lines.first + block_start(at, count) * stride;
      // Lines are too short and far apart for the processor to see the next ones coming.
      for (ptrdiff_t k = 0; k < (taps + 1) / 2; ++k) prefetch(in, (ahead + k) * line_step);
      Values even{}, odd{};
      for (ptrdiff_t k = 0; k < taps; ++k) {
        const Vector<uint16_t> pairs = load_block(in + k * line_step) ^ 0x8080;
        even += weigh((Values)(pairs << 8), weights[k]);
        odd += weigh((Values)(pairs & 0xff00), weights[k]);
      }
      store(out + at, even);
      store(out + at + N, odd);
    }
  }

  static void vertical(const Lines<Source> lines, const Weight* __restrict weights, Value* out) {
    if (lines.stride == 1 && lines.count >= kBlock) {
      with_constant<1, 2, 3, 4, 5, 6, 7, 8>(lines.taps, [&](auto taps) {
        blend(lines, taps, weights, out, [](const uint8_t* in) { return load<uint16_t>(in); });
      });
      return;
    }
    blend(lines, lines.taps, weights, out, [&](const uint8_t* in) {
      uint8_t bytes[kBlock] = {};
      const ptrdiff_t count = smaller<ptrdiff_t>(lines.count, kBlock);
      for (ptrdiff_t i = 0; i < count; ++i) bytes[i] = in[i * lines.stride];
      return load<uint16_t>(bytes);
    });
  }

  static void to_columns(const Value* rows, ptrdiff_t pitch, ptrdiff_t count, Value* columns) {
    for (ptrdiff_t at = 0; at < count; at += kBlock)
      for (int odd = 0; odd < 2; ++odd)
        transpose(rows + at + odd * N, pitch, columns + (block_start(at, count) + odd) * N, 2 * N);
  }

  static CLIPAUG_INLINE Values result(Values sum) {
    const Values level = (sum + (128 * 64 + 32)) >> 6;
    return smaller(larger(level, Values{}), Values{} + 255);
  }
};

template <class T, class Real>
struct FloatFilter {
  using Source = T;
  using Value = Real;
  using Weight = Real;
  using Values = Vector<Real>;
  static constexpr int N = kLanes<Real>;
  static constexpr int kBlock = N;
  // Zero times a NaN or an infinity would spread it.
  static constexpr bool kPadsTaps = false;

  static CLIPAUG_INLINE Values weigh(Values values, Weight weight) { return values * weight; }

  static void vertical(const Lines<Source> lines, const Weight* weights, Value* __restrict out) {
    with_constant<1>(lines.stride, [&](auto stride) {
      for (ptrdiff_t i = 0; i < lines.count; ++i)
        out[i] = widen<Real>(lines.first[i * stride]) * weights[0];
      for (int k = 1; k < lines.taps; ++k) {
        const T* in = lines.first + k * lines.line_step;
        const Real weight = weights[k];
        for (ptrdiff_t i = 0; i < lines.count; ++i) out[i] += widen<Real>(in[i * stride]) * weight;
      }
    });
  }

  static void to_columns(const Value* rows, ptrdiff_t pitch, ptrdiff_t count, Value* columns) {
    for (ptrdiff_t at = 0; at < count; at += N) transpose(rows + at, pitch, columns + at * N, N);
  }

  static CLIPAUG_INLINE Values result(Values sum) { return sum; }
};

}  // namespace clipaug::CLIPAUG_ISA
