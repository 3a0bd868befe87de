// The thin vector layer. Compiler vector types serve every instruction set; intrinsics
// fill in what they cannot say or compile badly.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <utility>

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

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(kVectorBytes)));
};
template <class T>
using Vector = typename VectorOf<T>::type;
template <class T>
constexpr int kLanes = kVectorBytes / static_cast<int>(sizeof(T));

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
CLIPAUG_INLINE Vector<int16_t> multiply_q15(Vector<int16_t> a, Vector<int16_t> b) {
#if defined(CLIPAUG_AVX512)
  return (Vector<int16_t>)_mm512_mulhrs_epi16((__m512i)a, (__m512i)b);
#elif defined(CLIPAUG_AVX2)
  return (Vector<int16_t>)_mm256_mulhrs_epi16((__m256i)a, (__m256i)b);
#elif defined(CLIPAUG_NEON)
  return (Vector<int16_t>)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
#else
  Vector<int16_t> product{};
  for (int i = 0; i < kLanes<int16_t>; ++i)
    product[i] = static_cast<int16_t>((a[i] * b[i] + (1 << 14)) >> 15);
  return product;
#endif
}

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

// Calls `use` with the start of each vector of a line that is at least one long. The last one
// overlaps the one before it, since a scalar tail takes longer than a short line's vectors.
template <class T, class Use>
CLIPAUG_INLINE void for_each_vector(int count, Use use) {
  for (int next = 0; next < count; next += kLanes<T>)
    use(ptrdiff_t{smaller(next, count - kLanes<T>)});
}

// Picks elements of a followed by b, by the indices that Pattern::at gives.
template <class Pattern, class V, size_t... I>
CLIPAUG_INLINE V shuffle(V a, V b, std::index_sequence<I...>) {
#if defined(__clang__) || __GNUC__ >= 12
  return __builtin_shufflevector(a, b, Pattern::at(I)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pattern::at(I)...});
#endif
}

// Interleaves one half of each 16-byte group of a with the same half of b.
template <int N, int Group, int Half>
struct Interleave {
  static constexpr int at(int i) {
    return i / Group * Group + Half * Group / 2 + i % Group / 2 + i % 2 * N;
  }
};

// Every second 16-byte group of a, then of b.
template <int Group, int Odd>
struct Alternate {
  static constexpr int at(int i) { return (i / Group * 2 + Odd) * Group + i % Group; }
};

// Turns each 16-byte group around, by elements of Size bytes.
template <int Size>
struct Mirror {
  static constexpr int at(int i) { return i ^ (16 - Size); }
};

template <int Pairs>
struct MirrorGroups {
  static constexpr int at(int i) { return i ^ (Pairs - 2); }
};

// Its elements of Size bytes in reverse order.
template <int Size>
CLIPAUG_INLINE Vector<uint64_t> reversed(Vector<uint8_t> bytes) {
  constexpr int N = kLanes<uint64_t>;
  const auto groups = (Vector<uint64_t>)shuffle<Mirror<Size>>(
      bytes, bytes, std::make_index_sequence<kVectorBytes>());
  return shuffle<MirrorGroups<N>>(groups, groups, std::make_index_sequence<N>());
}

// Transposes a square of kLanes<T> rows. Shuffles inside 16-byte groups are the cheap ones on
// x86, so whole groups are only exchanged at the end.
template <class T>
CLIPAUG_INLINE void transpose(const T* in, ptrdiff_t in_stride, T* out, ptrdiff_t out_stride) {
  constexpr int N = kLanes<T>, Group = 16 / sizeof(T), Groups = N / Group;
  constexpr auto lanes = std::make_index_sequence<N>();
  Vector<T> squares[Group][Groups];
#pragma GCC unroll 4
  for (int g = 0; g < Groups; ++g) {
    Vector<T> v[Group], next[Group];
#pragma GCC unroll 8
    for (int i = 0; i < Group; ++i) v[i] = load<T>(in + (g * Group + i) * in_stride);
#pragma GCC unroll 3
    for (int round = 1; round < Group; round *= 2) {
#pragma GCC unroll 4
      for (int i = 0; i < Group / 2; ++i) {
        next[2 * i] = shuffle<Interleave<N, Group, 0>>(v[i], v[i + Group / 2], lanes);
        next[2 * i + 1] = shuffle<Interleave<N, Group, 1>>(v[i], v[i + Group / 2], lanes);
      }
#pragma GCC unroll 8
      for (int i = 0; i < Group; ++i) v[i] = next[i];
    }
#pragma GCC unroll 8
    for (int i = 0; i < Group; ++i) squares[i][g] = v[i];
  }
#pragma GCC unroll 8
  for (int i = 0; i < Group; ++i) {
    Vector<T>* v = squares[i];
    if constexpr (Groups > 1) {
      Vector<T> next[Groups];
#pragma GCC unroll 2
      for (int round = 1; round < Groups; round *= 2) {
#pragma GCC unroll 2
        for (int g = 0; g < Groups / 2; ++g) {
          next[g] = shuffle<Alternate<Group, 0>>(v[2 * g], v[2 * g + 1], lanes);
          next[g + Groups / 2] = shuffle<Alternate<Group, 1>>(v[2 * g], v[2 * g + 1], lanes);
        }
#pragma GCC unroll 4
        for (int g = 0; g < Groups; ++g) v[g] = next[g];
      }
    }
#pragma GCC unroll 4
    for (int g = 0; g < Groups; ++g) store(out + (g * Group + i) * out_stride, v[g]);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
