// Writing a stage's result as a row for each patch. A kernel makes a band of lines, which is cut up
// while it is still in cache.
#pragma once

#include "checks.h"
#include "kernel.h"

namespace clipaug {

void check_patches(const Row& row);

// Where the patches that hold this frame of the row start.
uint8_t* find_patches(const Row& row, Buffers& targets, int64_t number);

// As `kernel`, for frames whose target is what find_patches gave.
void run_into_patches(KernelFunction kernel, const Pass& pass, Frames frames, int first, int end);

}  // namespace clipaug
