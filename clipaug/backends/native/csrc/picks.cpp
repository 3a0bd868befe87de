#include "picks.h"

#include <algorithm>
#include <cstdlib>

namespace clipaug {

PickTable::PickTable(const Taps& taps, int64_t stride, int64_t size) {
  constexpr int kGroup = 16, kMostPieces = 12, kMostOffset = 1 << 28;
  const int64_t bytes = taps.size * size;
  if (bytes < kPickedBytes || bytes > kMostOffset || std::abs(stride) > kMostPieces * kGroup)
    return;
  const auto [least, most] = std::minmax_element(taps.first, taps.first + taps.size);
  if (*most * std::abs(stride) > kMostOffset) return;
  const int64_t low = std::min(*least * stride, *most * stride);
  const int64_t end = std::max(*least * stride, *most * stride) + size;

  // Where each byte comes from. The last block is that of the line's last bytes.
  const int64_t padded = (bytes + kPickedBytes - 1) / kPickedBytes * kPickedBytes;
  std::vector<int32_t> sources(padded);
  for (int64_t pixel = 0; pixel < taps.size; ++pixel)
    for (int64_t k = 0; k < size; ++k)
      sources[pixel * size + k] = static_cast<int32_t>(taps.first[pixel] * stride + k);
  if (padded > bytes)
    std::copy_backward(sources.begin() + (bytes - kPickedBytes), sources.begin() + bytes,
                       sources.end());

  int pieces = 1;
  for (auto group = sources.begin(); group < sources.end(); group += kGroup) {
    const auto [first, last] = std::minmax_element(group, group + kGroup);
    starts_.push_back(*first);
    pieces = std::max(pieces, (*last - *first) / kGroup + 1);
  }
  // A piece costs about as much as two elements that are moved by themselves.
  if (pieces > std::max<int64_t>(kMostPieces / size, 4) || pieces * kGroup > end - low) return;
  for (int32_t& start : starts_)
    start = std::min(start, static_cast<int32_t>(end) - pieces * kGroup);
  indices_.assign(padded * pieces, 0x80);
  for (int64_t at = 0; at < padded; ++at) {
    const int inside = sources[at] - starts_[at / kGroup];
    const int64_t block = at / kPickedBytes * pieces + inside / kGroup;
    indices_[block * kPickedBytes + at % kPickedBytes] = static_cast<uint8_t>(inside % kGroup);
  }
  pieces_ = pieces, bytes_ = static_cast<int>(bytes);
}

}  // namespace clipaug
