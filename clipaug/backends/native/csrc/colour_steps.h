// The colour steps that start a program on RGB levels. A few pixels go through all of them in
// registers, with the arithmetic that pointwise.h would use.
#pragma once

#include "colours.h"
#include "line.h"

namespace clipaug::CLIPAUG_ISA {

struct ColourStep {
  enum Kind { Scale, Contrast, Grey, Hue, Round } kind;
  bool clamps;
  float numbers[3], top;
};

inline bool as_colour_step(const Instruction& instruction, const Line& line, ColourStep& step) {
  const double* operands = instruction.operands;
  const auto make = [&](ColourStep::Kind kind, double first, double second, double third) {
    step = {kind,
            instruction.top != nullptr,
            {float(first), float(second), float(third)},
            instruction.top ? float(*instruction.top) : 0};
    return true;
  };
  switch (instruction.opcode) {
    case Opcode::Affine:
      return operands[0] == 0 && operands[1] == 0 && operands[2] == 0 && instruction.top &&
             make(ColourStep::Scale, operands[3], operands[4], operands[5]);
    case Opcode::Contrast: {
      const auto mean = float(line.frame.statistics[static_cast<int64_t>(operands[0])]);
      return make(ColourStep::Contrast, operands[1], mean * float(1 - operands[1]), 0);
    }
    case Opcode::Grey: return make(ColourStep::Grey, operands[0], 1 - operands[0], 0);
    case Opcode::Hue:
      return make(ColourStep::Hue, turned_hue(operands[0], 0), turned_hue(operands[0], 1),
                  turned_hue(operands[0], 2));
    case Opcode::Round: return operands[0] == int(Dtype::UInt8) && make(ColourStep::Round, 0, 0, 0);
    default: return false;
  }
}

// Leaves the results in `values`. Returns how many instructions it ran, and with 0 it did nothing.
template <class T>
int run_colour_steps(const Program& program, const Line& line, const T* planes, ptrdiff_t pitch,
                     float* values, ptrdiff_t padded) {
  using Floats = Vector<float>;
  constexpr int N = kLanes<float>, kVectors = kVectorBytes == 64 ? 4 : 2, kMostSteps = 12;
  if (line.pass.source_channels != 3 || line.pass.row.source.dtype != Dtype::UInt8 ||
      line.count < kVectors * N)
    return 0;
  ColourStep steps[kMostSteps];
  int count = 0;
  while (count < smaller(program.size, kMostSteps) &&
         as_colour_step(program.instructions[count], line, steps[count]))
    ++count;
  if (count == 0) return 0;
  // Levels start in range, and a step that stays between them needs no clamp.
  for (ColourStep* step = steps; step < steps + count; ++step) {
    const auto shrinks = [&](int at) {
      return step->numbers[at] >= 0 && step->numbers[at] < 0.99f;
    };
    if (step->kind == ColourStep::Hue || step->kind == ColourStep::Round ||
        (shrinks(0) && (step->kind != ColourStep::Scale || (shrinks(1) && shrinks(2)))))
      step->clamps &= step->top != 255;
    else if (!step->clamps)
      break;
    if (step->clamps && step->top != 255) break;
  }

  for (ptrdiff_t next = 0, last = line.count - kVectors * N; next < line.count;
       next += kVectors * N) {
    const ptrdiff_t at = smaller(next, last);
    Colours<float> pixels[kVectors];
    const auto each = [&](auto change) __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) pixels[v] = change(pixels[v]);
    };
    const auto each_value = [&](auto change) __attribute__((always_inline)) {
      each([&](const Colours<float>& in) -> Colours<float> {
        return {change(in.red), change(in.green), change(in.blue)};
      });
    };
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      const T* in = planes + at + v * N;
      pixels[v] = {load_levels(in), load_levels(in + pitch), load_levels(in + 2 * pitch)};
    }
    for (const ColourStep* step = steps; step < steps + count; ++step) {
      const float* numbers = step->numbers;
      if (step->kind == ColourStep::Scale)
        each([&](const Colours<float>& in) -> Colours<float> {
          return {in.red * numbers[0], in.green * numbers[1], in.blue * numbers[2]};
        });
      else if (step->kind == ColourStep::Contrast)
        each_value([&](Floats x) { return x * numbers[0] + numbers[1]; });
      else if (step->kind == ColourStep::Grey && numbers[0] == 0)
        each([](const Colours<float>& in) -> Colours<float> {
          const Floats grey = grey_of(in);
          return {grey, grey, grey};
        });
      else if (step->kind == ColourStep::Grey)
        each(BlendWithGrey<float>(numbers[0], numbers[1]));
      else if (step->kind == ColourStep::Hue)
        each(TurnHue<float>(numbers));
      else
        each_value([](Floats x) { return nearest<float>(saturate_to<uint8_t>(x)); });
      if (step->clamps) each_value([&](Floats x) { return saturate(x, step->top - Floats{}); });
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* out = values + at + v * N;
      store(out, pixels[v].red);
      store(out + padded, pixels[v].green);
      store(out + 2 * padded, pixels[v].blue);
    }
  }
  return count;
}

}  // namespace clipaug::CLIPAUG_ISA
