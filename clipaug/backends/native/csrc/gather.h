// Reading whole source pixels in the order of the output.
#pragma once

#include "line.h"
#include "shuffles.h"

namespace clipaug::CLIPAUG_ISA {

// Where the picks for bytes that are Step apart lie in one 16-byte piece of their span.
template <int Step>
struct Spread {
  static constexpr int kPieces = Step < 0 ? -Step : Step, kSpan = (kGroupBytes - 1) * kPieces + 1;
  // The last piece steps back, so that nothing past the last byte is read.
  static constexpr int start(int piece) {
    return piece < kPieces - 1 ? piece * kGroupBytes : kSpan - kGroupBytes;
  }
  static constexpr uint8_t pick(int piece, int lane) {
    const int at = (Step > 0 ? lane : kGroupBytes - 1 - lane) * kPieces;
    return at / kGroupBytes == piece ? at - start(piece) : kNoByte;
  }
  template <size_t... I>
  static CLIPAUG_INLINE Bytes load(const uint8_t* in, std::index_sequence<I...>) {
    const uint8_t* lowest = Step > 0 ? in : in - (kSpan - 1);
    Bytes bytes{};
#pragma GCC unroll 4
    for (int piece = 0; piece < kPieces; ++piece)
      bytes |= pick_bytes(
          load_groups([&](int g) { return lowest + g * kGroupBytes * Step + start(piece); }),
          Bytes{pick(piece, I % kGroupBytes)...});
    return bytes;
  }
};

template <class T>
constexpr bool kSpreads = kPicksBytes && sizeof(T) == 1;

// out[i] = in[i * step]
template <class T, class Step>
CLIPAUG_INLINE void gather_blocks(const T* __restrict in, Step step, int count, T* __restrict out) {
  constexpr int kBlock = kLanes<T>;
  if (count < kBlock) {
    for (ptrdiff_t i = 0; i < count; ++i) out[i] = in[i * step];
    return;
  }
  for_each_vector<T>(count, [&](ptrdiff_t at) {
    if constexpr (std::is_same_v<Step, std::integral_constant<int, 1>>) {
      store(out + at, load<uint8_t>(in + at));
    } else if constexpr (std::is_same_v<Step, std::integral_constant<int, -1>>) {
      store(out + at, reversed<sizeof(T)>(load<uint8_t>(in - at - (kBlock - 1))));
    } else if constexpr (kSpreads<T> && !std::is_integral_v<Step>) {
      store(out + at,
            Spread<Step::value>::load(in + at * step, std::make_index_sequence<kVectorBytes>()));
    } else {
#pragma GCC unroll 1
      for (ptrdiff_t i = 0; i < kBlock; ++i) out[at + i] = in[(at + i) * step];
    }
  });
}

template <class T>
void gather_run(const T* __restrict in, ptrdiff_t stride, int count, T* __restrict out) {
  const auto gather = [&](auto step) { gather_blocks(in, step, count, out); };
  if constexpr (kSpreads<T>) return with_constant<1, -1, 3, 4, -3, -4>(stride, gather);
  if (stride == -3 || stride == -4) {
    // Compilers vectorise these strides only forwards.
    T* forwards = scratch_of<T>(Scratch::Reversed, count);
    gather_run(in + stride * (count - 1), -stride, count, forwards);
    return gather_run(forwards + count - 1, -1, count, out);
  }
  with_constant<1, -1, 3, 4>(stride, gather);
}

inline void pick_line(const Picks& picks, const void* line, void* target) {
  const auto* in = static_cast<const uint8_t*>(line);
  auto* out = static_cast<uint8_t*>(target);
  with_constant<1, 2, 3, 4>(picks.pieces, [=, picks = picks](auto pieces) {
    const int32_t* starts = picks.starts;
    const uint8_t* indices = picks.indices;
    for (int at = 0; at < picks.bytes; at += kPickedBytes, indices += pieces * kPickedBytes) {
      uint8_t* block = out + smaller(at, picks.bytes - kPickedBytes);
      for (int part = 0; part < kPickedBytes; part += kVectorBytes, starts += kGroups) {
        const uint8_t* groups[kGroups];
        for (int g = 0; g < kGroups; ++g) groups[g] = in + starts[g];
        Bytes bytes{};
        for (int piece = 0; piece < pieces; ++piece)
          bytes |= pick_bytes(load_groups([&](int g) { return groups[g] + piece * kGroupBytes; }),
                              load<uint8_t>(indices + piece * kPickedBytes + part));
        store(block + part, bytes);
      }
    }
  });
}

inline bool is_straight(const Pass& pass) { return pass.run_count == 1 && pass.runs[0].step == 1; }

// `count` pixels of one channel of the source line at `in`. They may run on into the next lines
// if the pass is flat.
template <class T>
void gather_plane(const Pass& pass, const T* in, int count, T* __restrict out) {
  const ptrdiff_t stride = pass.row.source.x_stride;
  if (is_straight(pass)) return gather_run(in + pass.runs[0].first * stride, stride, count, out);
  if (kPicksBytes && pass.picks.pieces && !pass.picks_pixels) return pick_line(pass.picks, in, out);
  if (!pass.runs) {
    const int32_t* first = pass.x.first;
    for (int i = 0; i < count; ++i) out[i] = in[first[i] * stride];
    return;
  }
  for (const Run* run = pass.runs; run < pass.runs + pass.run_count; out += run->count, ++run)
    gather_run(in + run->first * stride, run->step * stride, run->count, out);
}

template <class T>
const T* source_line(const Pass& pass, const uint8_t* frame, int y) {
  return reinterpret_cast<const T*>(frame) + pass.y.first[y] * pass.row.source.y_stride;
}

// Asks for a line that comes soon after `y`. The processor does not foresee which one that is.
template <class T>
CLIPAUG_INLINE void fetch_ahead(const Pass& pass, const Frame& frame, int y) {
  constexpr int kLinesAhead = 4;
  const View& from = pass.row.source;
  if ((y += kLinesAhead) >= pass.y.size || pass.y.first[y] == pass.y.first[y - 1]) return;
  const T* line = source_line<T>(pass, frame.source, y) + pass.read[0];
  const ptrdiff_t bytes = (pass.read[1] - pass.read[0] + 1) * ptrdiff_t{sizeof(T)};
  if (bytes > ptrdiff_t{kCacheLineBytes} * pass.x.size) return;  // it reads little of that
  const int planes =
      from.channel_stride == 1 || from.channel_stride == -1 ? 1 : pass.source_channels;
  for (int c = 0; c < planes; ++c)
    for (ptrdiff_t at = 0; at < bytes + kCacheLineBytes; at += kCacheLineBytes)
      __builtin_prefetch(address_after(line + c * from.channel_stride, at), 0, 2);
}

template <class T>
struct Planes {
  const T* first;
  ptrdiff_t pitch;
};

// All channels of a line: where they lie if they are planes already, or else in `slot`.
template <class T>
Planes<T> gather_planes(const Pass& pass, const T* in, int count, Scratch slot) {
  const View& from = pass.row.source;
  if (is_straight(pass) && from.x_stride == 1)
    return {in + pass.runs[0].first, from.channel_stride};
  T* planes = scratch_of<T>(slot, ptrdiff_t{pass.source_channels} * count);
  for (ptrdiff_t c = 0; c < pass.source_channels; ++c)
    gather_plane(pass, in + c * from.channel_stride, count, planes + c * count);
  return {planes, count};
}

// Calls `use` for lines [first, end). A flat pass takes as many at once as stay in the L1 cache.
template <class Use>
CLIPAUG_INLINE void for_each_line(const Pass& pass, const Frame& frame, int first, int end,
                                  int pixels, Use use) {
  const int step = pass.flat ? larger(pixels / pass.columns, 1) : 1;
  for (int y = first; y < end; y += step)
    use(Line{pass, frame, y, 0, pass.columns * smaller(step, end - y)});
}

constexpr int kFloatPixels = 1536;

}  // namespace clipaug::CLIPAUG_ISA
