// The kernels that read a rectangle of neighbours: a 2-D filter, and the median.
#pragma once

#include "bytewise.h"

namespace clipaug::CLIPAUG_ISA {

// The last few source lines in the order of the output, each with its border, as Values.
template <class T, class Value>
class Neighbours {
 public:
  Neighbours(const Pass& pass, const Frame& frame)
      : down(static_cast<int>(pass.parameters[0])),
        across(static_cast<int>(pass.parameters[1])),
        pass_(pass),
        frame_(frame),
        pitch_(round_up(pass.columns, 4 * kVectorBytes) + round_up(2 * across, kVectorBytes)),
        ring_(scratch_of<Value>(Scratch::Rows, (2 * down + 1) * pass.source_channels * pitch_)) {}

  // The taps start `down` lines early. `convert` takes a line of Ts to Values.
  template <class Convert>
  void load(int tap, Convert convert) const {
    const int wider = pass_.columns + 2 * across;
    const Planes<T> planes =
        gather_planes(pass_, source_line<T>(pass_, frame_.source, tap), wider, Scratch::Gathered);
    for (int c = 0; c < pass_.source_channels; ++c) {
      Value* line = at(tap, c);
      convert(planes.first + c * planes.pitch, wider, line);
      // Stale padding could be denormal, which is slow.
      std::memset(line + wider, 0, sizeof(Value) * (pitch_ - wider));
    }
  }

  Value* at(int tap, int channel) const {
    return ring_ + (ptrdiff_t{tap % (2 * down + 1)} * pass_.source_channels + channel) * pitch_;
  }

  const int down, across;

 private:
  const Pass& pass_;
  const Frame& frame_;
  const ptrdiff_t pitch_;
  Value* const ring_;
};

// Taps are added in the order of the parameters, so that a flip changes no sum.
template <class T, class Real>
void filter_lines(const Pass& pass, const Frame& frame, int first, int end) {
  constexpr int N = kLanes<Real>, kVectors = 4;
  struct Tap {
    const Real* line;
    Real weight;
    int y, x;
  };
  const Neighbours<T, Real> lines(pass, frame);
  const int count = (pass.parameter_count - 2) / 3;
  const ptrdiff_t pitch = round_up(pass.columns, kVectors * kPadding);
  Real* results = scratch_of<Real>(Scratch::Results, pass.source_channels * pitch);
  Tap* taps = scratch_of<Tap>(Scratch::Columns, count + 1);
  const Real* held[2 * kMaxFilterRadius + 1];
  for (int k = 0; k < count; ++k) {
    const double* given = pass.parameters + 2 + 3 * k;
    const auto moved = [&](int axis, int64_t step) {
      return int(static_cast<int>(given[axis]) * step);
    };
    taps[k] = {nullptr, static_cast<Real>(given[2]), lines.down + moved(0, pass.row.y.step),
               lines.across + moved(1, pass.row.x.step)};
  }
  for (int tap = first; tap < end + 2 * lines.down; ++tap) {
    lines.load(tap, [](const T* in, int size, Real* out) { widen_line(in, size, out); });
    const int y = tap - 2 * lines.down;
    if (y < first) continue;
    for (int k = 0; k <= 2 * lines.down; ++k) held[k] = lines.at(y + k, 0);
    for (int k = 0; k < count; ++k) taps[k].line = held[taps[k].y] + taps[k].x;
    for (int c = 0; c < pass.source_channels; ++c) {
      const ptrdiff_t plane = lines.at(0, c) - lines.at(0, 0);
      for (ptrdiff_t x = 0; x < pass.columns; x += kVectors * N) {
        Vector<Real> sums[kVectors] = {};
        for (int k = 0; k < count; ++k)
#pragma GCC unroll 4
          for (int v = 0; v < kVectors; ++v)
            sums[v] += load<Real>(taps[k].line + plane + x + v * N) * taps[k].weight;
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) store(results + c * pitch + x + v * N, sums[v]);
      }
    }
    finish(Line{pass, frame, y, 0, pass.columns}, results, pitch);
  }
}

// Signed integers that sort as values of T do. Applied twice, it gives the bits back.
template <class T, class Key>
CLIPAUG_INLINE Key sortable(Key bits) {
  constexpr Key kSign = static_cast<Key>(uint64_t{1} << (8 * sizeof(Key) - 1));
  if constexpr (std::is_integral_v<T>) return std::is_signed_v<T> ? bits : bits ^ kSign;
  return bits < 0 ? bits ^ static_cast<Key>(~kSign) : bits;
}

template <class Keys>
CLIPAUG_INLINE Keys middle_of(Keys a, Keys b, Keys c) {
  return larger(smaller(a, b), smaller(larger(a, b), c));
}

// The medians of the squares that start at `x` in each of `side` lines.
template <class Key, class Side>
CLIPAUG_INLINE Vector<Key> median_at(const Key* const* lines, ptrdiff_t x, Side side) {
  using Keys = Vector<Key>;
  if (side == 3) {
    Keys lows[3], middles[3], highs[3];
#pragma GCC unroll 3
    for (int y = 0; y < 3; ++y) {
      const Key* in = lines[y] + x;
      const Keys a = load<Key>(in), b = load<Key>(in + 1), c = load<Key>(in + 2);
      lows[y] = smaller(smaller(a, b), c), highs[y] = larger(larger(a, b), c);
      middles[y] = middle_of(a, b, c);
    }
    return middle_of(larger(larger(lows[0], lows[1]), lows[2]),
                     middle_of(middles[0], middles[1], middles[2]),
                     smaller(smaller(highs[0], highs[1]), highs[2]));
  }
  constexpr int kMostSide = 2 * kMaxMedianRadius + 1;
  const int count = side * side;
  Keys values[kMostSide * kMostSide];  // aligned, where the lines' own are not
  for (int y = 0; y < side; ++y)
    for (int k = 0; k < side; ++k) values[y * side + k] = load<Key>(lines[y] + x + k);
  // Bit by bit, it is the greatest key that no more than half of the values are below.
  constexpr auto kLeast = static_cast<Key>(uint64_t{1} << (8 * sizeof(Key) - 1));
  const auto half = static_cast<Key>(count / 2);
  Keys found = Keys{} + kLeast;
  for (int bit = 8 * sizeof(Key) - 1; bit >= 0; --bit) {
    const auto mask = static_cast<Key>(uint64_t{1} << bit);
    const Keys tried = found ^ mask;
    const auto less = [&](Keys total, int at) {
      if constexpr (kVectorBytes == 64) return values[at] < tried ? total - 1 : total;  // masked
      return total + (Keys)(values[at] < tried);                                        // -1
    };
    Keys spare = less(Keys{} + half, 0), other{};
#pragma GCC unroll 12
    for (int at = 1; at < count; at += 2) spare = less(spare, at), other = less(other, at + 1);
    found = spare + other >= 0 ? tried : found;
  }
  return found;
}

template <class Key>
void median_line(const Key* const* lines, int side, int count, Key* out) {
  const auto each = [&](auto constant) {
    for (ptrdiff_t x = 0; x < count; x += kLanes<Key>)
      store(out + x, median_at(lines, x, constant));
  };
  if constexpr (sizeof(Key) == 1) return with_constant<3, 5, 7>(side, each);
  each(side);
}

template <class T>
void median_lines(const Pass& pass, const Frame& frame, int first, int end) {
  using Wide = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  using Key =
      std::conditional_t<sizeof(T) == 1, int8_t, std::conditional_t<sizeof(T) == 2, int16_t, Wide>>;
  const Neighbours<T, Key> lines(pass, frame);
  const int count = pass.columns, side = 2 * lines.down + 1;
  const ptrdiff_t pitch = round_up(count, kLanes<Key>);
  Key* __restrict keys = scratch_of<Key>(Scratch::Columns, pitch);
  T* __restrict results = scratch_of<T>(Scratch::Results, pass.source_channels * pitch);
  const ByteFinisher finisher(pass, frame, sizeof(T) == 1 ? ptrdiff_t{end - first} * count : 0);
  for (int tap = first; tap < end + side - 1; ++tap) {
    lines.load(tap, [](const T* __restrict in, int size, Key* __restrict out) {
      std::memcpy(out, in, sizeof(T) * size);
      // Whole vectors spare the loop a scalar tail.
      for (ptrdiff_t i = 0; i < round_up(size, kVectorBytes); ++i) out[i] = sortable<T>(out[i]);
    });
    const int y = tap - (side - 1);
    if (y < first) continue;
    for (int c = 0; c < pass.source_channels; ++c) {
      const Key* held[2 * kMaxMedianRadius + 1];
      for (int k = 0; k < side; ++k) held[k] = lines.at(y + k, c);
      median_line(held, side, count, keys);
      for (ptrdiff_t i = 0; i < pitch; ++i)
        results[c * pitch + i] = same_bits<T>(sortable<T>(keys[i]));
    }
    if constexpr (sizeof(T) == 1)
      finisher(frame, y, 0, count, {results, pitch});
    else
      finish(Line{pass, frame, y, 0, count}, results, pitch);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
