// The kernel that samples at points moved by a 3x3 matrix.
//
// Positions and weights are worked out in vectors, once for all channels. For uint8, each
// load fetches several taps or channels as one word.
#pragma once

#include "finish.h"
#include "words.h"

namespace clipaug::CLIPAUG_ISA {

// K taps along each axis: 1 is nearest, 2 bilinear and 4 bicubic.
template <class T, class Real, int K>
class Warper {
  using Reals = Vector<Real>;
  using Whole = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;
  using Wholes = Vector<Whole>;
  static constexpr int N = kLanes<Real>;

  struct AxisTaps {
    Wholes pixel[K];  // of the source, inside it even where the tap is not
    Reals weight[K], coverage;
  };

  enum class Fetch { Elements, PlanarWords, PackedWords };

 public:
  Warper(const Pass& pass, const Frame& frame)
      : pass_(pass), frame_(frame), from_(pass.row.source) {}

  void run(int first, int end) {
    if constexpr (std::is_same_v<T, uint8_t>) {
      const Row& row = pass_.row;
      const bool small = larger(from_.y_stride, -from_.y_stride) * row.source_height < 1 << 30;
      const bool packed = pass_.source_channels == 3 && from_.channel_stride == 1 &&
                          (from_.x_stride == 3 || from_.x_stride == 4);
      if (small && row.source_width >= 4) {
        if (from_.x_stride == 1) return warp<Fetch::PlanarWords>(first, end);
        if (packed) return warp<Fetch::PackedWords>(first, end);
      }
    }
    warp<Fetch::Elements>(first, end);
  }

 private:
  // Of tap k, for a point `t` past the centre of the last pixel before it.
  static CLIPAUG_INLINE Reals weigh(int k, Reals t) {
    if constexpr (K == 1) return Reals{} + 1;
    if constexpr (K == 2) return k == 0 ? 1 - t : t;
    constexpr Real a = -0.75;
    const Reals d = k < 2 ? t + Real(1 - k) : Real(k - 1) - t;
    return k == 1 || k == 2 ? ((a + 2) * d - (a + 3)) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
  }

  static CLIPAUG_INLINE AxisTaps find_taps(Reals points, const Axis& axis, Held held) {
    // Far enough out that no tap is inside. NaN goes there too.
    constexpr int kMargin = 4;
    const Reals zeros{};
    points = larger(points - Real(K == 1 ? 0 : 0.5), zeros - kMargin);
    points = smaller(points, zeros + static_cast<Real>(axis.length + kMargin));
    Wholes whole = __builtin_convertvector(points, Wholes);
    whole += (Wholes)(__builtin_convertvector(whole, Reals) > points);  // true is -1
    const Reals fraction = points - __builtin_convertvector(whole, Reals);
    AxisTaps taps{};
#pragma GCC unroll 4
    for (int k = 0; k < K; ++k) {
      const Wholes index = whole + (k - (K == 4));
      const Wholes near = smaller(larger(index, Wholes{} + held.low), Wholes{} + (held.high - 1));
      taps.weight[k] = index == near ? weigh(k, fraction) : zeros;
      taps.coverage += taps.weight[k];
      taps.pixel[k] = static_cast<Whole>(axis.origin) + (axis.direction > 0 ? near : -near);
    }
    return taps;
  }

  static CLIPAUG_INLINE Reals byte_of(Wholes words, Wholes index) {
    return __builtin_convertvector(words >> (index << 3) & 255, Reals);
  }

  // Blends one channel, given each tap's values.
  template <class Tap>
  CLIPAUG_INLINE Reals blend(const AxisTaps& y, const AxisTaps& x, int channel, Tap tap) const {
    Reals sum{};
#pragma GCC unroll 4
    for (int ky = 0; ky < K; ++ky)
#pragma GCC unroll 4
      for (int kx = 0; kx < K; ++kx) {
        const Reals weight = y.weight[ky] * x.weight[kx], part = tap(ky, kx) * weight;
        // A tap outside reads some pixel inside, which may be NaN.
        sum += std::is_integral_v<T> ? part : weight != 0 ? part : Reals{};
      }
    const Reals coverage = y.coverage * x.coverage;
    if (pass_.parameters[9] != 0) sum *= coverage;
    return sum + static_cast<Real>(pass_.parameters[10 + channel]) * (1 - coverage);
  }

  // Where one vector of output pixels is read.
  template <Fetch How>
  struct Place {
    static constexpr int kColumns = How == Fetch::PackedWords ? K : 1;
    AxisTaps y, x;
    WordFetcher fetchers[K][kColumns];
    Wholes skipped[K];  // bytes of its word before each tap along x
  };

  template <Fetch How>
  CLIPAUG_INLINE void aim_words(Place<How>& place) const {
    const auto x_stride = static_cast<Whole>(from_.x_stride);
    const auto width = static_cast<Whole>(pass_.row.source_width);
    const Whole line_bytes = How == Fetch::PlanarWords ? width : (width - 1) * x_stride + 3;
    const Wholes* pixel = place.x.pixel;
#pragma GCC unroll 4
    for (int kx = 0; kx < K; ++kx) {
      const Wholes own = How == Fetch::PlanarWords ? pixel[kx] : pixel[kx] * x_stride;
      const Wholes lowest = How == Fetch::PlanarWords ? smaller(pixel[0], pixel[K - 1]) : own;
      // A word never reaches past its line's last byte.
      const Wholes start = smaller(lowest, Wholes{} + (line_bytes - 4));
      place.skipped[kx] = own - start;
#pragma GCC unroll 4
      for (int ky = 0; ky < K; ++ky)
        if (kx < place.kColumns)
          place.fetchers[ky][kx] = WordFetcher(
              place.y.pixel[ky], start, static_cast<Whole>(from_.y_stride), line_bytes, reach_);
    }
  }

  CLIPAUG_INLINE Reals fetch_elements(const T* plane, Wholes ys, Wholes xs) const {
    T values[N];
    Real wide[N];
    for (int i = 0; i < N; ++i) values[i] = plane[ys[i] * from_.y_stride + xs[i] * from_.x_stride];
    widen_line(values, N, wide);
    return load<Real>(wide);
  }

  template <Fetch How>
  CLIPAUG_INLINE void sample(const Place<How>& place, Real* __restrict out, ptrdiff_t pitch) const {
    Wholes words[K][Place<How>::kColumns] = {};
    for (int c = 0; c < pass_.source_channels; ++c) {
      const T* plane = reinterpret_cast<const T*>(frame_.source) + c * from_.channel_stride;
      if constexpr (How != Fetch::Elements) {
        if (c == 0 || How == Fetch::PlanarWords)
#pragma GCC unroll 16
          for (int at = 0; at < K * place.kColumns; ++at)
            words[at % K][at / K] = place.fetchers[at % K][at / K].from(plane);
      }
      store(out + c * pitch, blend(place.y, place.x, c, [&](int ky, int kx) {
              if constexpr (How == Fetch::PlanarWords)
                return byte_of(words[ky][0], place.skipped[kx]);
              else if constexpr (How == Fetch::PackedWords)
                return byte_of(words[ky][kx], place.skipped[kx] + c);
              else
                return fetch_elements(plane, place.y.pixel[ky], place.x.pixel[kx]);
            }));
    }
  }

  template <Fetch How>
  CLIPAUG_INLINE void locate(Reals points, const Real* starts, Place<How>& place) const {
    const auto along = [&](int at) {
      return static_cast<Real>(pass_.parameters[3 * at]) * points + starts[at];
    };
    Reals across = along(0), down = along(1);
    if (!is_affine_) {
      across /= along(2);
      down /= along(2);
    }
    place.y = find_taps(down, pass_.row.y, pass_.held_y);
    place.x = find_taps(across, pass_.row.x, pass_.held_x);
    if constexpr (How != Fetch::Elements) aim_words(place);
  }

  template <Fetch How>
  void warp(int first, int end) {
    const Axis& axis = pass_.row.x;
    const double* m = pass_.parameters;
    const ptrdiff_t pitch = round_up(pass_.columns, kPadding);
    Real* results = scratch_of<Real>(Scratch::Results, pass_.source_channels * pitch);
    Reals centres{};
    for (int i = 0; i < N; ++i)
      centres[i] = static_cast<Real>(axis.start + axis.step * i) + Real(0.5);

    for (int y = first; y < end; ++y) {
      const Line line{pass_, frame_, y, 0, pass_.columns};
      const double centre = static_cast<double>(line.position_y()) + 0.5;
      Real starts[3];
      for (int at = 0; at < 3; ++at)
        starts[at] = static_cast<Real>(m[3 * at + 1] * centre + m[3 * at + 2]);
      // From point to pixel is one long chain of dependent steps. Cut in two, several overlap.
      constexpr int kAhead = 8;
      Place<How> places[kAhead];
      for (int x = 0; x < line.count; x += kAhead * N) {
        const int count = smaller(kAhead, (line.count - x + N - 1) / N);
        for (int at = 0; at < count; ++at)
          locate(centres + static_cast<Real>(axis.step * (x + at * N)), starts, places[at]);
        for (int at = 0; at < count; ++at) sample(places[at], results + x + at * N, pitch);
      }
      finish(line, results, pitch);
    }
  }

  const Pass& pass_;
  const Frame& frame_;
  const View from_;
  const bool is_affine_ =
      pass_.parameters[6] == 0 && pass_.parameters[7] == 0 && pass_.parameters[8] == 1;
  const int reach_ = is_affine_ ? WordFetcher::reach_for(pass_.parameters[3]) : 0;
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
