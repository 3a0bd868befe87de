// The interpreter of the pointwise program. Each instruction is a loop over a line in cache.
#pragma once

#include "colours.h"
#include "line.h"
#include "noise.h"
#include "tables.h"

namespace clipaug::CLIPAUG_ISA {

inline bool uses_statistics(const Program& program) {
  for (int at = 0; at < program.size; ++at)
    if (const Opcode opcode = program.instructions[at].opcode;
        opcode >= Opcode::Contrast && opcode <= Opcode::Tiles)
      return true;
  return false;
}

// Calls `use` with what ends the instruction: a clamp, or nothing.
template <class Real, class Use>
CLIPAUG_INLINE void with_ending(const Instruction& instruction, Use use) {
  if (!instruction.top) return use([](Vector<Real> x) { return x; });
  use([top = Vector<Real>{} + Real(*instruction.top)](Vector<Real> x) { return saturate(x, top); });
}

template <class Real, class Change>
void run_on_colours(const Instruction& instruction, Real* __restrict values, ptrdiff_t pitch,
                    int count, const Change change) {
  with_ending<Real>(instruction, [&](auto end) {
    for (Real* at = values; at < values + count; at += kLanes<Real>) {
      const Colours<Real> out =
          change({load<Real>(at), load<Real>(at + pitch), load<Real>(at + 2 * pitch)});
      store(at, end(out.red));
      store(at + pitch, end(out.green));
      store(at + 2 * pitch, end(out.blue));
    }
  });
}

// The instructions that treat each channel by itself.
template <class Real>
void run_on_plane(const Instruction& instruction, const Line& line, int channel,
                  Real* __restrict plane) {
  const double* operands = instruction.operands;
  const auto operand = [&](ptrdiff_t at) { return static_cast<Real>(operands[at]); };
  const auto slot = [&] { return line.frame.statistics + static_cast<int64_t>(operands[0]); };
  const auto each = [&, count = padded_count(line)](auto change) {
    for (int i = 0; i < count; ++i) plane[i] = change(plane[i]);
  };
  const auto each_vector = [&, count = padded_count(line)](auto change) {
    for (Real* at = plane; at < plane + count; at += kPadding)
      for (int i = 0; i < kPadding; i += kLanes<Real>) store(at + i, change(load<Real>(at + i)));
  };
  const auto each_ended = [&](auto change) {
    with_ending<Real>(instruction, [&](auto end) {
      each_vector([=](Vector<Real> x) { return end(change(x)); });
    });
  };
  const auto clamped = [](Vector<Real> x, Real top) { return saturate(x, Vector<Real>{} + top); };
  const auto affine = [&](double shift, double factor) {
    each_ended([b = Real(shift), a = Real(factor)](Vector<Real> x) { return (x + b) * a; });
  };
  const auto whole = [](Real x, Real top) { return static_cast<int32_t>(saturate(x, top)); };
  const Real first = operand(0);
  switch (instruction.opcode) {
    case Opcode::Round:
      return with_type(static_cast<Dtype>(static_cast<int>(first)), [&](auto type) {
        using T = decltype(type);
        if constexpr (std::is_integral_v<T>)
          each_vector([=](Vector<Real> x) { return nearest<Real>(saturate_to<T>(x)); });
        else
          each([](Real x) { return widen<Real>(narrow<T>(x)); });
      });
    case Opcode::Truncate:
      return each([=, top = operand(1)](Real x) {
        return Real(static_cast<int32_t>(smaller(larger(x == x ? x : 0, first), top)));
      });
    case Opcode::Affine: return affine(operands[channel], operands[instruction.channels + channel]);
    case Opcode::Fill: return each([value = operand(channel)](Real) { return value; });
    case Opcode::Clamp: return each_vector([=](Vector<Real> x) { return clamped(x, first); });
    case Opcode::Invert: return each([=](Real x) { return first - x; });
    case Opcode::Power:
      return each([=, share = 1 / operand(2), gain = operand(1) * operand(2)](Real x) {
        return power(x * share, first) * gain;
      });
    case Opcode::Posterize:
      return each([=, share = 1 / first, last = operand(1)](Real x) {
        return Real(whole(x * share, last)) * first;
      });
    case Opcode::Solarize:
      return each([=, top = operand(1)](Real x) { return x >= first ? top - x : x; });
    case Opcode::Lift:
      return each([=, amount = operand(1), top = operand(2)](Real x) {
        return x < first ? smaller(x + amount, top) : x;
      });
    case Opcode::Erase: {
      const Span span = line.inside(operands);
      for (int i = span.first; i < span.end; ++i) plane[i] = operand(4 + channel);
      return;
    }
    case Opcode::Noise: return add_noise(line, operands, channel, plane);
    case Opcode::Contrast:
      return each_ended([own = operand(1), rest = Real(*slot()) * Real(1 - operands[1])](
                            Vector<Real> x) { return x * own + rest; });
    case Opcode::Stretch: return affine(slot()[2 * channel], slot()[2 * channel + 1]);
    case Opcode::Table:
      return each(
          [=, table = slot() + 256 * channel](Real x) { return Real(table[whole(x, 255)]); });
    case Opcode::Occlude: {
      const Span span = line.inside(operands);
      const Real mean = Real(line.frame.statistics[static_cast<int64_t>(operands[4]) + channel]);
      for (int i = span.first; i < span.end; ++i) plane[i] = mean;
      return;
    }
    case Opcode::Lookup: return follow_curve(instruction, channel, line.count, plane);
    case Opcode::Gain: return multiply(instruction, line, channel, plane);
    case Opcode::Tiles:
    case Opcode::Matrix:
    case Opcode::Tint:
    case Opcode::Grey:
    case Opcode::Hue:
    case Opcode::Pick: return;  // these work across channels
  }
}

// `values` has room for two sets of the pass's most channels, as planes `pitch` apart. The
// program starts in the first set. Returns the one that it ends in.
template <class Real>
Real* run_program(const Program& program, const Line& line, Real* values, ptrdiff_t pitch) {
  Real* spare = values + line.pass.most_channels * pitch;
  for (int at = 0; at < program.size; ++at) {
    const Instruction& instruction = program.instructions[at];
    const double* operands = instruction.operands;
    if (instruction.opcode == Opcode::Grey) {
      run_on_colours(instruction, values, pitch, padded_count(line),
                     BlendWithGrey<Real>(operands[0]));
    } else if (instruction.opcode == Opcode::Hue) {
      run_on_colours(instruction, values, pitch, padded_count(line), TurnHue<Real>(operands[0]));
    } else if (instruction.opcode == Opcode::Tint) {
      run_on_colours(instruction, values, pitch, padded_count(line), Tint<Real>(operands));
    } else if (instruction.opcode == Opcode::Tiles) {
      equalize_by_tiles(instruction, line, values, pitch);
    } else if (instruction.opcode == Opcode::Matrix) {
      mix_channels(instruction, values, spare, pitch, padded_count(line));
      Real* used = values;
      values = spare;
      spare = used;
    } else if (instruction.opcode == Opcode::Pick) {
      if (instruction.channels == 1 && operands[0] == 0) continue;
      for (int c = 0; c < instruction.channels; ++c)
        std::memcpy(spare + c * pitch, values + static_cast<int>(operands[c]) * pitch,
                    sizeof(Real) * padded_count(line));
      Real* used = values;
      values = spare;
      spare = used;
    } else {
      for (int c = 0; c < instruction.channels; ++c)
        run_on_plane(instruction, line, c, values + c * pitch);
    }
  }
  return values;
}

}  // namespace clipaug::CLIPAUG_ISA
