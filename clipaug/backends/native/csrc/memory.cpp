#include "memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <new>

#include "poison.h"

namespace clipaug {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kGranule = size_t{64} << 10;  // a multiple of every common page size
constexpr int kMostIdleBlocks = 256;

void unmap(Block block) {
  mark_usable(block.start, 0, block.size);  // for whoever gets these addresses next
  munmap(block.start, block.size);
}

// Plain data with no destructor, since tensors may be freed while the process exits.
struct IdleBlocks {
  Block blocks[kMostIdleBlocks];  // the oldest first
  int count;
  size_t bytes, limit;

  Block remove(int index) {
    const Block block = blocks[index];
    std::copy(blocks + index + 1, blocks + count--, blocks + index);
    bytes -= block.size;
    return block;
  }

  void shrink(size_t most_bytes, int most_blocks) {
    while (bytes > most_bytes || count > most_blocks) unmap(remove(0));
  }
} idle;

std::mutex& mutex = *new std::mutex;

// A child's idle blocks would be copied page by page on their first use, so it drops them.
[[maybe_unused]] const int registered = pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); },
                                                       [] {
                                                         idle.shrink(0, 0);
                                                         mutex.unlock();
                                                       });

Block map_block(size_t size) {
  const size_t mapped = size + kHugePage;
  void* area = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED) throw std::bad_alloc();
  const size_t lead = -reinterpret_cast<uintptr_t>(area) % kHugePage;
  char* start = static_cast<char*>(area) + lead;
  if (lead) munmap(area, lead);
  munmap(start + size, mapped - lead - size);
#ifdef MADV_HUGEPAGE
  madvise(start, size, MADV_HUGEPAGE);
#endif
  return {start, size};
}

}  // namespace

Block take_block(size_t bytes) {
  if (bytes == 0 || bytes > SIZE_MAX / 4) throw std::bad_alloc();
  // Sizes come in steps of a quarter to an eighth, so that results of ever-changing size find
  // a block. Pages past the end of a result are never touched, and cost nothing.
  size_t step = kGranule;
  while (step * 8 <= bytes) step *= 2;
  const size_t size = (bytes + step - 1) / step * step;
  {
    std::lock_guard lock(mutex);
    // The smallest that fits, and of those the newest, which is the likeliest to be in cache.
    int best = -1;
    for (int index = 0; index < idle.count; ++index) {
      const size_t most = best < 0 ? size + size / 2 : idle.blocks[best].size;
      if (idle.blocks[index].size >= size && idle.blocks[index].size <= most) best = index;
    }
    if (best >= 0) {
      mark_usable(idle.blocks[best].start, 0, bytes);
      return idle.remove(best);
    }
  }
  const Block block = map_block(size);
  mark_usable(block.start, size, bytes);
  return block;
}

void give_back(Block block) noexcept {
  std::lock_guard lock(mutex);
  if (block.size > idle.limit) return unmap(block);
  mark_usable(block.start, block.size, 0);
  idle.shrink(idle.limit - block.size, kMostIdleBlocks - 1);
  idle.blocks[idle.count++] = block;
  idle.bytes += block.size;
}

void set_idle_limit(size_t bytes) {
  std::lock_guard lock(mutex);
  idle.limit = bytes;
  idle.shrink(bytes, kMostIdleBlocks);
}

size_t idle_bytes() {
  std::lock_guard lock(mutex);
  return idle.bytes;
}

}  // namespace clipaug
