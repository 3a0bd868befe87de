#include "checks.h"

#include <cstring>
#include <stdexcept>
#include <string>
#include <utility>

namespace clipaug {
namespace {

constexpr int64_t kMaxSide = 1 << 16;
constexpr int64_t kMaxChannels = 1 << 16;
constexpr int64_t kMaxFrames = 1 << 20;
constexpr int64_t kMaxStride = int64_t{1} << 39;
constexpr int64_t kMaxAddress = int64_t{1} << 60;

template <class T>
bool within(T value, T low, T high) {
  return value >= low && value <= high;
}

bool is_side(int64_t value) { return within<int64_t>(value, 1, kMaxSide); }

void check_axis(const Axis& axis, const Row& row) {
  require(is_side(axis.length) && is_side(axis.resized) && is_side(axis.kept) && is_side(axis.size),
          "a size is out of range");
  require((axis.direction == 1 || axis.direction == -1) && (axis.step == 1 || axis.step == -1),
          "a direction is not 1 or -1");
  require(within(axis.origin, -2 * kMaxSide, 2 * kMaxSide) &&
              within(axis.offset, -2 * kMaxSide, 2 * kMaxSide),
          "an offset is out of range");
  require(within<int64_t>(axis.start, 0, axis.resized - 1) &&
              within<int64_t>(axis.start + axis.step * (axis.kept - 1), 0, axis.resized - 1),
          "the window lies outside the resized picture");
  require(row.filter != Filter::None || axis.length == axis.resized, "a resize has no filter");
  require(row.border == Border::None || row.kernel == Kernel::Resample ||
              (row.kernel == Kernel::Reduce && row.border == Border::Reflect),
          "a kernel has a border");
  require(row.border != Border::None || (axis.offset == 0 && axis.kept == axis.size),
          "a padded axis has no border");
}

void check_view(const View& view) {
  require(within(view.dtype, Dtype::UInt8, Dtype::Float64), "unknown dtype");
  require(within<int64_t>(view.address, 0, kMaxAddress), "an address is out of range");
  for (int64_t stride : {view.frame_stride, view.channel_stride, view.y_stride, view.x_stride})
    require(within(stride, -kMaxStride, kMaxStride), "a stride is out of range");
}

}  // namespace

void refuse(const char* problem) {
  throw std::invalid_argument(std::string("clipaug's native backend refused a stage: ") + problem);
}

void check_channels(int64_t count) {
  require(within<int64_t>(count, 1, kMaxChannels), "a channel count is out of range");
}

int64_t checked_integer(double value, int64_t low, int64_t high) {
  require(within(value, static_cast<double>(low), static_cast<double>(high)) &&
              static_cast<double>(static_cast<int64_t>(value)) == value,
          "an operand is not a whole number in its range");
  return static_cast<int64_t>(value);
}

void check_box(const double* box) {
  for (int at = 0; at < 4; ++at) checked_integer(box[at], -2 * kMaxSide, 2 * kMaxSide);
}

void check_slot(const Row& row, double slot, Statistic statistic, int64_t channels) {
  checked_integer(slot, 0, row.statistics_stride - words_of(statistic) * channels);
}

void check_tiles(const Row& row, double slot, const double* counts) {
  const int64_t tiles = checked_integer(counts[0], 1, 64) * checked_integer(counts[1], 1, 64);
  checked_integer(slot, 0, INT32_MAX / 2);
  check_slot(row, slot, Statistic::Tiles, tiles);
}

void check_row(const Row& row) {
  require(within(row.filter, Filter::None, Filter::Area), "unknown filter");
  require(within(row.border, Border::None, Border::Symmetric), "unknown border");
  require(within<int64_t>(row.frames, 1, kMaxFrames), "the frame count is out of range");
  require(within(row.kernel, Kernel::Resample, Kernel::Median), "unknown kernel");
  if (row.kernel == Kernel::Warp)
    require(within(row.filter, Filter::NearestExact, Filter::Bicubic), "no warp has this filter");
  else
    require(row.kernel == Kernel::Resample || row.filter == Filter::None, "a filter has no use");
  check_channels(row.source_channels);
  check_channels(row.channels);
  require(within(row.partner_offset, -kMaxAddress, kMaxAddress), "the partner is out of range");
  require(within<int64_t>(row.statistics_at, 0, kMaxAddress) &&
              within<int64_t>(row.statistics_stride, 0, kMaxStride),
          "the statistics are out of range");
  require(is_side(row.source_height) && is_side(row.source_width),
          "the source size is out of range");
  require(within<int64_t>(row.offsets_at, -1, kMaxAddress) &&
              within<int64_t>(row.parameters_at, 0, kMaxAddress) &&
              within<int64_t>(row.program_at, 0, kMaxAddress),
          "a position in the data is out of range");
  check_view(row.source);
  check_view(row.target);
  check_axis(row.y, row);
  check_axis(row.x, row);
  const View& target = row.target;
  require(row.kernel == Kernel::Reduce || target.x_stride == 1 ||
              (target.x_stride == row.channels && target.channel_stride == 1),
          "the target is neither planar nor packed");
}

uint8_t* Buffers::frame(const View& view, int64_t offset, int64_t channels, int64_t height,
                        int64_t width) {
  require(within(offset, -kMaxAddress, kMaxAddress), "a frame offset is out of range");
  const int64_t element = size_of(view.dtype), address = view.address + offset;
  int64_t low = address, high = address + element;
  for (auto [stride, count] : {std::pair{view.channel_stride, channels},
                               std::pair{view.y_stride, height}, std::pair{view.x_stride, width}})
    (stride < 0 ? low : high) += stride * (count - 1) * element;
  // Frames mostly come in the order of their buffers.
  for (size_t tried = 0; tried < buffers_.size(); ++tried) {
    const Buffer& buffer = buffers_[last_used_];
    if (low >= buffer.address && high <= buffer.address + buffer.size) {
      uint8_t* start = buffer.bytes + (address - buffer.address);
      require(reinterpret_cast<uintptr_t>(start) % element == 0, "a frame is not aligned");
      return start;
    }
    last_used_ = (last_used_ + 1) % buffers_.size();
  }
  refuse("a frame lies outside the buffers that were handed over");
}

int64_t Data::integer(int64_t at) const {
  require(at >= 0 && static_cast<uint64_t>(at) < size_, "a row points outside the data");
  int64_t word;
  std::memcpy(&word, bytes_ + at * 8, 8);
  return word;
}

const void* Data::array(double at, int64_t bytes) const {
  const char* first =
      bytes_ + 8 * checked_integer(at, 1, static_cast<int64_t>(size_) - (bytes + 7) / 8);
  require(reinterpret_cast<uintptr_t>(first) % 8 == 0, "an array is not aligned");
  return first;
}

std::vector<double> Data::reals(int64_t at) const {
  const int64_t count = integer(at);
  require(within<int64_t>(count, 0, static_cast<int64_t>(size_) - at - 1),
          "a list runs past the data");
  std::vector<double> values(count);
  if (count) std::memcpy(values.data(), bytes_ + (at + 1) * 8, count * 8);
  return values;
}

}  // namespace clipaug
