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
constexpr int kMaxPairedRadius = kMaxFixedTaps - 1;  // since two taps share a product
// How far a sharpness factor may lie from 1 before 16 bits overflow.
constexpr double kMaxFixedSharpening = 8;

constexpr int kMaxFilterRadius = 64;
constexpr int kMaxMedianRadius = 7;  // so that half of a square can be counted in a byte
// The lines of a warp's field are padded to a multiple of this.
constexpr int kFieldPadding = 32;

// Fixed is for uint8 alone, and so is Paired, which is for a wide symmetric blur.
enum class Arithmetic { Copy, Fixed, Paired, Float, Double };

// Output pixel i is the sum of weights[i * width + k] * source[first[i] + k * direction] over
// k < count[i]. In fixed point, every count is the width.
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

// Q15 weights of the sums of the two pixels that lie 0 to `radius` away.
struct Pairs {
  int radius;
  int16_t weights[kMaxPairedRadius + 1];
};

// A line of `bytes` is gathered in blocks, of which the last overlaps the one before. Each 16 bytes
// are shuffled out of `pieces` times 16, from their entry in `starts` on. `indices` has a block for
// each piece of each block.
constexpr int kPickedBytes = 64;
struct Picks {
  int pieces, bytes;
  const int32_t* starts;
  const uint8_t* indices;
};

struct Instruction {
  Opcode opcode;
  int channels;  // of its result
  const double* operands;
  const double* top = nullptr;   // of a Clamp that followed, and is done in the same loop
  const float* array = nullptr;  // of a Lookup or a Gain
  int taken = 0;                 // the channels that a Matrix reads
};

struct Program {
  const Instruction* instructions;
  int size;
};

// The pixels [low, high) of an axis's step 1 that lie in memory.
struct Held {
  int low, high;
};

struct Pass {
  Row row;
  const double* parameters;
  int parameter_count;
  const void* field;  // of a warp, or null: x and then y, in the type that its points have
  Arithmetic arithmetic;
  bool wide;     // the program runs in double
  bool streams;  // the target is too large to stay in cache
  // Source and target lines follow one another with no gap, and nothing depends on a pixel's
  // place, so several lines may be taken as one.
  bool flat;
  int source_channels, most_channels, channels;
  // The interior of the target. What lies outside it is a constant border.
  int top, left, lines, columns;
  // For the interior. A kernel that reads neighbours reaches that much further. Warp has none.
  Taps y, x;
  Held held_y, held_x;
  const Run* runs;  // for copies whose x taps form a few regular runs; otherwise null
  int run_count;
  Picks picks;         // for other copies, if it has pieces
  bool picks_pixels;   // those move all channels of packed pixels, and not one plane
  ptrdiff_t read[2];   // the lowest and highest element that `picks` read of a line's first channel
  Pairs down, across;  // if the arithmetic is Paired
  Program program;     // for the interior
  Program border;      // starts with its Fill
};

struct Frame {
  int number;  // within its row
  const uint8_t *source, *partner;
  const uint8_t* next_source;  // of the frame after it, if there is one, to fetch ahead
  uint8_t* target;
  double* statistics;
};

struct Frames {
  const Frame* first;
  int count;
};

// Computes interior lines [first, end) of some frames, and the border next to them.
using KernelFunction = void (*)(const Pass& pass, Frames frames, int first, int end);

// Working memory of the calling thread, aligned to a cache line. It holds until the same slot
// is asked for again.
enum class Scratch {
  Rows,
  Columns,
  Block,
  Results,
  Gathered,
  Reversed,
  Partner,
  Values,
  Tables,
  Looked,
  Band,
  Count
};
void* scratch(Scratch slot, size_t bytes);

}  // namespace clipaug
