// Commits the fault that it is asked for, to show that the sanitizers would catch it.
#include <climits>
#include <cmath>
#include <string>

#include "kernel.h"
#include "memory.h"

int main(int count, char** arguments) {
  using namespace clipaug;
  const std::string fault = arguments[1];
  const auto touch = [](void* start, size_t at) { static_cast<volatile char*>(start)[at] = 1; };
  constexpr size_t kSize = 1001;

  scratch(Scratch::Rows, 9 * kSize);
  touch(scratch(Scratch::Rows, kSize), kSize - (fault != "past-scratch"));

  set_idle_limit(1 << 20);
  const Block fresh = take_block(9 * kSize);
  touch(fresh.start, 9 * kSize - (fault != "past-fresh-block"));
  give_back(fresh);
  if (fault == "idle-block") touch(fresh.start, 0);
  touch(take_block(kSize).start, kSize - (fault != "past-reused-block"));

  volatile int result = 0;
  if (fault == "overflow") result = INT_MAX - 1 + count;
  if (fault == "nan-to-integer") result = static_cast<int>(std::sqrt(-count));
  return result;
}
