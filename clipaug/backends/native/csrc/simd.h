// The thin vector layer. Compiler vector types serve every instruction set; intrinsics
// fill in what they cannot say or compile badly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(CLIPAUG_AVX512) || defined(CLIPAUG_AVX2)
#include <immintrin.h>
#elif defined(CLIPAUG_NEON)
#include <arm_neon.h>
#endif

#define CLIPAUG_INLINE inline __attribute__((always_inline))

namespace clipaug::CLIPAUG_ISA {

#if defined(CLIPAUG_AVX512)
constexpr int kVectorBytes = 64;
#elif defined(CLIPAUG_AVX2)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

constexpr int kCacheLineBytes = 64;

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};
template <class T>
using Vector = typename VectorOf<T>::type;
template <class T>
constexpr int kLanes = kVectorBytes / static_cast<int>(sizeof(T));
using Bytes = Vector<uint8_t>;
using Shorts = Vector<int16_t>;

template <class T>
CLIPAUG_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}
template <class T>
CLIPAUG_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}
#if defined(CLIPAUG_AVX512) || defined(CLIPAUG_AVX2)
// x86's own instructions treat NaN as the templates do. Against a constant, compilers would use
// a slower compare and blend.
#if defined(CLIPAUG_AVX512)
CLIPAUG_INLINE Vector<float> smaller(Vector<float> a, Vector<float> b) {
  return _mm512_maskz_min_ps(0xffff, a, b);
}
CLIPAUG_INLINE Vector<float> larger(Vector<float> a, Vector<float> b) {
  return _mm512_maskz_max_ps(0xffff, a, b);
}
#else
CLIPAUG_INLINE Vector<float> smaller(Vector<float> a, Vector<float> b) {
  return _mm256_min_ps(a, b);
}
CLIPAUG_INLINE Vector<float> larger(Vector<float> a, Vector<float> b) {
  return _mm256_max_ps(a, b);
}
#endif
#endif

CLIPAUG_INLINE ptrdiff_t round_up(ptrdiff_t value, ptrdiff_t unit) {
  return (value + unit - 1) / unit * unit;
}

template <class T>
CLIPAUG_INLINE Vector<T> load(const void* from) {
  Vector<T> vector;
  std::memcpy(&vector, from, sizeof vector);
  return vector;
}
template <class V>
CLIPAUG_INLINE void store(void* to, V vector) {
  std::memcpy(to, &vector, sizeof vector);
}

// For prefetching, where the address need not be valid.
CLIPAUG_INLINE const void* address_after(const void* base, ptrdiff_t bytes) {
  return reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes);
}
CLIPAUG_INLINE void prefetch(const void* base, ptrdiff_t bytes) {
  __builtin_prefetch(address_after(base, bytes));
}

// Stores to an aligned address without first reading the line into cache.
template <class V>
CLIPAUG_INLINE void stream(void* to, V vector) {
#if defined(CLIPAUG_AVX512)
  _mm512_stream_ps(static_cast<float*>(to), (__m512)vector);
#elif defined(CLIPAUG_AVX2)
  _mm256_stream_ps(static_cast<float*>(to), (__m256)vector);
#else
  store(to, vector);
#endif
}

// Makes streamed stores visible to other threads.
CLIPAUG_INLINE void end_streaming() {
#if defined(CLIPAUG_AVX512) || defined(CLIPAUG_AVX2)
  _mm_sfence();
#endif
}

// (a * b + 2^14) >> 15
CLIPAUG_INLINE Shorts multiply_q15(Shorts a, Shorts b) {
#if defined(CLIPAUG_AVX512)
  return (Shorts)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
#elif defined(CLIPAUG_AVX2)
  return (Shorts)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
#elif defined(CLIPAUG_NEON)
  return (Shorts)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
#else
  Shorts product{};
  for (int i = 0; i < kLanes<int16_t>; ++i)
    product[i] = static_cast<int16_t>((a[i] * b[i] + (1 << 14)) >> 15);
  return product;
#endif
}

// Calls `use` with the start of each vector of a line that is at least one long. The last one
// overlaps the one before it, since a scalar tail takes longer than a short line's vectors.
template <class T, class Use>
CLIPAUG_INLINE void for_each_vector(int count, Use use) {
  const ptrdiff_t last = count - kLanes<T>;
#pragma GCC unroll 2
  for (ptrdiff_t at = 0; at < last; at += kLanes<T>) use(at);
  use(last);
}

}  // namespace clipaug::CLIPAUG_ISA
