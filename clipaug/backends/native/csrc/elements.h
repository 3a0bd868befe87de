// Conversions between the stored dtypes and floats, free of branches so that loops vectorise.
#pragma once

#include <type_traits>

#include "levels.h"
#include "row.h"

namespace clipaug::CLIPAUG_ISA {

enum class Float16 : uint16_t {};
enum class BFloat16 : uint16_t {};

template <class To, class From>
CLIPAUG_INLINE To same_bits(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class Real, class T>
CLIPAUG_INLINE Real widen(T value) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return same_bits<float>(static_cast<uint32_t>(value) << 16);
  } else if constexpr (std::is_same_v<T, Float16>) {
    const uint32_t bits = static_cast<uint32_t>(value), magnitude = bits & 0x7fff;
    const uint32_t rebased = (magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
    const uint32_t tiny =
        same_bits<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24f);
    return same_bits<float>((magnitude < 0x400 ? tiny : rebased) | (bits & 0x8000) << 16);
  } else {
    return static_cast<Real>(value);
  }
}

// NaN becomes 0.
template <class Real>
CLIPAUG_INLINE Real saturate(Real value, Real most) {
  return smaller(larger(value, Real{}), most);
}

// To the range of an integer type. NaN becomes 0.
template <class T, class Real>
CLIPAUG_INLINE Real saturate_to(Real value) {
  if constexpr (std::is_unsigned_v<T>) return saturate(value, Real{} + T(~0));
  return smaller(larger(value == value ? value : Real{}, Real{} + INT16_MIN), Real{} + INT16_MAX);
}

// Rounds to the nearest T, ties to even.
template <class T, class Real>
CLIPAUG_INLINE T narrow(Real value) {
  if constexpr (std::is_integral_v<T>) {
    // Adding this leaves no bits for a fraction.
    constexpr Real shifter = sizeof(Real) == 4 ? 0x1.8p23 : 0x1.8p52;
    const Real level = saturate_to<T>(value) + shifter - shifter;
    return static_cast<T>(static_cast<int32_t>(level));
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    const uint32_t bits = same_bits<uint32_t>(static_cast<float>(value));
    const uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    return static_cast<T>((bits & 0x7fffffff) > 0x7f800000 ? 0x7fc0 : rounded);
  } else if constexpr (std::is_same_v<T, Float16>) {
    const uint32_t bits = same_bits<uint32_t>(static_cast<float>(value));
    const uint32_t magnitude = bits & 0x7fffffff;
    const uint32_t normal = (magnitude + 0xfff + (magnitude >> 13 & 1) - (112u << 23)) >> 13;
    const uint32_t tiny = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5f) - 0x3f000000;
    const uint32_t finite = magnitude < 113u << 23 ? tiny : smaller(normal, 0x7c00u);
    return static_cast<T>((magnitude > 0x7f800000 ? 0x7e00 : finite) | (bits >> 16 & 0x8000));
  } else {
    return static_cast<T>(value);
  }
}

template <class Real, class T>
CLIPAUG_INLINE void widen_line(const T* __restrict in, int count, Real* __restrict out) {
  if constexpr (std::is_same_v<T, uint8_t> && std::is_same_v<Real, float>)
    if (count >= kLanes<float>)
      return for_each_vector<float>(count,
                                    [&](ptrdiff_t at) { store(out + at, load_bytes(in + at)); });
  for (int i = 0; i < count; ++i) out[i] = widen<Real>(in[i]);
}

// Calls `use` with a value of the C++ type that stands for `dtype`.
template <class Use>
CLIPAUG_INLINE void with_type(Dtype dtype, Use use) {
  switch (dtype) {
    case Dtype::UInt8: return use(uint8_t{});
    case Dtype::UInt16: return use(uint16_t{});
    case Dtype::Int16: return use(int16_t{});
    case Dtype::Float16: return use(Float16{});
    case Dtype::BFloat16: return use(BFloat16{});
    case Dtype::Float32: return use(float{});
    case Dtype::Float64: return use(double{});
  }
}

// Calls `use` with `value`, as a compile-time constant if it is among the common ones.
template <int... Common, class Use>
CLIPAUG_INLINE void with_constant(ptrdiff_t value, Use use) {
  if (!((value == Common && (use(std::integral_constant<int, Common>{}), true)) || ...)) use(value);
}

}  // namespace clipaug::CLIPAUG_ISA
