// The kernel that warps uint8, in the resampler's fixed point: Q8 as loaded, Q7 after blending
// down and Q6 after blending across. It takes a tile of places through all frames in turn.
#pragma once

#include "bytewise.h"
#include "warp_places.h"

namespace clipaug::CLIPAUG_ISA {

template <int K>
class ByteWarper {
  static constexpr int N = Place<K>::N, kPairs = Place<K>::kPairs;
  // A tile's places and the source that they read stay in a small L2 cache.
  static constexpr int kTileLines = 16, kTileColumns = 512;

 public:
  ByteWarper(const Pass& pass, Frames frames)
      : pass_(pass), frames_(frames), from_(pass.row.source) {}

  void run(int first, int end) const {
    const int strips = (pass_.columns + kTileColumns - 1) / kTileColumns;
    const int pitch = static_cast<int>(round_up((pass_.columns + strips - 1) / strips, N));
    auto* places = scratch_of<Place<K>>(Scratch::Columns, kTileLines * pitch / N);
    auto* results = scratch_of<uint8_t>(Scratch::Results, ptrdiff_t{pass_.source_channels} * pitch);
    const PlaceFinder<K> finder(pass_);
    // Statistics differ from frame to frame, so tables made from them could not serve all.
    const ptrdiff_t pixels = ptrdiff_t{end - first} * pass_.columns * frames_.count;
    const ByteFinisher finisher(pass_, *frames_.first, uses_statistics(pass_.program) ? 0 : pixels);
    for (int top = first; top < end; top += kTileLines) {
      const int lines = smaller(kTileLines, end - top);
      for (int x = 0; x < pass_.columns; x += pitch) {
        const int count = smaller(pitch, pass_.columns - x), vectors = (count + N - 1) / N;
        Window windows[kTileLines];
        for (int line = 0; line < lines; ++line)
          windows[line] = finder.find(top + line, x, vectors, places + line * vectors);
        for (int at = 0; at < frames_.count; ++at) {
          const Frame& frame = frames_.first[at];
          for (int line = 0; line < lines; ++line) {
            for (int c = 0; c < pass_.source_channels; ++c)
              sample(windows[line], places + line * vectors, vectors, c, frame,
                     results + ptrdiff_t{c} * pitch);
            finisher(frame, top + line, x, count, {results, pitch});
          }
        }
      }
    }
  }

 private:
  void sample(Window window, const Place<K>* places, int vectors, int channel, const Frame& frame,
              uint8_t* __restrict out) const {
    const uint8_t* plane = frame.source + channel * from_.channel_stride;
    const uint8_t* next_plane =
        frame.next_source ? frame.next_source + channel * from_.channel_stride : plane;
    const auto level = static_cast<int16_t>(narrow<uint8_t>(fill_of(pass_, channel)) * 128);
    const Shorts fill = Shorts{} + level;
    const ptrdiff_t y_stride = from_.y_stride, x_stride = from_.x_stride;
    const auto each = [&](auto lines, auto fetch) {
      for (int at = 0; at < vectors; ++at)
        store_bytes(out + at * N, blend(places[at], lines, fill, fetch));
    };
    if (!kPicksBytes || window.lines == 0) {
      return each(std::integral_constant<int, K>{}, [=](const Place<K>& place, int tap, int pair) {
        if (is_zero(place.down[tap]) ||
            is_zero(place.across[2 * pair] | place.across[2 * pair + (K > 1)]))
          return Bytes{};
        uint16_t pairs[N];
        for (int i = 0; i < N; ++i) {
          const uint8_t* in = plane + place.lines[tap][i] * y_stride;
          pairs[i] = in[place.pixels[2 * pair][i] * x_stride];
          if constexpr (K > 1) pairs[i] |= in[place.pixels[2 * pair + 1][i] * x_stride] << 8;
        }
        return (Bytes)load<uint16_t>(pairs);
      });
    }
    if constexpr (kPicksBytes) {
      with_constant<1, 2>(window.pieces, [&](auto pieces) {
        with_constant<K, K + 1, K + 2>(window.lines, [&](auto lines) {
          each(lines, [=](const Place<K>& place, int line, int pair) {
            const uint8_t* in = plane + line * y_stride;
            if (line == 0 && pair == 0) prefetch(next_plane, place.windows[0]);
            Bytes pairs{};
            for (int piece = 0; piece < pieces; ++piece)
              pairs |= pick_bytes(
                  load_groups([&](int g) { return in + place.windows[g] + piece * kGroupBytes; }),
                  place.picks[piece][pair]);
            return pairs;
          });
        });
      });
    }
  }

  static CLIPAUG_INLINE bool is_zero(Shorts weights) {
    uint64_t any = 0;
    for (int i = 0; i < kLanes<uint64_t>; ++i) any |= ((Vector<uint64_t>)weights)[i];
    return any == 0;
  }

  template <class Count, class Fetch>
  static CLIPAUG_INLINE Shorts blend(const Place<K>& place, Count lines, Shorts fill, Fetch fetch) {
    Shorts columns[K] = {};
    for (int line = 0; line < lines; ++line) {
#pragma GCC unroll 2
      for (int pair = 0; pair < kPairs; ++pair) {
        const auto pairs = (Vector<uint16_t>)fetch(place, line, pair) ^ 0x8080;
        columns[2 * pair] += multiply_q15((Shorts)(pairs << 8), place.down[line]);
        if constexpr (K > 1)
          columns[2 * pair + 1] += multiply_q15((Shorts)(pairs & 0xff00), place.down[line]);
      }
    }
    Shorts sum = place.centre + multiply_q15(fill, place.outside);
    for (int k = 0; k < K; ++k) sum += multiply_q15(columns[k], place.across[k]);
    return sum >> 6;
  }

  const Pass& pass_;
  const Frames frames_;
  const View from_;
};

}  // namespace clipaug::CLIPAUG_ISA
