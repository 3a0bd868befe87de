// The kernel for stages that resize or blur.
//
// It works on tiles of one vector's worth of output lines. The vertical pass runs along the
// source lines as they lie in memory. The tile is then transposed, so that the horizontal pass
// is also whole vectors times broadcast weights, and transposed back. Scale, flips, borders,
// channel count and packed or planar memory are all only a matter of which vector is read.
#pragma once

#include "filters.h"
#include "finish.h"
#include "lookahead.h"

namespace clipaug::CLIPAUG_ISA {

template <class Filter>
class Resampler {
  using Source = typename Filter::Source;
  using Value = typename Filter::Value;
  using Weight = typename Filter::Weight;
  static constexpr int N = Filter::N;
  static constexpr bool kFixed = std::is_same_v<Filter, FixedFilter>;
  // Elements across a tile: few enough that its buffers stay in a small L2 cache.
  static constexpr ptrdiff_t kTileElements = 4096;

 public:
  Resampler(const Pass& pass, const Frame& frame)
      : pass_(pass),
        frame_(frame),
        channels_(pass.source_channels),
        packed_bytes_(kFixed && only_moves(pass) && pass.row.target.x_stride != 1) {}

  void run(int first, int end) {
    const Source* source = reinterpret_cast<const Source*>(frame_.source);
    const int strip = strip_width();
    for (int y = first; y < end; y += N) {
      const int lines = smaller(N, end - y);
      for (int x = 0; x < pass_.x.size; x += strip) {
        const int count = smaller(strip, pass_.x.size - x);
        find_span(x, count);
        look_ahead(y + lines, lines, count);
        filter_down(source, y, lines);
        filter_across(x, count);
        for (int line = 0; line < lines; ++line) {
          write(line, {pass_, frame_, y + line, x, count});
          ahead_.advance(write_work(count));
        }
      }
    }
  }

 private:
  int strip_width() const {
    const int64_t shrink = larger<int64_t>(pass_.row.x.length / pass_.row.x.resized, 1);
    const ptrdiff_t elements = channels_ * pass_.x.size * shrink;
    const ptrdiff_t strips = (elements + kTileElements - 1) / kTileElements;
    return static_cast<int>(round_up((pass_.x.size + strips - 1) / strips, N));
  }

  // Works out which source elements a strip needs, and where they will lie among the columns.
  void find_span(int x, int count) {
    const Taps& taps = pass_.x;
    int low = taps.first[x], high = low;
    for (int i = x; i < x + count; ++i) {
      const int last = taps.first[i] + (taps.count[i] - 1) * taps.direction;
      low = smaller(low, smaller(taps.first[i], last));
      high = larger(high, larger(taps.first[i], last));
    }
    const ptrdiff_t pixel = pass_.row.source.x_stride, channel = pass_.row.source.channel_stride;
    const ptrdiff_t pixel_size = larger(pixel, -pixel);
    const ptrdiff_t pixel_used = larger(channel, -channel) * (channels_ - 1) + 1;
    const bool packed = pixel_used <= pixel_size && pixel_size <= channels_ + 1;
    // Either one stretch of memory holds all channels, or each channel is a plane.
    const ptrdiff_t first_pixel = pixel < 0 ? high : low;
    const ptrdiff_t first_channel = packed && channel < 0 ? channels_ - 1 : 0;
    planes_ = packed ? 1 : channels_;
    span_start_ = first_pixel * pixel + first_channel * channel;
    span_stride_ = packed ? 1 : pixel_size;
    span_count_ = packed ? (high - low) * pixel_size + pixel_used : high - low + 1;
    plane_pitch_ = round_up(span_count_, Filter::kBlock);
    pixel_step_ = packed ? pixel : pixel < 0 ? -1 : 1;
    channel_step_ = packed ? channel : plane_pitch_;
    column_zero_ = -first_pixel * pixel_step_ - first_channel * channel_step_;
  }

  // Rough counts of vector operations, by which fetching is spread over a tile.
  static constexpr int kTransposeWork = 5 * N;
  ptrdiff_t down_work(ptrdiff_t elements) const {
    return elements * (4 * pass_.y.width + kTransposeWork / N);
  }
  ptrdiff_t across_work() const {
    return channels_ * (N * (2 * pass_.x.width + 4) + kTransposeWork);
  }
  ptrdiff_t write_work(int count) const { return channels_ * count * 16 / N; }

  // Aims at the same strip of the tile from line `y` on, or else of the next frame's first.
  void look_ahead(int y, int lines, int count) {
    const View& from = pass_.row.source;
    const Taps& taps = pass_.y;
    const uint8_t* frame = y < pass_.lines ? frame_.source : frame_.next_source;
    if (!frame || span_stride_ != 1) return ahead_.start({}, 1);
    if (y == pass_.lines) y = 0;
    const auto last_of = [&](int at) {
      return taps.first[at] + (taps.count[at] - 1) * taps.direction;
    };
    const int end = smaller(y + N, pass_.lines) - 1;
    const int low =
        smaller(smaller(taps.first[y], last_of(y)), smaller(taps.first[end], last_of(end)));
    const int high =
        larger(larger(taps.first[y], last_of(y)), larger(taps.first[end], last_of(end)));
    // Without antialiasing, a strong reduction reads few of those lines.
    if (high - low >= 2 * N * taps.width) return ahead_.start({}, 1);
    constexpr ptrdiff_t kSize = sizeof(Source);
    const ptrdiff_t work = planes_ * down_work(span_count_) + (count + N - 1) / N * across_work() +
                           lines * write_work(count);
    ahead_.start({frame + (span_start_ + low * from.y_stride) * kSize, span_count_ * kSize,
                  high - low + 1, from.y_stride * kSize, planes_, from.channel_stride * kSize},
                 taps.width > 4 ? work * 3 / 2 : work);
  }

  void filter_down(const Source* source, int y, int lines) {
    const View& from = pass_.row.source;
    columns_ = scratch_of<Value>(Scratch::Columns, N * planes_ * plane_pitch_);
    for (ptrdiff_t plane = 0; plane < planes_; ++plane) {
      const Source* start = source + span_start_ + plane * from.channel_stride;
      Filter::filter_down({start, span_stride_, span_count_, from.y_stride, pass_.y, y, lines},
                          columns_ + plane * plane_pitch_ * N,
                          [&](ptrdiff_t elements) { ahead_.advance(down_work(elements)); });
    }
  }

  // Filters `count` pixels of `Channels` channels into vectors of `block`.
  template <int Channels, class Width>
  CLIPAUG_INLINE void filter_block(int x, int count, ptrdiff_t first_channel, Width width,
                                   Value* __restrict block) const {
    const Taps taps = pass_.x;
    const ptrdiff_t pixel_step = pixel_step_ * N, channel_step = channel_step_ * N;
    const ptrdiff_t tap_step = taps.direction * pixel_step;
    const ptrdiff_t zero = column_zero_ * N + first_channel * channel_step;
    const ptrdiff_t out_pixel = packed_bytes_ ? channels_ * N : N;
    const ptrdiff_t out_channel = packed_bytes_ ? N : N * N;
    const Value* columns = columns_;
    const Weight* weights = static_cast<const Weight*>(taps.weights) + ptrdiff_t{x} * width;
    block += first_channel * out_channel;
    for (int i = x; i < x + count; ++i, weights += width, block += out_pixel) {
      const Value* in = columns + (zero + taps.first[i] * pixel_step);
      typename Filter::Values sums[Channels] = {};
      for (ptrdiff_t k = 0; k < (kFixed ? width : taps.count[i]); ++k)
        for (int c = 0; c < Channels; ++c)
          sums[c] += Filter::weigh(load<Value>(in + k * tap_step + c * channel_step), weights[k]);
      for (int c = 0; c < Channels; ++c) store(block + c * out_channel, Filter::result(sums[c]));
    }
  }

  void filter_across(int x, int count) {
    result_plane_ = round_up(count, N);
    result_pitch_ = pitch_for<Value>(channels_ * result_plane_);
    results_ = scratch_of<Value>(Scratch::Results, N * result_pitch_);
    Value* block = scratch_of<Value>(Scratch::Block, channels_ * N * N);
    for (int done = 0; done < count; done += N) {
      const int pixels = smaller(N, count - done);
      ptrdiff_t c = 0;
      for (; c + 3 <= channels_; c += 3) {
        auto filter = [&](auto width) { filter_block<3>(x + done, pixels, c, width, block); };
        if constexpr (kFixed)
          with_constant<2, 3, 4, 5, 6, 7, 8>(pass_.x.width, filter);
        else
          filter(pass_.x.width);
      }
      for (; c < channels_; ++c) filter_block<1>(x + done, pixels, c, pass_.x.width, block);
      for (ptrdiff_t square = 0; square < channels_; ++square) {
        const ptrdiff_t at =
            packed_bytes_ ? done * channels_ + square * N : square * result_plane_ + done;
        transpose(block + square * N * N, N, results_ + at, result_pitch_);
      }
      ahead_.advance(across_work());
    }
  }

  void write(int index, const Line& line) const {
    const Value* values = results_ + index * result_pitch_;
    if constexpr (!kFixed)
      finish(line, values, result_plane_);
    else if (packed_bytes_)
      store_levels(line.target<uint8_t>(), values, static_cast<int>(line.count * channels_));
    else
      finish_levels(line, values, result_plane_);
  }

  const Pass& pass_;
  const Frame& frame_;
  const ptrdiff_t channels_;
  // Packed uint8 output needs no planes, so pixels are filtered straight into their order.
  const bool packed_bytes_;

  // Source pixel x of channel c is column column_zero_ + x * pixel_step_ + c * channel_step_.
  ptrdiff_t planes_ = 0, plane_pitch_ = 0, span_start_ = 0, span_stride_ = 0, span_count_ = 0;
  ptrdiff_t column_zero_ = 0, pixel_step_ = 0, channel_step_ = 0;
  Lookahead ahead_;
  Value* columns_ = nullptr;
  Value* results_ = nullptr;
  ptrdiff_t result_plane_ = 0, result_pitch_ = 0;
};

}  // namespace clipaug::CLIPAUG_ISA
