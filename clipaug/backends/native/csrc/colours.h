// The instructions that take a pixel's three channels together, on one vector of each.
#pragma once

#include "functions.h"

namespace clipaug::CLIPAUG_ISA {

template <class Real>
struct Colours {
  Vector<Real> red, green, blue;
};

template <class Real>
CLIPAUG_INLINE Vector<Real> grey_of(const Colours<Real>& in) {
  return in.red * Real(0.2989) + in.green * Real(0.587) + in.blue * Real(0.114);
}

template <class Real>
struct BlendWithGrey {
  explicit BlendWithGrey(double factor) : own(Real(factor)), rest(Real(1 - factor)) {}
  BlendWithGrey(Real own_share, Real grey_share) : own(own_share), rest(grey_share) {}

  CLIPAUG_INLINE Colours<Real> operator()(const Colours<Real>& in) const {
    const Vector<Real> grey = grey_of(in) * rest;
    return {in.red * own + grey, in.green * own + grey, in.blue * own + grey};
  }

  Real own, rest;
};

template <class Real>
struct Tint {
  using Reals = Vector<Real>;

  explicit Tint(const double* operands)
      : saturation(Real(operands[0])), value(Real(operands[1])), top(Reals{} + Real(operands[2])) {}

  CLIPAUG_INLINE Colours<Real> operator()(const Colours<Real>& in) const {
    const Reals most = larger(larger(in.red, in.green), in.blue), tiny = Reals{} + Real(1e-30);
    const Reals chroma = most - smaller(smaller(in.red, in.green), in.blue);
    const Reals brightest = saturate(most + value, top);
    const Reals share = saturate(chroma / larger(most, tiny) + saturation, Reals{} + 1);
    const Reals gain = share * brightest / larger(chroma, tiny);
    const auto channel = [&](Reals own) { return brightest - (most - own) * gain; };
    return {channel(in.red), channel(in.green), channel(in.blue)};
  }

  Real saturation, value;
  Reals top;
};

// The new hue of pure red, green or blue.
inline double turned_hue(double turns, int channel) {
  const double hue = turns + channel / 3.0;
  return 6 * (hue - nearest<double>(hue));
}

// Hue is in sixths of a turn, with red at 0, green at 2 and blue at -2. A channel is full within
// one sixth of its own hue, and least beyond two. Kept times the chroma, it needs no division.
template <class Real>
struct TurnHue {
  using Reals = Vector<Real>;

  explicit TurnHue(double turns) {
    for (int c = 0; c < 3; ++c) turned[c] = Reals{} + static_cast<Real>(turned_hue(turns, c));
  }
  explicit TurnHue(const Real* hues)
      : turned{hues[0] - Reals{}, hues[1] - Reals{}, hues[2] - Reals{}} {}

  CLIPAUG_INLINE Colours<Real> operator()(const Colours<Real>& in) const {
    const Reals r = in.red, g = in.green, b = in.blue;
    const Reals most = larger(larger(r, g), b), least = smaller(smaller(r, g), b);
    const Reals chroma = most - least, twice = chroma + chroma, half_turn = twice + chroma;
    const Reals lean = most == r ? g - b : most == g ? b - r : r - g;
    const Reals hue = lean + (most == r ? turned[0] : most == g ? turned[1] : turned[2]) * chroma;
    const Reals opposite = most - twice;
    const auto channel = [&](Reals away) {
      return smaller(larger(opposite + magnitude(magnitude(away) - half_turn), least), most);
    };
    return {channel(hue), channel(hue - twice), channel(hue + twice)};
  }

  static CLIPAUG_INLINE Reals magnitude(Reals values) {
    using Bits = decltype(values < values);
    return (Reals)((Bits)values & ~(Bits)(-Reals{}));
  }

  Reals turned[3];  // the new hues of pure red, green and blue, from -3 to 3
};

}  // namespace clipaug::CLIPAUG_ISA
