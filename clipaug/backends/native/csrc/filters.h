// The two arithmetics of the resampler. Each filters a tile's source lines down into transposed
// columns, where a vector holds one pixel of several lines.
#pragma once

#include "line.h"
#include "shuffles.h"

namespace clipaug::CLIPAUG_ISA {

// `count` elements, `stride` apart, of the source lines of output lines [y, y + lines).
template <class T>
struct Tile {
  const T* first;  // in source line 0
  ptrdiff_t stride, count, y_stride;
  const Taps& taps;
  int y, lines;
};

// Lines of a buffer are an odd number of cache lines apart, so that a column of them does not
// compete for one cache set.
template <class Value>
ptrdiff_t pitch_for(ptrdiff_t values) {
  constexpr ptrdiff_t kCacheLine = kCacheLineBytes / sizeof(Value);
  return (round_up(values, kCacheLine) / kCacheLine | 1) * kCacheLine;
}

// uint8 in 16 bits. Levels are centred on 128, which leaves room for bicubic overshoot:
// (level - 128) is Q8 as loaded, Q7 after the vertical pass and Q6 after the horizontal one.
struct FixedFilter {
  using Source = uint8_t;
  using Value = int16_t;
  using Weight = int32_t;
  using Values = Shorts;
  static constexpr int N = kLanes<int16_t>;
  // A vector of bytes becomes two vectors, its even and its odd bytes, with no shuffle.
  static constexpr int kBlock = 2 * N, kTurns = kCacheLineBytes / kBlock;

  static CLIPAUG_INLINE Values weigh(Values values, Weight weight) {
    return multiply_q15(values, (Values)(Vector<int32_t>{} + weight));
  }

  // A block is transposed as soon as it is filtered, while it is in the L1 cache.
  template <class Width, class Load, class Progress>
  static CLIPAUG_INLINE void blend(const Tile<Source>& tile, Width width, Value* __restrict columns,
                                   Load load_block, Progress progress) {
    const ptrdiff_t count = tile.count, step = tile.taps.direction * tile.y_stride;
    const int lines = tile.lines;
    ptrdiff_t starts[N];
    for (int line = 0; line < lines; ++line)
      starts[line] = tile.taps.first[tile.y + line] * tile.y_stride;
    alignas(kCacheLineBytes) Value rows[N][kBlock];
    std::memset(rows + lines, 0, (N - lines) * sizeof rows[0]);
    for (ptrdiff_t next = 0; next < count; next += kBlock) {
      // The last block steps back to end with the line, so that nothing past it is read.
      const ptrdiff_t at = larger<ptrdiff_t>(smaller(next, count - kBlock), 0);
      const ptrdiff_t turn = next / kBlock % kTurns;
      const uint8_t* column = tile.first + at * tile.stride;
      const Weight* weights =
          static_cast<const Weight*>(tile.taps.weights) + ptrdiff_t{tile.y} * width;
      for (int line = 0; line < lines; ++line, weights += width) {
        const uint8_t* in = column + starts[line];
        // The processor does not follow so many lines at once. Blocks take turns at asking.
        for (ptrdiff_t k = 0; k < (width + 2 * kTurns - 1) / (2 * kTurns); ++k)
          prefetch(in, (k * kTurns + turn) * step + 2 * kCacheLineBytes);
        Values even{}, odd{};
        for (ptrdiff_t k = 0; k < width; ++k) {
          const Vector<uint16_t> pairs = load_block(in + k * step) ^ 0x8080;
          even += weigh((Values)(pairs << 8), weights[k]);
          odd += weigh((Values)(pairs & 0xff00), weights[k]);
        }
        store(rows[line], even);
        store(rows[line] + N, odd);
        // A strong reduction reads so much that a block's share would fill the processor's buffers.
        if (width > 4 && line % 8 == 7) progress(kBlock * 8 / N);
      }
      for (int odd = 0; odd < 2; ++odd)
        transpose(rows[0] + odd * N, kBlock, columns + (at + odd) * N, 2 * N);
      if (width <= 4) progress(kBlock);
    }
  }

  template <class Progress>
  static void filter_down(const Tile<Source>& tile, Value* columns, Progress progress) {
    if (tile.stride == 1 && tile.count >= kBlock) {
      return with_constant<1, 2, 3, 4, 5, 6, 7, 8>(tile.taps.width, [&](auto width) {
        blend(tile, width, columns, [](const uint8_t* in) { return load<uint16_t>(in); }, progress);
      });
    }
    const auto gather = [&](const uint8_t* in) {
      uint8_t bytes[kBlock] = {};
      const ptrdiff_t count = smaller<ptrdiff_t>(tile.count, kBlock);
      for (ptrdiff_t i = 0; i < count; ++i) bytes[i] = in[i * tile.stride];
      return load<uint16_t>(bytes);
    };
    blend(tile, tile.taps.width, columns, gather, progress);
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

  static CLIPAUG_INLINE Values weigh(Values values, Weight weight) { return values * weight; }

  static void filter_line(const Tile<Source>& tile, ptrdiff_t y, Value* __restrict out) {
    const Taps& taps = tile.taps;
    const Weight* weights = static_cast<const Weight*>(taps.weights) + y * taps.width;
    const T* first = tile.first + taps.first[y] * tile.y_stride;
    const ptrdiff_t count = tile.count;
    with_constant<1>(tile.stride, [&](auto stride) {
      for (ptrdiff_t i = 0; i < count; ++i) out[i] = widen<Real>(first[i * stride]) * weights[0];
      // Taps are not padded here: zero times a NaN or an infinity would spread it.
      for (int k = 1; k < taps.count[y]; ++k) {
        const T* in = first + k * taps.direction * tile.y_stride;
        const Real weight = weights[k];
        for (ptrdiff_t i = 0; i < count; ++i) out[i] += widen<Real>(in[i * stride]) * weight;
      }
    });
  }

  template <class Progress>
  static void filter_down(const Tile<Source>& tile, Value* columns, Progress progress) {
    const ptrdiff_t pitch = pitch_for<Value>(tile.count);
    Value* rows = scratch_of<Value>(Scratch::Rows, N * pitch);
    for (int line = 0; line < tile.lines; ++line) {
      filter_line(tile, tile.y + line, rows + line * pitch);
      progress(tile.count / tile.lines);
    }
    // Stale bytes could be denormal floats, which are slow.
    std::memset(rows + tile.lines * pitch, 0, sizeof(Value) * (N - tile.lines) * pitch);
    for (ptrdiff_t at = 0; at < tile.count; at += N)
      transpose(rows + at, pitch, columns + at * N, N);
  }

  static CLIPAUG_INLINE Values result(Values sum) { return sum; }
};

}  // namespace clipaug::CLIPAUG_ISA
