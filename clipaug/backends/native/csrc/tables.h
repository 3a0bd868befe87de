// The instructions that take their numbers from arrays: a matrix, curves, gains and tiles.
#pragma once

#include "line.h"

namespace clipaug::CLIPAUG_ISA {

// `count` is a whole number of vectors.
template <class Real>
void mix_channels(const Instruction& instruction, const Real* __restrict in, Real* __restrict out,
                  ptrdiff_t pitch, int count) {
  const int taken = instruction.taken;
  for (int c = 0; c < instruction.channels; ++c) {
    const double* row = instruction.operands + ptrdiff_t{c} * (taken + 1);
    const Real first = Real(row[0]), offset = Real(row[taken]);
    Real* sums = out + c * pitch;
    if (taken == 3) {
      const Real second = Real(row[1]), third = Real(row[2]);
      for (int i = 0; i < count; i += kLanes<Real>)
        store(sums + i, load<Real>(in + i) * first + load<Real>(in + pitch + i) * second +
                            load<Real>(in + 2 * pitch + i) * third + offset);
      continue;
    }
    for (int i = 0; i < count; ++i) sums[i] = in[i] * first;
    for (int k = 1; k < taken; ++k)
      for (int i = 0; i < count; ++i) sums[i] += in[k * pitch + i] * Real(row[k]);
    for (int i = 0; i < count; ++i) sums[i] += offset;
  }
}

// Operands: white, the number of tables, and their length.
template <class Real>
void follow_curve(const Instruction& instruction, int channel, int count, Real* __restrict plane) {
  const double* operands = instruction.operands;
  const int last = static_cast<int>(operands[2]) - 1;
  const float* table = instruction.array + (operands[1] > 1 ? ptrdiff_t{channel} * (last + 1) : 0);
  const Real top = Real(operands[0]), scale = Real(last / operands[0]);
  for (int i = 0; i < count; ++i) {
    const Real point = saturate(plane[i] * scale, Real(last));
    const int at = smaller(static_cast<int>(point), last - 1);
    const Real low = table[at], high = table[at + 1];
    plane[i] = (low + (high - low) * (point - Real(at))) * top;
  }
}

// The operand is the number of planes, each with a factor for every pixel of the output.
inline const float* gains_of(const Instruction& instruction, const Line& line, int channel) {
  const Row& row = line.pass.row;
  const int64_t above = (instruction.operands[0] > 1 ? channel * row.y.size : 0) + line.y;
  return instruction.array + above * row.x.size + line.x;
}

template <class Real>
void multiply(const Instruction& instruction, const Line& line, int channel,
              Real* __restrict plane) {
  const float* __restrict gains = gains_of(instruction, line, channel);
  for (int i = 0; i < line.count; ++i) plane[i] *= gains[i];
}

// The two nearest tiles along an axis, and the share of the second.
template <class Real>
struct BetweenTiles {
  CLIPAUG_INLINE BetweenTiles(int position, Real inverse_side, int tiles) {
    // One tile on, so that it is never negative and truncating is flooring.
    const Real point = saturate(Real(position) * inverse_side + Real(0.5), Real(tiles));
    const int after = static_cast<int>(point);
    first = larger(after - 1, 0), second = smaller(after, tiles - 1), share = point - Real(after);
  }

  int first, second;
  Real share;
};

template <class Real>
void equalize_by_tiles(const Instruction& instruction, const Line& line, Real* __restrict values,
                       ptrdiff_t pitch) {
  const auto whole = [&](int at) { return static_cast<int>(instruction.operands[at]); };
  const int across = whole(8), count = line.count, channels = instruction.channels;
  const auto y = static_cast<int>((line.position_y() - whole(1)) * whole(2));
  const auto left = static_cast<int>((line.position_x() - whole(3)) * whole(4));
  const auto step = static_cast<int>(line.pass.row.x.step * whole(4));
  const BetweenTiles<Real> down(y, 1 / Real(whole(5)), whole(7));
  const double* tables = line.frame.statistics + whole(0);
  const double *above = tables + 256 * across * down.first,
               *below = tables + 256 * across * down.second;
  const Real inverse_width = 1 / Real(whole(6));
  const ptrdiff_t green = channels == 3 ? pitch : 0;
  // In chunks, so that all but the lookups vectorise.
  constexpr int kChunk = 128;
  for (int start = 0; start < count; start += kChunk) {
    const int size = smaller(kChunk, count - start);
    Real* chunk = values + start;
    Real lumas[kChunk], shares[kChunk], found[4][kChunk];
    int firsts[kChunk], seconds[kChunk];
    for (int i = 0; i < size; ++i) {
      const Real luma = chunk[i] * Real(4899 / 16384.0) + chunk[green + i] * Real(9617 / 16384.0) +
                        chunk[2 * green + i] * Real(1868 / 16384.0) + Real(0.5);
      const int level = static_cast<int>(saturate(luma, Real(255)));
      const BetweenTiles<Real> tiles(left + step * (start + i), inverse_width, across);
      lumas[i] = Real(level), shares[i] = tiles.share;
      firsts[i] = 256 * tiles.first + level, seconds[i] = 256 * tiles.second + level;
    }
    for (int i = 0; i < size; ++i) {
      found[0][i] = Real(above[firsts[i]]), found[1][i] = Real(above[seconds[i]]);
      found[2][i] = Real(below[firsts[i]]), found[3][i] = Real(below[seconds[i]]);
    }
    for (int i = 0; i < size; ++i) {
      const Real upper = found[0][i] + (found[1][i] - found[0][i]) * shares[i];
      const Real lower = found[2][i] + (found[3][i] - found[2][i]) * shares[i];
      lumas[i] = upper + (lower - upper) * down.share - lumas[i];
    }
    for (int c = 0; c < channels; ++c)
      for (int i = 0; i < size; ++i) chunk[c * pitch + i] += lumas[i];
  }
}

}  // namespace clipaug::CLIPAUG_ISA
