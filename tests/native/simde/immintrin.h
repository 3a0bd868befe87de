// Stands in for the compiler's header, so that the AVX-512 kernels run on any processor.
#pragma once

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>

// The rest is what older releases of SIMDe lack.
template <class Result, class To, class From, int Count, class Source>
Result convert_lanes(Source source, uint32_t mask = ~0u) {
  From from[Count];
  To to[Count];
  static_assert(sizeof from == sizeof(Source) && sizeof to == sizeof(Result));
  std::memcpy(from, &source, sizeof from);
  for (int i = 0; i < Count; ++i) to[i] = mask >> i & 1 ? static_cast<To>(from[i]) : 0;
  Result result;
  std::memcpy(&result, to, sizeof to);
  return result;
}

#ifndef _mm512_cvtepu8_epi16
#define _mm512_cvtepu8_epi16(a) convert_lanes<__m512i, uint16_t, uint8_t, 32>(a)
#endif
#ifndef _mm512_maskz_cvtepu8_epi32
#define _mm512_maskz_cvtepu8_epi32(mask, a) convert_lanes<__m512i, uint32_t, uint8_t, 16>(a, mask)
#endif
#ifndef _mm512_maskz_cvtepi16_epi32
#define _mm512_maskz_cvtepi16_epi32(mask, a) convert_lanes<__m512i, int32_t, int16_t, 16>(a, mask)
#endif
#ifndef _mm512_maskz_cvtepi32_epi8
#define _mm512_maskz_cvtepi32_epi8(mask, a) convert_lanes<__m128i, uint8_t, uint32_t, 16>(a, mask)
#endif
#ifndef _mm512_maskz_cvtps_epi32
inline __m512i _mm512_maskz_cvtps_epi32(uint32_t mask, __m512 values) {
  float from[16];
  int32_t to[16];
  std::memcpy(from, &values, sizeof from);
  for (int i = 0; i < 16; ++i) {
    const bool fits = std::abs(from[i]) < 0x1p31f;
    to[i] = !(mask >> i & 1) ? 0 : fits ? static_cast<int32_t>(std::nearbyint(from[i])) : INT32_MIN;
  }
  __m512i result;
  std::memcpy(&result, to, sizeof to);
  return result;
}
#endif
#ifndef _mm512_stream_ps
inline void _mm512_stream_ps(float* to, __m512 values) {
  if (reinterpret_cast<uintptr_t>(to) % sizeof values) std::abort();
  std::memcpy(to, &values, sizeof values);
}
#endif
