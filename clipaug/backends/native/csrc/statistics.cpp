#include "statistics.h"

#include <algorithm>
#include <cmath>

namespace clipaug {
namespace {

void merge(Statistic statistic, double* into, const double* other) {
  if (statistic == Statistic::Range) {
    into[0] = std::min(into[0], other[0]);
    into[1] = std::max(into[1], other[1]);
    return;
  }
  for (int at = 0; at < words_of(statistic); ++at) into[at] += other[at];
}

void counts_to_table(double* words, double pixels) {
  // The brightest level that occurs is left out, so that it maps to about 255.
  int brightest = 255;
  while (brightest > 0 && words[brightest] == 0) --brightest;
  const double step = std::floor((pixels - words[brightest]) / 255);
  double darker = 0;
  for (int level = 0; level < 256; ++level) {
    const double count = words[level];
    words[level] =
        step > 0 ? std::min(std::floor((darker + std::floor(step / 2)) / step), 255.0) : level;
    darker += count;
  }
}

// As in OpenCV, the excess over `most` is spread over all levels, and the rest over evenly spaced
// ones.
void counts_to_limited_table(double* words, int64_t pixels, int64_t most) {
  int64_t excess = 0, darker = 0;
  for (int level = 0; level < 256; ++level)
    excess += std::max<int64_t>(static_cast<int64_t>(words[level]) - most, 0);
  int64_t left = excess % 256, next = 0;
  const int64_t step = 256 / std::max<int64_t>(left, 1);
  const auto scale = static_cast<float>(255.0 / static_cast<double>(pixels));
  for (int level = 0; level < 256; ++level) {
    darker += std::min(static_cast<int64_t>(words[level]), most) + excess / 256;
    if (level == next && left > 0) ++darker, --left, next += step;
    words[level] = static_cast<float>(darker) * scale + 0x1p23f - 0x1p23f;
  }
}

void finish(Statistic statistic, double* words, double pixels, double top) {
  if (statistic == Statistic::Mean) {
    words[0] /= pixels;
  } else if (statistic == Statistic::Range) {
    const double least = words[0], most = words[1];
    words[0] = most > least ? -least : 0;
    words[1] = most > least ? top / (most - least) : 1;
  } else {
    counts_to_table(words, pixels);
  }
}

}  // namespace

void finish_statistics(const Pass& pass, double* statistics) {
  const Row& row = pass.row;
  const auto statistic = static_cast<Statistic>(static_cast<int>(pass.parameters[0]));
  const int64_t together = pass.parameters[1] != 0 ? row.frames : 1, size = words_of(statistic);
  const auto pixels = static_cast<double>(together * row.y.size * row.x.size);
  statistics += row.statistics_at + static_cast<int64_t>(pass.parameters[2]);
  if (statistic == Statistic::Tiles) {
    const auto tiles = static_cast<int64_t>(pass.parameters[4] * pass.parameters[5]);
    for (int64_t frame = 0; frame < row.frames; ++frame)
      for (int64_t tile = 0; tile < tiles; ++tile)
        counts_to_limited_table(statistics + frame * row.statistics_stride + 256 * tile,
                                row.y.size * row.x.size / tiles,
                                static_cast<int64_t>(pass.parameters[6]));
    return;
  }
  for (int64_t first = 0; first < row.frames; first += together) {
    for (int channel = 0; channel < pass.channels; ++channel) {
      const auto words = [&](int64_t frame) {
        return statistics + (first + frame) * row.statistics_stride + channel * size;
      };
      for (int64_t frame = 1; frame < together; ++frame) merge(statistic, words(0), words(frame));
      finish(statistic, words(0), pixels, pass.parameters[3]);
      for (int64_t frame = 1; frame < together; ++frame) std::copy_n(words(0), size, words(frame));
    }
  }
}

}  // namespace clipaug
