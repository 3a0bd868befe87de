// Vectors of uint8 levels, to and from the wider types that they are computed in.
#pragma once

#include <type_traits>

#include "simd.h"

namespace clipaug::CLIPAUG_ISA {

// One vector's worth of bytes as floats.
CLIPAUG_INLINE Vector<float> load_bytes(const uint8_t* from) {
#if defined(CLIPAUG_AVX512)
  const auto bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
  const auto levels = (Vector<int32_t>)_mm512_maskz_cvtepu8_epi32(0xffff, bytes);
#elif defined(CLIPAUG_AVX2)
  const auto bytes = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(from));
  const auto levels = (Vector<int32_t>)_mm256_cvtepu8_epi32(bytes);
#else
  const Vector<int32_t> levels = {from[0], from[1], from[2], from[3]};
#endif
  return __builtin_convertvector(levels, Vector<float>);
}

// The same from either type that levels come in.
template <class T>
constexpr bool kHoldsLevels = std::is_same_v<T, uint8_t> || std::is_same_v<T, int16_t>;
CLIPAUG_INLINE Vector<float> load_levels(const uint8_t* from) { return load_bytes(from); }
CLIPAUG_INLINE Vector<float> load_levels(const int16_t* from) {
#if defined(CLIPAUG_AVX512)
  const auto levels = (Vector<int32_t>)_mm512_maskz_cvtepi16_epi32(
      0xffff, _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(CLIPAUG_AVX2)
  const auto levels = (Vector<int32_t>)_mm256_cvtepi16_epi32(
      _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  const Vector<int32_t> levels = {from[0], from[1], from[2], from[3]};
#endif
  return __builtin_convertvector(levels, Vector<float>);
}

// Rounds floats to bytes, ties to even. NaN becomes 0.
CLIPAUG_INLINE void store_bytes(uint8_t* to, Vector<float> values) {
  // Adding 2^23 leaves the level in the lowest byte.
  const Vector<float> zeros{};
  const auto levels = (Vector<int32_t>)(smaller(larger(values, zeros), zeros + 255) + 0x1p23f);
#if defined(CLIPAUG_AVX512)
  store(to, _mm512_maskz_cvtepi32_epi8(0xffff, (__m512i)levels));
#elif defined(CLIPAUG_AVX2)
  const auto halves =
      (Vector<int32_t>)_mm256_shuffle_epi8((__m256i)levels, _mm256_set1_epi32(0x0c080400));
  store(to, halves[0]);
  store(to + 4, halves[4]);
#else
  for (int i = 0; i < kLanes<float>; ++i) to[i] = static_cast<uint8_t>(levels[i]);
#endif
}

// The same for a line that is at least a vector of floats long.
CLIPAUG_INLINE void store_bytes(uint8_t* to, const float* from, int count) {
#if defined(CLIPAUG_AVX512)
  if (count >= kVectorBytes)
    return for_each_vector<uint8_t>(count, [=](ptrdiff_t at) {
      const auto whole = [&](int part) {
        const Vector<float> values = load<float>(from + at + part * kLanes<float>);
        return _mm512_maskz_cvtps_epi32(0xffff, smaller(Vector<float>{} + 255, values));
      };
      const __m512i packed = _mm512_packus_epi16(_mm512_packs_epi32(whole(0), whole(1)),
                                                 _mm512_packs_epi32(whole(2), whole(3)));
      const Vector<int32_t> order{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
      store(to + at, _mm512_maskz_permutexvar_epi32(0xffff, (__m512i)order, packed));
    });
#elif defined(CLIPAUG_AVX2)
  if (count >= kVectorBytes)
    return for_each_vector<uint8_t>(count, [=](ptrdiff_t at) {
      // NaN converts to the lowest integer, which packing saturates to 0.
      const auto whole = [&](int part) {
        const Vector<float> values = load<float>(from + at + part * kLanes<float>);
        return _mm256_cvtps_epi32(smaller(Vector<float>{} + 255, values));
      };
      const __m256i packed = _mm256_packus_epi16(_mm256_packs_epi32(whole(0), whole(1)),
                                                 _mm256_packs_epi32(whole(2), whole(3)));
      store(to + at,
            _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    });
#endif
  for_each_vector<float>(count,
                         [=](ptrdiff_t at) { store_bytes(to + at, load<float>(from + at)); });
}

CLIPAUG_INLINE Shorts load_bytes_as_shorts(const uint8_t* from) {
#if defined(CLIPAUG_AVX512)
  return (Shorts)_mm512_cvtepu8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(CLIPAUG_AVX2)
  return (Shorts)_mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  typedef uint8_t Half __attribute__((vector_size(kVectorBytes / 2)));
  Half bytes;
  std::memcpy(&bytes, from, sizeof bytes);
  return __builtin_convertvector(bytes, Shorts);
#endif
}

// Clamps to 0..255.
CLIPAUG_INLINE void store_bytes(uint8_t* to, Shorts values) {
#if defined(CLIPAUG_AVX2)
  const auto both = (__m256i)values;
  store(to, _mm_packus_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1)));
#else
  typedef uint8_t Half __attribute__((vector_size(kVectorBytes / 2)));
  store(to, __builtin_convertvector(smaller(larger(values, Shorts{}), Shorts{} + 255), Half));
#endif
}

// A line of values that are in 0..255.
CLIPAUG_INLINE void store_levels(uint8_t* to, const int16_t* from, int count) {
#if defined(CLIPAUG_AVX512)
  if (count >= kVectorBytes)
    return for_each_vector<uint8_t>(count, [=](ptrdiff_t at) {
      const __m512i packed = _mm512_packus_epi16(
          (__m512i)load<int16_t>(from + at), (__m512i)load<int16_t>(from + at + kLanes<int16_t>));
      const Vector<int32_t> order{0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
      store(to + at, _mm512_maskz_permutexvar_epi32(0xffff, (__m512i)order, packed));
    });
#endif
  if (count >= kLanes<int16_t>)
    return for_each_vector<int16_t>(
        count, [=](ptrdiff_t at) { store_bytes(to + at, load<int16_t>(from + at)); });
  for (int i = 0; i < count; ++i) to[i] = static_cast<uint8_t>(from[i]);
}

}  // namespace clipaug::CLIPAUG_ISA
