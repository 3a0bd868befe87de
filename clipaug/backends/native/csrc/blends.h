// The kernels that blend a pixel with a few others at whole positions: sharpening and mixing.
#pragma once

#include "bytewise.h"

namespace clipaug::CLIPAUG_ISA {

template <class T, class Real>
void sharpen_lines(const Pass& pass, const Frame& frame, int first, int end) {
  const int count = pass.columns, wider = count + 2, channels = pass.source_channels;
  const ptrdiff_t pitch = round_up(wider, kPadding), size = channels * pitch;
  Real* ring = scratch_of<Real>(Scratch::Rows, 3 * size);
  Real* __restrict sums = scratch_of<Real>(Scratch::Columns, pitch);
  Real* __restrict results = scratch_of<Real>(Scratch::Results, size);
  const Real strength = static_cast<Real>(1 - pass.parameters[0]);
  const double inner[] = {1, static_cast<double>(pass.row.y.length - 1), 1,
                          static_cast<double>(pass.row.x.length - 1)};

  // The taps start one line early, so output line y lies between their lines y and y + 2.
  for (int tap = first; tap < end + 2; ++tap) {
    const Planes<T> planes =
        gather_planes(pass, source_line<T>(pass, frame.source, tap), wider, Scratch::Gathered);
    for (int c = 0; c < channels; ++c) {
      Real* __restrict loaded = ring + tap % 3 * size + c * pitch;
      widen_line(planes.first + c * planes.pitch, wider, loaded);
    }
    if (tap < first + 2) continue;
    const Line line{pass, frame, tap - 2, 0, count};
    const Span span = line.inside(inner);
    for (int c = 0; c < channels; ++c) {
      const auto held = [&](int back) { return ring + (tap - back) % 3 * size + c * pitch; };
      const Real *above = held(2), *middle = held(1), *below = held(0);
      // Mirrored neighbours are added first, which makes the sums the same when flipped.
      for (int i = 0; i < wider; ++i) sums[i] = above[i] + below[i] + middle[i];
      Real* __restrict out = results + c * pitch;
      for (int i = 0; i < count; ++i) {
        const Real own = middle[i + 1];
        const Real smooth = (sums[i] + sums[i + 2] + sums[i + 1] + own * 4) * Real(1.0 / 13);
        out[i] = i >= span.first && i < span.end ? own + (smooth - own) * strength : own;
      }
    }
    finish(line, results, pitch);
  }
}

// Levels are Q4 here. The filter adds strength / 13 of the nine pixels' sum less nine of the
// middle.
inline void sharpen_bytes(const Pass& pass, const Frame& frame, int first, int end) {
  constexpr int N = kLanes<int16_t>;
  const int count = pass.columns, wider = count + 2, channels = pass.source_channels;
  const ptrdiff_t pitch = round_up(count, N) + N, size = channels * pitch;
  uint8_t* ring = scratch_of<uint8_t>(Scratch::Rows, 3 * size);
  int16_t* __restrict sums = scratch_of<int16_t>(Scratch::Columns, pitch);
  uint8_t* __restrict results = scratch_of<uint8_t>(Scratch::Results, size);
  const auto share = static_cast<int16_t>(nearest<double>((1 - pass.parameters[0]) / 13 * 0x1p15));
  const Shorts gain = Shorts{} + share;
  const double inner[] = {1, static_cast<double>(pass.row.y.length - 1), 1,
                          static_cast<double>(pass.row.x.length - 1)};
  const ByteFinisher finisher(pass, frame, ptrdiff_t{end - first} * count);

  for (int tap = first; tap < end + 2; ++tap) {
    const uint8_t* in = source_line<uint8_t>(pass, frame.source, tap);
    for (int c = 0; c < channels; ++c)
      gather_plane(pass, in + c * pass.row.source.channel_stride, wider,
                   ring + tap % 3 * size + c * pitch);
    if (tap < first + 2) continue;
    const Span span = Line{pass, frame, tap - 2, 0, count}.inside(inner);
    for (int c = 0; c < channels; ++c) {
      const auto held = [&](int back) { return ring + (tap - back) % 3 * size + c * pitch; };
      const uint8_t *above = held(2), *middle = held(1), *below = held(0);
      for (int i = 0; i < pitch; i += N)
        store(sums + i, load_bytes_as_shorts(above + i) + load_bytes_as_shorts(middle + i) +
                            load_bytes_as_shorts(below + i));
      uint8_t* out = results + c * pitch;
      for (int i = 0; i < count; i += N) {
        const Shorts own = load_bytes_as_shorts(middle + i + 1);
        const Shorts nine =
            load<int16_t>(sums + i) + load<int16_t>(sums + i + 1) + load<int16_t>(sums + i + 2);
        const Shorts change = multiply_q15((nine - own * 9) * 16, gain);
        store_bytes(out + i, (own * 16 + 8 + change) >> 4);
      }
      for (int i = 0; i < span.first; ++i) out[i] = middle[i + 1];
      for (int i = span.end; i < count; ++i) out[i] = middle[i + 1];
    }
    finisher(frame, tap - 2, 0, count, {results, pitch});
  }
}

template <class T, class Real>
void mix_lines(const Pass& pass, const Frame& frame, int first, int end) {
  const int count = pass.columns;
  const ptrdiff_t pitch = round_up(count, kPadding);
  const Real weight = static_cast<Real>(pass.parameters[0]);
  const Real rest = static_cast<Real>(1 - pass.parameters[0]);
  Real* results = scratch_of<Real>(Scratch::Results, pass.source_channels * pitch);
  for (int y = first; y < end; ++y) {
    const Line line{pass, frame, y, 0, count};
    const Span span = line.inside(pass.parameters + 1);
    const auto planes_of = [&](const uint8_t* source, Scratch slot) {
      return gather_planes(pass, source_line<T>(pass, source, y), count, slot);
    };
    const Planes<T> owns = planes_of(frame.source, Scratch::Gathered);
    const Planes<T> others =
        span.first < span.end ? planes_of(frame.partner, Scratch::Partner) : owns;
    for (int c = 0; c < pass.source_channels; ++c) {
      const T *own = owns.first + c * owns.pitch, *other = others.first + c * others.pitch;
      Real* __restrict out = results + c * pitch;
      widen_line(own, count, out);
      for (int i = span.first; i < span.end; ++i) {
        const Real taken = widen<Real>(other[i]);
        out[i] = weight == 0 ? taken : out[i] * weight + taken * rest;
      }
    }
    finish(line, results, pitch);
  }
}

}  // namespace clipaug::CLIPAUG_ISA
