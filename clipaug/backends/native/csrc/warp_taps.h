// Where a warp reads each output pixel, and with what weights.
#pragma once

#include "line.h"

namespace clipaug::CLIPAUG_ISA {

// K taps along each axis: 1 is nearest, 2 bilinear and 4 bicubic.
template <class Real, int K>
class WarpTaps {
 public:
  using Reals = Vector<Real>;
  using Whole = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;
  using Wholes = Vector<Whole>;

  struct AxisTaps {
    Wholes pixel[K];  // of the source, inside it even where the tap is not
    Reals weight[K], coverage;
  };
  struct Point {
    AxisTaps y, x;
  };

  // For line `y` of the output.
  WarpTaps(const Pass& pass, int y) : pass_(pass) {
    const double* m = pass.parameters;
    const double centre = static_cast<double>(pass.row.y.start + pass.row.y.step * y) + 0.5;
    for (int at = 0; at < 3; ++at)
      starts_[at] = static_cast<Real>(m[3 * at + 1] * centre + m[3 * at + 2]);
    for (int i = 0; i < kLanes<Real>; ++i)
      centres_[i] = static_cast<Real>(pass.row.x.start + pass.row.x.step * i) + Real(0.5);
    is_affine_ = m[6] == 0 && m[7] == 0 && m[8] == 1;
    border_ = static_cast<Border>(static_cast<int>(m[10]));
    const ptrdiff_t pitch = round_up(pass.columns, kFieldPadding);
    field_ = pass.field ? static_cast<const Real*>(pass.field) + y * pitch : nullptr;
    plane_ = pass.row.y.size * pitch;
  }

  // Of one vector of pixels from `x` on.
  CLIPAUG_INLINE Point at(int x) const {
    const Reals points = centres_ + static_cast<Real>(pass_.row.x.step * x);
    const auto along = [&](int axis) {
      return static_cast<Real>(pass_.parameters[3 * axis]) * points + starts_[axis];
    };
    Reals across = along(0), down = along(1);
    if (!is_affine_) {
      across /= along(2);
      down /= along(2);
    }
    if (field_) across += load<Real>(field_ + x), down += load<Real>(field_ + plane_ + x);
    if (border_ != Border::Constant)
      return {folded_taps(down, pass_.row.y, pass_.held_y),
              folded_taps(across, pass_.row.x, pass_.held_x)};
    return {find_taps(down, pass_.row.y, pass_.held_y),
            find_taps(across, pass_.row.x, pass_.held_x)};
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

  static CLIPAUG_INLINE Wholes floored(Reals values) {
    const Wholes whole = __builtin_convertvector(values, Wholes);
    return whole + (Wholes)(__builtin_convertvector(whole, Reals) > values);  // true is -1
  }

  // For a repeated or mirrored border, where every tap lands in the picture.
  AxisTaps folded_taps(Reals points, const Axis& axis, Held held) const {
    constexpr Real kFar = 1 << 22;
    const auto length = static_cast<Whole>(axis.length);
    const Whole repeats = border_ == Border::Symmetric;
    const Whole period = larger<Whole>(2 * (length - 1 + repeats), 1);
    points = smaller(larger(points - Real(K == 1 ? 0 : 0.5), Reals{} - kFar), Reals{} + kFar);
    const Wholes whole = floored(points);
    const Reals before = __builtin_convertvector(whole, Reals), fraction = points - before;
    const Wholes phase = whole - floored((before + Real(0.5)) / Real(period)) * period;
    AxisTaps taps{};
    taps.coverage += 1;
    for (int k = 0; k < K; ++k) {
      Wholes index = (border_ == Border::Edge ? whole : phase) + (k - (K == 4));
      if (border_ != Border::Edge) {
        index = index < 0 ? index + period : index >= period ? index - period : index;
        index = index >= length ? period - repeats - index : index;
      }
      index = smaller(larger(index, Wholes{} + held.low), Wholes{} + (held.high - 1));
      taps.weight[k] = weigh(k, fraction);
      taps.pixel[k] = static_cast<Whole>(axis.origin) + (axis.direction > 0 ? index : -index);
    }
    return taps;
  }

  static CLIPAUG_INLINE AxisTaps find_taps(Reals points, const Axis& axis, Held held) {
    // Far enough out that no tap is inside. NaN goes there too.
    constexpr int kMargin = 4;
    const Reals zeros{};
    points = larger(points - Real(K == 1 ? 0 : 0.5), zeros - kMargin);
    points = smaller(points, zeros + static_cast<Real>(axis.length + kMargin));
    const Wholes whole = floored(points);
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

  const Pass& pass_;
  Reals centres_{};
  Real starts_[3];
  bool is_affine_;
  Border border_;
  const Real* field_;  // this line of its x
  ptrdiff_t plane_;    // from there to its y
};

// Whether pixels at the edge are weighed by their coverage twice.
inline bool is_damped(const Pass& pass) { return pass.parameters[9] != 0; }
inline double fill_of(const Pass& pass, int channel) { return pass.parameters[12 + channel]; }

// Calls `use` with K.
template <class Use>
void with_warp_taps(const Pass& pass, Use use) {
  switch (pass.row.filter) {
    case Filter::Bilinear: return use(std::integral_constant<int, 2>{});
    case Filter::Bicubic: return use(std::integral_constant<int, 4>{});
    default: return use(std::integral_constant<int, 1>{});
  }
}

}  // namespace clipaug::CLIPAUG_ISA
