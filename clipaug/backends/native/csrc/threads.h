// A small thread pool that starts on first use and starts afresh in a forked child.
#pragma once

#include <cstddef>
#include <functional>

namespace clipaug {

constexpr int kMaxThreads = 256;

// Calls `work` for every index below `count`, on the calling thread and up to `threads` - 1
// others. While another caller has the pool, the calling thread works alone.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& work);

}  // namespace clipaug
