#include "patches.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

namespace clipaug {
namespace {

constexpr int kBandLines = 32;  // the tallest tile

// `bytes` is the size of one line of a patch.
template <class Size>
void cut_up(const Row& row, const Frame& frame, const uint8_t* band, int first, int end,
            Size bytes) {
  const auto [first_frame, frames, height, width, merge] = row.patches;
  const int64_t across = row.x.size / width, pitch = across * bytes;
  const int64_t plane = height * bytes, patch = row.channels * frames * plane;
  uint8_t* const target = frame.target + (first_frame + frame.number) % frames * plane;
  for (int64_t top = first, bottom; top < end; top = bottom) {
    const int64_t down = top / height;
    bottom = std::min<int64_t>((down + 1) * height, end);
    for (int64_t x = 0; x < across; ++x) {
      const int64_t number =
          down / merge * merge * across + (x / merge * merge + down % merge) * merge + x % merge;
      for (int64_t c = 0; c < row.channels; ++c) {
        const uint8_t* in = band + (c * kBandLines + top - first) * pitch + x * bytes;
        uint8_t* out = target + number * patch + c * frames * plane + top % height * bytes;
        for (int64_t y = 0; y < bottom - top; ++y)
          std::memcpy(out + y * bytes, in + y * pitch, bytes);
      }
    }
  }
}

}  // namespace

void check_patches(const Row& row) {
  const auto [first_frame, frames, height, width, merge] = row.patches;
  for (int64_t size : {frames, height, width, merge})
    require(size >= 1 && size <= 1 << 16, "a patch's size is out of range");
  require(first_frame >= 0 && first_frame <= INT32_MAX, "a patch's frame is out of range");
  require(row.y.size % (merge * height) == 0 && row.x.size % (merge * width) == 0,
          "the patches do not fit");
  const View& to = row.target;
  require(to.x_stride == 1 && to.y_stride == row.x.size &&
              to.channel_stride == row.y.size * row.x.size &&
              to.frame_stride == row.channels * to.channel_stride,
          "a target of patches is not contiguous");
  require(row.kernel != Kernel::Reduce && row.border != Border::Constant,
          "this stage cannot write patches");
}

uint8_t* find_patches(const Row& row, Buffers& targets, int64_t number) {
  const int64_t first = number - (row.patches.first_frame + number) % row.patches.frames;
  return targets.frame(row.target, first * row.target.frame_stride * size_of(row.target.dtype),
                       row.patches.frames * row.channels, row.y.size, row.x.size);
}

void run_into_patches(KernelFunction kernel, const Pass& pass, Frames frames, int first, int end) {
  const Row& row = pass.row;
  const int64_t element = size_of(row.target.dtype), pitch = row.x.size * element;
  const int64_t bytes = row.patches.width * element;
  auto* band = static_cast<uint8_t*>(scratch(Scratch::Band, row.channels * kBandLines * pitch));
  Pass banded = pass;
  banded.streams = false;
  banded.row.target.channel_stride = kBandLines * row.x.size;
  for (const Frame* frame = frames.first; frame < frames.first + frames.count; ++frame) {
    for (int top = first; top < end; top += kBandLines) {
      const int bottom = std::min(top + kBandLines, end);
      Frame own = *frame;
      own.target = reinterpret_cast<uint8_t*>(reinterpret_cast<uintptr_t>(band) - top * pitch);
      kernel(banded, {&own, 1}, top, bottom);
      // Copies of a known size need no call. These are 14 and 16 values of float32.
      if (bytes == 56)
        cut_up(row, *frame, band, top, bottom, std::integral_constant<int64_t, 56>{});
      else if (bytes == 64)
        cut_up(row, *frame, band, top, bottom, std::integral_constant<int64_t, 64>{});
      else
        cut_up(row, *frame, band, top, bottom, bytes);
    }
  }
}

}  // namespace clipaug
