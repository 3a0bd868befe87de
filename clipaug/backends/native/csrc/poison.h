// Tells AddressSanitizer which part of memory that we hand out ourselves is in use.
#pragma once

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/asan_interface.h>
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
#endif
#endif

#include <cstddef>

namespace clipaug {

// The first `before` bytes at `start` were usable, and the first `now` are.
inline void mark_usable([[maybe_unused]] void* start, [[maybe_unused]] size_t before,
                        [[maybe_unused]] size_t now) {
#ifdef ASAN_POISON_MEMORY_REGION
  char* bytes = static_cast<char*>(start);
  if (now < before) ASAN_POISON_MEMORY_REGION(bytes + now, before - now);
  if (now > before) ASAN_UNPOISON_MEMORY_REGION(bytes + before, now - before);
#endif
}

}  // namespace clipaug
