#include <utility>
#include <vector>

#include "kernel.h"
#include "poison.h"

namespace clipaug {

void* scratch(Scratch slot, size_t bytes) {
  struct alignas(64) CacheLine {
    char bytes[64];
  };
  struct Slot {
    std::vector<CacheLine> lines;
    size_t usable;
  };
  thread_local Slot slots[static_cast<int>(Scratch::Count)];
  auto& [lines, usable] = slots[static_cast<int>(slot)];
  const size_t needed = bytes / sizeof(CacheLine) + 1;
  if (lines.size() < needed) {
    lines = std::vector<CacheLine>(needed);
    usable = needed * sizeof(CacheLine);
  }
  mark_usable(lines.data(), std::exchange(usable, bytes), bytes);
  return lines.data();
}

}  // namespace clipaug
