#include <vector>

#include "kernel.h"

namespace clipaug {

void* scratch(Scratch slot, size_t bytes) {
  struct alignas(64) CacheLine {
    char bytes[64];
  };
  thread_local std::vector<CacheLine> slots[static_cast<int>(Scratch::Count)];
  std::vector<CacheLine>& lines = slots[static_cast<int>(slot)];
  const size_t needed = bytes / sizeof(CacheLine) + 1;
  if (lines.size() < needed) lines = std::vector<CacheLine>(needed);
  return lines.data();
}

}  // namespace clipaug
