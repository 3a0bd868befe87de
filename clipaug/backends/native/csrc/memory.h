// Private memory for large results. Touching fresh pages costs as much as filtering them, so
// blocks that their last owner has let go of are kept, up to a limit, and used again.
#pragma once

#include <cstddef>

namespace clipaug {

struct Block {
  void* start;
  size_t size;
};

// A block of at least `bytes`. Throws std::bad_alloc.
Block take_block(size_t bytes);
void give_back(Block block) noexcept;

void set_idle_limit(size_t bytes);
size_t idle_bytes();

}  // namespace clipaug
