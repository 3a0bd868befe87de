// Moving elements within and between vectors.
#pragma once

#include <utility>

#include "simd.h"

namespace clipaug::CLIPAUG_ISA {

// Shuffles are cheap within a group of 16 bytes, and on x86 only there.
constexpr int kGroupBytes = 16, kGroups = kVectorBytes / kGroupBytes;

// Whether pick_bytes is one instruction.
#if defined(CLIPAUG_PORTABLE)
constexpr bool kPicksBytes = false;
#else
constexpr bool kPicksBytes = true;
#endif
constexpr uint8_t kNoByte = 0x80;

// Each byte from its own group of `from`. An index is below 16, or from kNoByte up for a zero.
CLIPAUG_INLINE Bytes pick_bytes(Bytes from, Bytes indices) {
#if defined(CLIPAUG_AVX512)
  return (Bytes)_mm512_shuffle_epi8((__m512i)from, (__m512i)indices);
#elif defined(CLIPAUG_AVX2)
  return (Bytes)_mm256_shuffle_epi8((__m256i)from, (__m256i)indices);
#elif defined(CLIPAUG_NEON)
  return (Bytes)vqtbl1q_u8((uint8x16_t)from, (uint8x16_t)indices);
#else
  Bytes picked{};
  for (int i = 0; i < kGroupBytes; ++i) picked[i] = indices[i] < kNoByte ? from[indices[i]] : 0;
  return picked;
#endif
}

// Group g is loaded from address(g).
template <class Address>
CLIPAUG_INLINE Bytes load_groups(Address address) {
#if defined(CLIPAUG_AVX512) || defined(CLIPAUG_AVX2)
  const auto group = [&](int g) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(address(g)));
  };
  const __m256i low = _mm256_set_m128i(group(1), group(0));
#if defined(CLIPAUG_AVX512)
  const __m256i high = _mm256_set_m128i(group(3), group(2));
  return (Bytes)_mm512_maskz_inserti64x4(0xff, _mm512_castsi256_si512(low), high, 1);
#else
  return (Bytes)low;
#endif
#else
  return load<uint8_t>(address(0));
#endif
}

CLIPAUG_INLINE Bytes load_to_each_group(const uint8_t* from) {
#if defined(CLIPAUG_AVX512)
  return (Bytes)_mm512_maskz_broadcast_i32x4(
      0xffff, _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(CLIPAUG_AVX2)
  return (Bytes)_mm256_broadcastsi128_si256(
      _mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#else
  return load<uint8_t>(from);
#endif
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

// Transposes a square of kLanes<T> rows. The loads put whole groups in their places, which leaves
// only the cheap shuffles.
template <class T>
CLIPAUG_INLINE void transpose(const T* in, ptrdiff_t in_stride, T* out, ptrdiff_t out_stride) {
  constexpr int N = kLanes<T>, Group = kGroupBytes / sizeof(T);
  constexpr auto lanes = std::make_index_sequence<N>();
#pragma GCC unroll 4
  for (int column = 0; column < N; column += Group) {
    Vector<T> v[Group], next[Group];
#pragma GCC unroll 8
    for (int i = 0; i < Group; ++i)
      v[i] =
          (Vector<T>)load_groups([&](int g) { return in + (g * Group + i) * in_stride + column; });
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
    for (int i = 0; i < Group; ++i) store(out + (column + i) * out_stride, v[i]);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
