// The end of every kernel: run the pointwise program on a line of pixels and store it.
#pragma once

#include "colour_steps.h"
#include "pointwise.h"

namespace clipaug::CLIPAUG_ISA {

// line[i] = value(i). Only whole cache lines are streamed: part of one would be slow.
template <class Value>
CLIPAUG_INLINE void write_line(float* __restrict line, int count, bool streams, Value value) {
  constexpr int kChunk = 32, kCacheLine = 16;
  int i = 0;
  if (streams) {
    const int lead = -reinterpret_cast<uintptr_t>(line) / sizeof(float) % kCacheLine;
    for (; i < smaller(lead, count); ++i) line[i] = value(i);
    for (; i + kChunk <= count; i += kChunk) {
      float chunk[kChunk];
#pragma GCC unroll 1
      for (int j = 0; j < kChunk; ++j) chunk[j] = value(ptrdiff_t{i} + j);
      for (int j = 0; j < kChunk; j += kLanes<float>) stream(line + i + j, load<float>(chunk + j));
    }
  }
  for (; i < count; ++i) line[i] = value(i);
}

template <class T, class From, class Convert>
CLIPAUG_INLINE void store_planes(const Line& line, const From* __restrict planes, ptrdiff_t pitch,
                                 Convert convert) {
  const View& to = line.pass.row.target;
  const int count = line.count;
  T* __restrict out = line.target<T>();
  if (to.x_stride == 1) {
    for (int c = 0; c < line.pass.channels; ++c) {
      T* __restrict plane = out + c * to.channel_stride;
      for (int i = 0; i < count; ++i) plane[i] = convert(planes[c * pitch + i]);
    }
  } else {
    with_constant<3, 4>(line.pass.channels, [&](auto channels) {
      for (ptrdiff_t i = 0; i < count; ++i)
        for (ptrdiff_t c = 0; c < channels; ++c)
          out[i * channels + c] = convert(planes[c * pitch + i]);
    });
  }
}

template <class Real>
void store_values(const Line& line, const Real* values, ptrdiff_t pitch) {
  with_type(line.pass.row.target.dtype, [&](auto type) {
    using T = decltype(type);
    if constexpr (std::is_same_v<T, float> && std::is_same_v<Real, float>) {
      const View& to = line.pass.row.target;
      for (int c = 0; to.x_stride == 1 && c < line.pass.channels; ++c)
        write_line(line.target<T>() + c * to.channel_stride, line.count, line.pass.streams,
                   [&](ptrdiff_t i) { return values[c * pitch + i]; });
      if (to.x_stride == 1) return;
    }
    if constexpr (std::is_same_v<T, uint8_t> && std::is_same_v<Real, float>) {
      const View& to = line.pass.row.target;
      if (to.x_stride == 1 && line.count >= kLanes<float>) {
        for (int c = 0; c < line.pass.channels; ++c)
          store_bytes(line.target<T>() + c * to.channel_stride, values + c * pitch, line.count);
        return;
      }
    }
    store_planes<T>(line, values, pitch, [](Real value) { return narrow<T>(value); });
  });
}

// A program's results for a line, as planes that are `padded` apart.
template <class Real, class T>
Real* evaluate(const Program& program, const Line& line, const T* __restrict planes,
               ptrdiff_t pitch, ptrdiff_t padded) {
  const Pass& pass = line.pass;
  Real* __restrict values = scratch_of<Real>(Scratch::Values, 2 * pass.most_channels * padded);
  // Stale padding could be denormal, which is slow.
  for (int c = 0; c < pass.source_channels; ++c)
    std::memset(values + (c + 1) * padded - kPadding, 0, kPadding * sizeof(Real));
  int done = 0;
  if constexpr (std::is_same_v<Real, float> && kHoldsLevels<T>)
    done = run_colour_steps(program, line, planes, pitch, values, padded);
  for (int c = 0; !done && c < pass.source_channels; ++c)
    widen_line(planes + c * pitch, line.count, values + c * padded);
  return run_program({program.instructions + done, program.size - done}, line, values, padded);
}

inline bool ends_in_float_planes(const Pass& pass) {
  return !pass.wide && pass.row.target.dtype == Dtype::Float32 && pass.row.target.x_stride == 1;
}

// Scaling and normalising into float32 planes ends most pipelines, so it stays in registers.
// This is how many instructions at the program's end that covers.
inline int scaling_length(const Program& program) {
  int length = 0;
  for (; length < smaller(program.size, 2); ++length) {
    const Instruction& instruction = program.instructions[program.size - 1 - length];
    if (instruction.opcode != Opcode::Affine || instruction.top) break;
  }
  return length;
}

inline bool only_scales(const Pass& pass) {
  return ends_in_float_planes(pass) && scaling_length(pass.program) == pass.program.size;
}

// One channel's share of those instructions.
struct Scaling {
  Scaling(Program scaling, int channel) {
    for (int at = 0; at < scaling.size; ++at) {
      const Instruction& affine = scaling.instructions[at];
      shift[at] = static_cast<float>(affine.operands[channel]);
      factor[at] = static_cast<float>(affine.operands[affine.channels + channel]);
    }
  }

  template <class Values>
  CLIPAUG_INLINE Values operator()(Values x) const {
    return ((x + shift[0]) * factor[0] + shift[1]) * factor[1];
  }

  float shift[2] = {-0.0f, -0.0f}, factor[2] = {1, 1};
};

template <class T>
void finish_scaling(const Line& line, Program scaling, const T* planes, ptrdiff_t pitch) {
  const Pass& pass = line.pass;
  for (int c = 0; c < pass.channels; ++c) {
    const Scaling scaled(scaling, c);
    const T* __restrict in = planes + c * pitch;
    float* out = line.target<float>() + c * pass.row.target.channel_stride;
    write_line(out, line.count, pass.streams,
               [&](ptrdiff_t i) { return scaled(widen<float>(in[i])); });
  }
}

// A matrix or a gain map on RGB bytes also stays in registers, if only scaling follows it.
template <class T>
bool finish_in_registers(const Line& line, Program before, Program scaling, const T* planes,
                         ptrdiff_t pitch) {
  using Floats = Vector<float>;
  const Pass& pass = line.pass;
  if (before.size != 2 || pass.source_channels != 3 || pass.channels != 3 ||
      line.count < kLanes<float>)
    return false;
  const Instruction &step = before.instructions[0], &rounding = before.instructions[1];
  if (rounding.opcode != Opcode::Round || rounding.operands[0] != int(Dtype::UInt8)) return false;

  const Scaling scaled[] = {{scaling, 0}, {scaling, 1}, {scaling, 2}};
  float* const out = line.target<float>();
  const ptrdiff_t plane = pass.row.target.channel_stride;
  const bool streams =
      pass.streams &&
      (reinterpret_cast<uintptr_t>(out) | sizeof(float) * (plane | line.count)) % kCacheLineBytes ==
          0;
  const auto write = [&](auto value) {
    for_each_vector<float>(line.count, [&](ptrdiff_t at) {
      const Floats in[] = {load_levels(planes + at), load_levels(planes + pitch + at),
                           load_levels(planes + 2 * pitch + at)};
#pragma GCC unroll 3
      for (int c = 0; c < 3; ++c) {
        const Floats result = scaled[c](nearest<float>(saturate_to<uint8_t>(value(in, c, at))));
        streams ? stream(out + c * plane + at, result) : store(out + c * plane + at, result);
      }
    });
    return true;
  };
  if (step.opcode == Opcode::Gain) {
    const float* gains[] = {gains_of(step, line, 0), gains_of(step, line, 1),
                            gains_of(step, line, 2)};
    return write(
        [=](const Floats* in, int c, ptrdiff_t at) { return in[c] * load<float>(gains[c] + at); });
  }
  if (step.opcode != Opcode::Matrix) return false;
  float rows[3][4];
  for (int at = 0; at < 12; ++at) rows[at / 4][at % 4] = static_cast<float>(step.operands[at]);
  return write([=](const Floats* in, int c, ptrdiff_t) {
    return in[0] * rows[c][0] + in[1] * rows[c][1] + in[2] * rows[c][2] + rows[c][3];
  });
}

// Whether source values reach the target as they are.
inline bool only_moves(const Pass& pass) {
  return pass.program.size == 0 && pass.row.source.dtype == pass.row.target.dtype;
}

// Erasing comes last in a pipeline, and most lines lie outside its box.
inline Program without_idle_erase(const Line& line) {
  const Program& program = line.pass.program;
  if (program.size == 0) return program;
  const Instruction& last = program.instructions[program.size - 1];
  if (last.opcode != Opcode::Erase) return program;
  const Span span = line.inside(last.operands);
  return {program.instructions, program.size - (span.first == span.end)};
}

// Takes a line, a plane for each source channel, to the target.
template <class T>
void finish(const Line& line, const T* planes, ptrdiff_t pitch) {
  const ptrdiff_t padded = round_up(line.count, kPadding);
  if constexpr (std::is_same_v<T, float>)
    if (line.pass.program.size == 0 && !line.pass.wide) return store_values(line, planes, pitch);
  const Program program = without_idle_erase(line);
  if (line.pass.wide)
    return store_values(line, evaluate<double>(program, line, planes, pitch, padded), padded);
  if (!ends_in_float_planes(line.pass))
    return store_values(line, evaluate<float>(program, line, planes, pitch, padded), padded);
  const Program before{program.instructions, program.size - scaling_length(program)};
  const Program scaling{program.instructions + before.size, program.size - before.size};
  if (before.size == 0) return finish_scaling(line, scaling, planes, pitch);
  if constexpr (kHoldsLevels<T>)
    if (finish_in_registers(line, before, scaling, planes, pitch)) return;
  finish_scaling(line, scaling, evaluate<float>(before, line, planes, pitch, padded), padded);
}

// The same for uint8 levels that are held in 16 bits.
inline void finish_levels(const Line& line, const int16_t* planes, ptrdiff_t pitch) {
  const View& to = line.pass.row.target;
  if (!only_moves(line.pass)) return finish(line, planes, pitch);
  if (to.x_stride != 1)
    return store_planes<uint8_t>(line, planes, pitch, [](int16_t x) { return uint8_t(x); });
  for (int c = 0; c < line.pass.channels; ++c)
    store_levels(line.target<uint8_t>() + c * to.channel_stride, planes + c * pitch, line.count);
}

}  // namespace clipaug::CLIPAUG_ISA
