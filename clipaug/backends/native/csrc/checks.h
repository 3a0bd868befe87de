// Nothing in a table is trusted. A row that fails a check throws std::invalid_argument.
#pragma once

#include <cstddef>
#include <vector>

#include "row.h"

namespace clipaug {

[[noreturn]] void refuse(const char* problem);

inline void require(bool holds, const char* problem) {
  if (!holds) refuse(problem);
}

// Checks the fields of a row, within limits under which no later arithmetic overflows.
void check_row(const Row& row);

void check_channels(int64_t count);
int64_t checked_integer(double value, int64_t low, int64_t high);
void check_box(const double* box);
void check_tiles(const Row& row, double slot, const double* counts);
void check_slot(const Row& row, double slot, Statistic statistic, int64_t channels);

// Memory that rows may use. They refer to `bytes` as `address`.
struct Buffer {
  int64_t address;
  uint8_t* bytes;
  int64_t size;
};

class Buffers {
 public:
  void add(Buffer buffer) { buffers_.push_back(buffer); }
  // A frame that starts `offset` bytes from the view's address. All of it lies in one buffer.
  uint8_t* frame(const View& view, int64_t offset, int64_t channels, int64_t height, int64_t width);

 private:
  std::vector<Buffer> buffers_;
  size_t last_used_ = 0;
};

// The words that rows point into, for programs and frame offsets.
class Data {
 public:
  Data(const void* bytes, size_t size) : bytes_(static_cast<const char*>(bytes)), size_(size / 8) {}
  int64_t integer(int64_t at) const;
  // A count, then that many doubles.
  std::vector<double> reals(int64_t at) const;
  // So many bare bytes, aligned for doubles. They last as long as the call.
  const void* array(double at, int64_t bytes) const;

 private:
  const char* bytes_;
  size_t size_;
};

}  // namespace clipaug
