// Turning what a reduction gathered into what the program reads.
#pragma once

#include "kernel.h"

namespace clipaug {

// For all frames of the pass's row, in place.
void finish_statistics(const Pass& pass, double* statistics);

}  // namespace clipaug
