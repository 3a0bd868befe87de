// How a warp of uint8 fetches its taps, worked out once for every channel and frame.
//
// Eight neighbours in the output usually come from a small window of the source: a few lines of
// one to three 16-byte pieces. Loading the window whole and picking its bytes is several times
// faster than fetching each tap.
#pragma once

#include "shuffles.h"
#include "warp_taps.h"

namespace clipaug::CLIPAUG_ISA {

constexpr int kMostPieces = 3, kMostWindowLines = 16;

// The size of every window of an output line. With no lines, each tap is fetched by itself.
struct Window {
  int lines, pieces;
};

// One vector of output pixels.
template <int K>
struct alignas(kCacheLineBytes) PlaceFields {
  static constexpr int N = kLanes<int16_t>, kPairs = (K + 1) / 2;
  ptrdiff_t windows[kGroups];  // from the start of the plane
  Shorts across[K];            // Q14
  Shorts centre;               // Q6: what centring the levels took off, and a half for rounding
  Shorts outside;              // Q14: the fill's share
  Bytes picks[kMostPieces][kPairs];  // a pair is two taps along x, as the bytes of a 16-bit lane
  Shorts down[kMostWindowLines];     // Q14, for each line of the window or else for each tap
  int32_t lines[K][N], pixels[K][N];
};

// An odd number of cache lines long, so that the parts in use do not compete for a few sets.
template <int K>
struct Place : PlaceFields<K> {
  char gap[sizeof(PlaceFields<K>) / kCacheLineBytes % 2 ? 2 * kCacheLineBytes : kCacheLineBytes];
};

template <int K>
class PlaceFinder {
  static constexpr int N = Place<K>::N, kHalf = kLanes<float>, kGroupPixels = N / kGroups;
  using Floats = Vector<float>;

 public:
  explicit PlaceFinder(const Pass& pass)
      : pass_(pass),
        from_(pass.row.source),
        line_bytes_((pass.row.source_width - 1) * from_.x_stride + 1) {}

  // Fills `count` places, from pixel `x` of line `y` on.
  Window find(int y, int x, int count, Place<K>* places) const {
    const WarpTaps<float, K> taps(pass_, y);
    int lines = 0, pixels = 0;
    for (int at = 0; at < count; ++at) {
      weigh(taps.at(x + at * N), taps.at(x + at * N + kHalf), places[at]);
      for (int g = 0; g < kGroups; ++g) {
        const Span ys = span_of(places[at].lines, g), xs = span_of(places[at].pixels, g);
        lines = larger(lines, ys.end - ys.first);
        pixels = larger(pixels, xs.end - xs.first);
      }
    }
    const ptrdiff_t pieces = (pixels - 1) * from_.x_stride / kGroupBytes + 1;
    if (!kPicksBytes || from_.x_stride < 1 || lines > kMostWindowLines || pieces > kMostPieces ||
        pieces * kGroupBytes > line_bytes_ || from_.x_stride >= kMostPieces * kGroupBytes)
      return {0, 0};
    const Window window{lines, static_cast<int>(pieces)};
    for (int at = 0; at < count; ++at) aim(window, places[at]);
    return window;
  }

 private:
  using Point = typename WarpTaps<float, K>::Point;

  // Every second element, which is the low half of each one twice as wide.
  struct Lows {
    static constexpr int at(int i) { return 2 * i; }
  };
  static CLIPAUG_INLINE Shorts narrowed(Vector<int32_t> first, Vector<int32_t> second) {
    return shuffle<Lows>((Shorts)first, (Shorts)second, std::make_index_sequence<N>());
  }
  // Adding this leaves the nearest whole number in the low bits.
  static CLIPAUG_INLINE Shorts rounded(Floats first, Floats second) {
    return narrowed((Vector<int32_t>)(first + 0x1.8p23f), (Vector<int32_t>)(second + 0x1.8p23f));
  }
  static CLIPAUG_INLINE Shorts narrowed(const int32_t* values) {
    return narrowed(load<int32_t>(values), load<int32_t>(values + kHalf));
  }

  CLIPAUG_INLINE void weigh(const Point& a, const Point& b, Place<K>& place) const {
    constexpr float kOne = 1 << kWeightBits, kCentre = 128 * 64;
    const Floats cover_a = a.y.coverage * a.x.coverage, cover_b = b.y.coverage * b.x.coverage;
    const Floats ones = Floats{} + 1;
    const Floats damp_a = is_damped(pass_) ? cover_a : ones;
    const Floats damp_b = is_damped(pass_) ? cover_b : ones;
    for (int k = 0; k < K; ++k) {
      place.down[k] = rounded(a.y.weight[k] * kOne, b.y.weight[k] * kOne);
      place.across[k] = rounded(a.x.weight[k] * damp_a * kOne, b.x.weight[k] * damp_b * kOne);
      store(place.lines[k], a.y.pixel[k]);
      store(place.lines[k] + kHalf, b.y.pixel[k]);
      store(place.pixels[k], a.x.pixel[k]);
      store(place.pixels[k] + kHalf, b.x.pixel[k]);
    }
    if (static_cast<int>(pass_.parameters[10]) != static_cast<int>(Border::Constant))
      merge_lines(place);
    place.centre = rounded(cover_a * damp_a * kCentre, cover_b * damp_b * kCentre) + 32;
    place.outside = rounded((1 - cover_a) * kOne, (1 - cover_b) * kOne);
  }

  // A border can put two taps on one line. A window weighs that line once, so the taps must too.
  static CLIPAUG_INLINE void merge_lines(Place<K>& place) {
    for (int k = 1; k < K; ++k)
      for (int earlier = 0; earlier < k; ++earlier) {
        const Shorts moved =
            place.down[k] & (narrowed(place.lines[k]) == narrowed(place.lines[earlier]));
        place.down[earlier] += moved, place.down[k] -= moved;
      }
  }

  // What the taps of a group's pixels reach along one axis.
  static CLIPAUG_INLINE Span span_of(const int32_t (&taps)[K][N], int group) {
    int low = INT32_MAX, high = 0;
#pragma GCC unroll 1
    for (int i = group * kGroupPixels; i < (group + 1) * kGroupPixels; ++i)
      for (int k = 0; k < K; ++k) low = smaller(low, taps[k][i]), high = larger(high, taps[k][i]);
    return {low, high + 1};
  }

  // Differences within a window are small, so they survive being cut to 16 bits.
  CLIPAUG_INLINE void aim(Window window, Place<K>& place) const {
    using Wrapping = Vector<uint16_t>;
    ptrdiff_t tops[kGroups], lefts[kGroups];
    for (int g = 0; g < kGroups; ++g) {
      // A window never reaches past the last line, nor past a line's last byte.
      tops[g] =
          smaller<ptrdiff_t>(span_of(place.lines, g).first, pass_.row.source_height - window.lines);
      lefts[g] = smaller<ptrdiff_t>(span_of(place.pixels, g).first * from_.x_stride,
                                    line_bytes_ - window.pieces * kGroupBytes);
      place.windows[g] = tops[g] * from_.y_stride + lefts[g];
    }
    const Wrapping top = each_group(tops, std::make_index_sequence<N>());
    const Wrapping left = each_group(lefts, std::make_index_sequence<N>());
    Wrapping lines[K], bytes[K];
    Shorts weights[K];
    for (int k = 0; k < K; ++k) {
      weights[k] = place.down[k];
      lines[k] = (Wrapping)narrowed(place.lines[k]) - top;
      bytes[k] = (Wrapping)narrowed(place.pixels[k]) * static_cast<uint16_t>(from_.x_stride) - left;
    }
    for (uint16_t line = 0; line < window.lines; ++line) {
      Shorts weight{};
      for (int k = 0; k < K; ++k) weight += weights[k] & (lines[k] == line);
      place.down[line] = weight;
    }
    for (int pair = 0; pair < place.kPairs; ++pair) {
      const auto both = (Bytes)(bytes[2 * pair] | bytes[smaller(2 * pair + 1, K - 1)] << 8);
      for (int piece = 0; piece < window.pieces; ++piece) {
        const Bytes inside = both - static_cast<uint8_t>(piece * kGroupBytes);
        place.picks[piece][pair] = inside < kGroupBytes ? inside : Bytes{} + kNoByte;
      }
    }
  }

  template <size_t... I>
  static CLIPAUG_INLINE Vector<uint16_t> each_group(const ptrdiff_t* values,
                                                    std::index_sequence<I...>) {
    return Vector<uint16_t>{static_cast<uint16_t>(values[I / kGroupPixels])...};
  }

  const Pass& pass_;
  const View from_;
  const ptrdiff_t line_bytes_;
};

}  // namespace clipaug::CLIPAUG_ISA
