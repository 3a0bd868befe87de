// Fetching the next tile's source a little at a time, while this tile is computed. Asked for all
// at once, memory would keep the processor waiting, and then stand idle itself.
#pragma once

#include "simd.h"

namespace clipaug::CLIPAUG_ISA {

class Lookahead {
 public:
  // `bytes` of each of `lines` lines of `planes` planes.
  struct Region {
    const void* first;
    ptrdiff_t bytes, lines, line_stride, planes, plane_stride;
  };

  // The region is spread over `work`, in any unit that takes about equal times. Whole cache lines
  // come, so the pace is set a little low.
  void start(const Region& region, ptrdiff_t work) {
    region_ = region;
    line_ = plane_ = reinterpret_cast<uintptr_t>(region.first);
    done_ = 0;
    lines_left_ = region.lines;
    planes_left_ = region.planes;
    rate_ = (region.bytes * region.lines * region.planes << kFractionBits) / (work + work / 8);
  }

  void advance(ptrdiff_t work) {
    for (ptrdiff_t due = (work * rate_ >> kFractionBits) + 1; due > 0 && planes_left_ > 0;) {
      const ptrdiff_t end = smaller(done_ + due, region_.bytes);
      const uintptr_t last = line_ + end;
      for (uintptr_t at = (line_ + done_) & -kCacheLineBytes; at < last; at += kCacheLineBytes)
        __builtin_prefetch(reinterpret_cast<const void*>(at), 0, kIntoL2);
      due -= end - done_;
      done_ = end;
      if (end == region_.bytes) next_line();
    }
  }

 private:
  static constexpr int kFractionBits = 8, kIntoL2 = 2;

  void next_line() {
    done_ = 0;
    line_ += region_.line_stride;
    if (--lines_left_ > 0) return;
    --planes_left_;
    lines_left_ = region_.lines;
    line_ = plane_ += region_.plane_stride;
  }

  Region region_{};
  // Addresses are numbers, since the bytes before a line need not be valid.
  uintptr_t plane_ = 0, line_ = 0;
  ptrdiff_t done_ = 0, lines_left_ = 0, planes_left_ = 0, rate_ = 0;
};

}  // namespace clipaug::CLIPAUG_ISA
