// The kernel for blurs of uint8 that have too many taps for the resampler's fixed point. Mirrored
// taps are added first, which halves the products and their errors.
// Levels are Q7 and centred on 127.5, so that the sum of two fits 16 bits.
#pragma once

#include "bytewise.h"

namespace clipaug::CLIPAUG_ISA {

constexpr int kBlurVectors = 4;

// Calls `use` with the place and the blur of each vector of `lines` lines, which are `pitch` apart.
// tap(k) is what lies k pixels away from the first of them.
template <class Tap, class Use>
CLIPAUG_INLINE void blur_lines(const Pairs& pairs, int lines, ptrdiff_t pitch, ptrdiff_t count,
                               Tap tap, Use use) {
  constexpr int N = kLanes<int16_t>;
  const int16_t *before[kMaxPairedRadius + 1], *after[kMaxPairedRadius + 1];
  for (int k = 0; k <= pairs.radius; ++k) before[k] = tap(-k), after[k] = tap(k);
  for (ptrdiff_t line = 0; line < lines; ++line)
    for (ptrdiff_t x = 0, at = line * pitch; x < count; x += kBlurVectors * N) {
      Shorts sums[kBlurVectors] = {};
      for (int k = 0; k <= pairs.radius; ++k) {
        const int16_t *one = before[k] + at + x, *other = after[k] + at + x;
        for (int v = 0; v < kBlurVectors; ++v)
          sums[v] += multiply_q15(load<int16_t>(one + v * N) + load<int16_t>(other + v * N),
                                  Shorts{} + pairs.weights[k]);
      }
      for (int v = 0; v < kBlurVectors; ++v) use(line * count + x + v * N, sums[v]);
    }
}

inline void blur_bytes(const Pass& pass, const Frame& frame, int first, int end) {
  constexpr int N = kLanes<int16_t>, kCentre = 255 * 64;
  const int down = pass.down.radius, across = pass.across.radius, side = 2 * down + 1;
  const int count = pass.columns, wider = count + 2 * across, channels = pass.source_channels;
  const ptrdiff_t pitch = round_up(count, kBlurVectors * N),
                  wide_pitch = pitch + round_up(2 * across, N);
  const ptrdiff_t size = channels * pitch;
  int16_t* ring = scratch_of<int16_t>(Scratch::Rows, side * size);
  int16_t* levels = scratch_of<int16_t>(Scratch::Columns, channels * wide_pitch);
  int16_t* results = scratch_of<int16_t>(Scratch::Results, size);
  uint8_t* bytes = scratch_of<uint8_t>(Scratch::Gathered, channels * wide_pitch);

  // The taps start `down` lines early.
  for (int tap = first, newest = 0; tap < end + 2 * down;
       ++tap, newest = newest + 1 < side ? newest + 1 : 0) {
    const uint8_t* in = source_line<uint8_t>(pass, frame.source, tap);
    for (int c = 0; c < channels; ++c)
      gather_plane(pass, in + c * pass.row.source.channel_stride, wider, bytes + c * wide_pitch);
    for (ptrdiff_t at = 0; at < channels * wide_pitch; at += N)
      store(levels + at, load_bytes_as_shorts(bytes + at) * 128 - kCentre);
    blur_lines(
        pass.across, channels, wide_pitch, pitch, [=](int k) { return levels + across + k; },
        [out = ring + newest * size](ptrdiff_t x, Shorts sum) { store(out + x, sum); });
    if (tap < first + 2 * down) continue;
    const auto held = [&](int k) {
      const int slot = newest - down + k;
      return ring + (slot < 0 ? slot + side : slot) * size;
    };
    blur_lines(pass.down, 1, 0, size, held,
               [=](ptrdiff_t x, Shorts sum) { store(results + x, (sum + (kCentre + 64)) >> 7); });
    finish_levels({pass, frame, tap - 2 * down, 0, count}, results, pitch);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
