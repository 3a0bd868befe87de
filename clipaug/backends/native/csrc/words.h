// Fetching four bytes for each lane, from anywhere in a picture.
#pragma once

#include "simd.h"

namespace clipaug::CLIPAUG_ISA {

class WordFetcher {
  using Words = Vector<int32_t>;
  using Bits = Vector<uint32_t>;
  static constexpr int N = kLanes<int32_t>;

 public:
  WordFetcher() = default;

  // Lane i is at byte `starts[i]` of line `lines[i]`. A `reach` above 0 promises that both only
  // rise or only fall from lane to lane, and says how many lines they usually span.
  CLIPAUG_INLINE WordFetcher(Words lines, Words starts, int32_t line_stride, int32_t line_bytes,
                             int reach)
      : lines_(lines),
        starts_(starts),
        line_stride_(line_stride),
        first_line_(smaller(lines[0], lines[N - 1])),
        last_line_(larger(lines[0], lines[N - 1])),
        window_(smaller(smaller(starts[0], starts[N - 1]), line_bytes - kVectorBytes)),
        reach_(reach),
        is_near_(kPermutes && last_line_ - first_line_ < reach && window_ >= 0 &&
                 larger(starts[0], starts[N - 1]) - window_ <= kVectorBytes - 4) {}

  // The `reach` for lanes that are `slope` lines apart, or 0 where plain loads are faster.
  static int reach_for(double slope) {
    const double lines = larger(slope, -slope) * (N - 1);
    return lines < N / 2 - 1 ? static_cast<int>(__builtin_ceil(lines)) + 1 : 0;
  }

  CLIPAUG_INLINE Words from(const uint8_t* picture) const {
    if (!is_near_) {
      int32_t offsets[N], words[N];
      store(offsets, lines_ * line_stride_ + starts_);
      for (int i = 0; i < N; ++i) std::memcpy(words + i, picture + offsets[i], 4);
      return load<int32_t>(words);
    }
    // The lanes lie in one vector's worth of a few lines. Loading those whole and permuting is
    // several times faster than a gather instruction.
    const Words offsets = starts_ - window_;
    Words low{}, high{};
    // Always as many rounds, since a mispredicted exit costs more than a spare round.
    for (int round = 0; round < reach_; ++round) {
      const int32_t line = smaller(first_line_ + round, last_line_);
      const Words window = load<int32_t>(picture + (line * line_stride_ + window_));
      low = lines_ == line ? permute(window, offsets >> 2) : low;
      high = lines_ == line ? permute(window, (offsets >> 2) + 1) : high;
    }
    const Bits shift = (Bits)(offsets & 3) << 3;
    return (Words)((Bits)low >> shift | (Bits)high << 1 << (31 - shift));
  }

 private:
  // With four lanes, plain loads are as fast.
  static constexpr bool kPermutes = N > 4;

  static CLIPAUG_INLINE Words permute(Words words, [[maybe_unused]] Words indices) {
#if defined(CLIPAUG_AVX512)
    return (Words)_mm512_maskz_permutexvar_epi32(0xffff, (__m512i)indices, (__m512i)words);
#elif defined(CLIPAUG_AVX2)
    return (Words)_mm256_permutevar8x32_epi32((__m256i)words, (__m256i)indices);
#else
    return words;
#endif
  }

  Words lines_, starts_;
  int32_t line_stride_, first_line_, last_line_, window_, reach_;
  bool is_near_;
};

}  // namespace clipaug::CLIPAUG_ISA
