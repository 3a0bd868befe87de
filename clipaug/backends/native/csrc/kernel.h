// What a kernel is handed: a row that has been checked, with its tables built.
//
// Kernels are compiled once for each instruction set. Anything that they share with other
// files must be plain data, or the linker could give AVX code to a processor without it.
#pragma once

#include <cstddef>

#include "row.h"

namespace clipaug {

// Fixed-point weights are Q14. Each tap adds rounding error, and up to this many on both axes
// the worst case stays under one level and flat pictures stay flat.
constexpr int kWeightBits = 14;
constexpr int kMaxFixedTaps = 32;

enum class Arithmetic { Copy, Fixed, Float, Double };

// Output pixel i is the sum of weights[i * width + k] * source[first[i] + k * direction] over
// k < count[i]. Weights past count[i] are zero.
struct Taps {
  int size, width, direction;
  const int32_t* first;
  const int32_t* count;
  // By Arithmetic: none; an int16 written twice, which loads as a broadcast; float; double.
  const void* weights;
};

// `count` consecutive output pixels copied from source[first + i * step].
struct Run {
  int first, step, count;
};

struct Instruction {
  Opcode opcode;
  const double* operands;
};

struct Program {
  const Instruction* instructions;
  int size;
};

struct Pass {
  Arithmetic arithmetic;
  bool wide;  // the program runs in double
  bool streams;  // the target is too large to stay in cache
  int channels;
  View source, target;
  // The taps cover the interior of the target. What lies outside it is a constant border.
  Taps y, x;
  int top, left, height, width;
  const Run* runs;  // for copies whose x taps form a few regular runs; otherwise null
  int run_count;
  Program program;  // for the interior
  Program border;   // starts with its Fill
};

// Computes interior rows [first, end) of one frame, and the border next to them.
using Kernel = void (*)(const Pass& pass, const uint8_t* source, uint8_t* target, int first,
                        int end);

// Working memory of the calling thread, aligned to a cache line. It holds until the same slot
// is asked for again.
enum class Scratch { Rows, Columns, Block, Results, Gathered, Values, Count };
void* scratch(Scratch slot, size_t bytes);

}  // namespace clipaug
