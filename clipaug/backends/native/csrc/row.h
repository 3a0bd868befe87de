// The table that describes a stage. It mirrors clipaug/backends/table.py word for word.
#pragma once

#include <cstdint>

namespace clipaug {

enum class Dtype : int64_t { UInt8, UInt16, Int16, Float16, BFloat16, Float32, Float64 };
enum class Filter : int64_t {
  None,
  Nearest,
  NearestExact,
  Bilinear,
  Bicubic,
  BilinearAntialiased,
  BicubicAntialiased,
  Lanczos,
  Area
};
enum class Border : int64_t { None, Constant, Edge, Reflect, Symmetric };
// See clipaug/plan/stage.py and clipaug/plan/program.py for parameters and operands.
enum class Kernel : int64_t { Resample, Warp, Convolve, Sharpen, Mix, Reduce, Filter, Median };
enum class Statistic : int64_t { Mean, Range, Histogram, Tiles };
enum class Opcode : int64_t {
  Round,
  Truncate,
  Affine,
  Fill,
  Clamp,
  Invert,
  Grey,
  Hue,
  Power,
  Pick,
  Posterize,
  Solarize,
  Lift,
  Erase,
  Noise,
  Contrast,
  Stretch,
  Table,
  Occlude,
  Tiles,
  Matrix,
  Lookup,
  Gain,
  Tint
};

// See Axis in clipaug/plan/axis.py.
struct Axis {
  int64_t origin, direction, length, resized, start, step, kept, offset, size;
};

// Frames in memory. The address is in bytes, the strides in elements.
struct View {
  int64_t address;
  Dtype dtype;
  int64_t frame_stride, channel_stride, y_stride, x_stride;
};

// If `frames` is not 0, the target is laid out as the rows of ToPatches. The patches of each run of
// that many frames take the memory that those frames would, as contiguous planes.
struct Patches {
  int64_t first_frame;  // the number in its clip of the row's first frame
  int64_t frames, height, width, merge;
};

struct Row {
  View source;
  int64_t source_height, source_width;
  int64_t frames;
  int64_t offsets_at;      // in the data: each source frame's byte offset. -1 means frame_stride.
  int64_t partner_offset;  // in bytes, from each source frame to the one that it is mixed with
  int64_t source_channels, channels;
  Kernel kernel;
  Filter filter;
  Border border;
  int64_t parameters_at;  // in the data: a count, then doubles
  int64_t program_at;     // in the data: a count, then (opcode, channels, count, doubles...) each
  int64_t statistics_at, statistics_stride;
  Axis y, x;
  View target;
  Patches patches;
};

constexpr int64_t words_of(Statistic statistic) {
  return statistic == Statistic::Mean ? 1 : statistic == Statistic::Range ? 2 : 256;
}

constexpr int64_t size_of(Dtype dtype) {
  constexpr int64_t sizes[] = {1, 2, 2, 2, 2, 4, 8};
  return sizes[static_cast<int64_t>(dtype)];
}

}  // namespace clipaug
