// Byte shuffles that gather a line whose pixels lie at uneven steps, as after a nearest resize.
#pragma once

#include <vector>

#include "kernel.h"

namespace clipaug {

class PickTable {
 public:
  // Pixel i is `size` bytes, from taps.first[i] * stride bytes into the source line.
  PickTable(const Taps& taps, int64_t stride, int64_t size);
  PickTable() = default;

  // With no pieces if shuffles would not pay.
  Picks picks() const { return {pieces_, bytes_, starts_.data(), indices_.data()}; }

 private:
  int pieces_ = 0, bytes_ = 0;
  std::vector<int32_t> starts_;
  std::vector<uint8_t> indices_;
};

}  // namespace clipaug
