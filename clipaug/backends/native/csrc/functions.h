// Elementary functions that vectorise, and give the same bits on every instruction set.
// Their relative error is about 1e-7.
#pragma once

#include "elements.h"

namespace clipaug::CLIPAUG_ISA {

// To the nearest whole number, for values below 2^22.
template <class Real, class Values>
CLIPAUG_INLINE Values nearest(Values value) {
  constexpr Real shifter = sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52;
  return value + shifter - shifter;
}

constexpr int32_t kRootHalf = 0x3f3504f3;  // as the bits of a float

// Of a positive, normal number: 2 atanh(s) for a mantissa (1 + s) / (1 - s) near 1.
CLIPAUG_INLINE float logarithm(float value) {
  const int32_t bits = same_bits<int32_t>(value), exponent = (bits - kRootHalf) >> 23;
  const float mantissa = same_bits<float>(bits - exponent * (1 << 23));
  const float s = (mantissa - 1) / (mantissa + 1), q = s * s;
  const float series = 2 + q * (2.f / 3 + q * (2.f / 5 + q * (2.f / 7 + q * (2.f / 9))));
  return static_cast<float>(exponent) * 0.693147181f + s * series;
}

CLIPAUG_INLINE float exponential(float value) {
  const float twos = smaller(larger(value * 1.44269504f, -126.f), 127.f),
              whole = nearest<float>(twos);
  const float r = (twos - whole) * 0.693147181f;
  const float tail = 1.f / 24 + r * (1.f / 120 + r * (1.f / 720));
  const float series = 1 + r * (1 + r * (1.f / 2 + r * (1.f / 6 + r * tail)));
  return series * same_bits<float>((static_cast<int32_t>(whole) + 127) << 23);
}

// Of a value from 0 up.
CLIPAUG_INLINE float power(float base, float exponent) {
  const float result = exponential(exponent * logarithm(larger(base, 1e-37f)));
  return base > 0 || exponent == 0 ? result : 0;
}
inline double power(double base, double exponent) {
  return __builtin_pow(larger(base, 0.0), exponent);
}

CLIPAUG_INLINE float square_root(float value) { return __builtin_sqrtf(value); }
CLIPAUG_INLINE double square_root(double value) { return __builtin_sqrt(value); }
CLIPAUG_INLINE Vector<float> square_root(Vector<float> values) {
#if defined(CLIPAUG_AVX512)
  return _mm512_mask_sqrt_ps(values, 0xffff, values);
#elif defined(CLIPAUG_AVX2)
  return _mm256_sqrt_ps(values);
#else
  for (int i = 0; i < kLanes<float>; ++i) values[i] = square_root(values[i]);
  return values;
#endif
}

}  // namespace clipaug::CLIPAUG_ISA
