// The end of every kernel: run the pointwise program on a line of pixels and store it.
#pragma once

#include "elements.h"
#include "kernel.h"

namespace clipaug::CLIPAUG_ISA {

// `values` holds a plane of `count` for each channel, `pitch` apart.
template <class Real>
void run_program(const Program& program, Real* values, ptrdiff_t pitch, int channels, int count) {
  for (int at = 0; at < program.size; ++at) {
    const double* operands = program.instructions[at].operands;
    for (int c = 0; c < channels; ++c) {
      Real* plane = values + c * pitch;
      switch (program.instructions[at].opcode) {
        case Opcode::Round:
          with_type(static_cast<Dtype>(static_cast<int>(operands[0])), [&](auto type) {
            for (int i = 0; i < count; ++i)
              plane[i] = widen<Real>(narrow<decltype(type)>(plane[i]));
          });
          break;
        case Opcode::Truncate: {
          const Real most = static_cast<Real>(operands[0]);
          for (int i = 0; i < count; ++i)
            plane[i] = static_cast<Real>(static_cast<int32_t>(saturate(plane[i], most)));
          break;
        }
        case Opcode::Affine: {
          const Real shift = static_cast<Real>(operands[c]);
          const Real factor = static_cast<Real>(operands[channels + c]);
          for (int i = 0; i < count; ++i) plane[i] = (plane[i] + shift) * factor;
          break;
        }
        case Opcode::Fill:
          for (int i = 0; i < count; ++i) plane[i] = static_cast<Real>(operands[c]);
          break;
      }
    }
  }
}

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
CLIPAUG_INLINE void store_planes(const Pass& pass, const From* __restrict planes, ptrdiff_t pitch,
                                 int count, T* __restrict out, Convert convert) {
  if (pass.target.x_stride == 1) {
    for (int c = 0; c < pass.channels; ++c) {
      T* __restrict line = out + c * pass.target.channel_stride;
      for (int i = 0; i < count; ++i) line[i] = convert(planes[c * pitch + i]);
    }
  } else {
    with_constant<3, 4>(pass.channels, [&](auto channels) {
      for (ptrdiff_t i = 0; i < count; ++i)
        for (ptrdiff_t c = 0; c < channels; ++c)
          out[i * channels + c] = convert(planes[c * pitch + i]);
    });
  }
}

template <class Real>
void store_values(const Pass& pass, const Real* values, ptrdiff_t pitch, int count, void* out) {
  with_type(pass.target.dtype, [&](auto type) {
    using T = decltype(type);
    store_planes(pass, values, pitch, count, static_cast<T*>(out),
                 [](Real value) { return narrow<T>(value); });
  });
}

template <class Real, class T>
void finish_in(const Pass& pass, const T* planes, ptrdiff_t pitch, int count, void* out) {
  const ptrdiff_t padded = round_up(count, kLanes<Real>);
  Real* values = static_cast<Real*>(scratch(Scratch::Values, sizeof(Real) * pass.channels * padded));
  for (int c = 0; c < pass.channels; ++c)
    for (int i = 0; i < count; ++i) values[c * padded + i] = widen<Real>(planes[c * pitch + i]);
  run_program(pass.program, values, padded, pass.channels, count);
  store_values(pass, values, padded, count, out);
}

// Scaling and normalising into float32 planes ends most pipelines, so it stays in registers.
inline bool only_scales(const Pass& pass) {
  if (pass.wide || pass.target.dtype != Dtype::Float32 || pass.target.x_stride != 1) return false;
  for (int at = 0; at < pass.program.size; ++at)
    if (at > 1 || pass.program.instructions[at].opcode != Opcode::Affine) return false;
  return true;
}

template <class T>
void finish_scaling(const Pass& pass, const T* planes, ptrdiff_t pitch, int count, float* out) {
  for (int c = 0; c < pass.channels; ++c) {
    float shift[2] = {-0.0f, -0.0f}, factor[2] = {1, 1};
    for (int at = 0; at < pass.program.size; ++at) {
      shift[at] = static_cast<float>(pass.program.instructions[at].operands[c]);
      factor[at] = static_cast<float>(pass.program.instructions[at].operands[pass.channels + c]);
    }
    const T* __restrict in = planes + c * pitch;
    float* __restrict line = out + c * pass.target.channel_stride;
    write_line(line, count, pass.streams, [&](ptrdiff_t i) {
      return ((widen<float>(in[i]) + shift[0]) * factor[0] + shift[1]) * factor[1];
    });
  }
}

// Whether source values reach the target as they are.
inline bool only_moves(const Pass& pass) {
  return pass.program.size == 0 && pass.source.dtype == pass.target.dtype;
}

// Takes `count` pixels, a plane for each channel, to the target at `out`.
template <class T>
void finish(const Pass& pass, const T* planes, ptrdiff_t pitch, int count, void* out) {
  if (only_scales(pass))
    finish_scaling(pass, planes, pitch, count, static_cast<float*>(out));
  else if (pass.wide)
    finish_in<double>(pass, planes, pitch, count, out);
  else
    finish_in<float>(pass, planes, pitch, count, out);
}

}  // namespace clipaug::CLIPAUG_ISA
