// The kernel for stages that take each output pixel from one source pixel: crops, flips, pads,
// nearest resizes and programs on their own.
#pragma once

#include "finish.h"
#include "gather.h"

namespace clipaug::CLIPAUG_ISA {

constexpr int kCacheLineBytes = 64;
// How far ahead a copy asks for its source. The processor does not foresee a jump to the next
// line, nor a line that is read backwards.
constexpr int kPrefetchBytes = 2048;

// Writes vector_at(offset) over `bytes`, which is at least a vector, and fetches as many of `next`.
template <class VectorAt>
CLIPAUG_INLINE void write_bytes(void* target, int bytes, bool streams, const void* next,
                                VectorAt vector_at) {
  uint8_t* out = static_cast<uint8_t*>(target);
  streams = streams && (reinterpret_cast<uintptr_t>(out) | bytes) % kCacheLineBytes == 0;
  const auto whole_lines = [&](auto put) {
    for (ptrdiff_t at = 0; at + kCacheLineBytes <= bytes; at += kCacheLineBytes) {
      prefetch(next, at);
      for (ptrdiff_t i = 0; i < kCacheLineBytes; i += kVectorBytes)
        put(out + at + i, vector_at(at + i));
    }
  };
  if (streams) return whole_lines([](uint8_t* to, auto vector) { stream(to, vector); });
  whole_lines([](uint8_t* to, auto vector) { store(to, vector); });
  prefetch(next, bytes - 1);
  for (ptrdiff_t at = bytes - bytes % kCacheLineBytes; at < bytes; at += kVectorBytes) {
    const ptrdiff_t inside = smaller<ptrdiff_t>(at, bytes - kVectorBytes);
    store(out + inside, vector_at(inside));
  }
}

// out[i] = change(in[i]), where `change` takes a vector.
template <class Change>
CLIPAUG_INLINE void map_bytes(const Line& line, const uint8_t* in, uint8_t* out, Change change) {
  if (line.count < kVectorBytes) {
    for (int i = 0; i < line.count; ++i) out[i] = change(Vector<uint8_t>{in[i]})[0];
    return;
  }
  write_bytes(out, line.count, line.pass.streams, address_after(in, kPrefetchBytes),
              [&](ptrdiff_t at) { return change(load<uint8_t>(in + at)); });
}

// A lone instruction on uint8 that needs no floats, and so runs at the speed of a copy.
inline bool is_bytewise(const Pass& pass) {
  if (pass.program.size != 1 || pass.row.source.dtype != Dtype::UInt8 ||
      pass.row.target.dtype != Dtype::UInt8 || pass.row.target.x_stride != 1)
    return false;
  const Instruction& only = pass.program.instructions[0];
  const double* operands = only.operands;
  switch (only.opcode) {
    case Opcode::Pick:
    case Opcode::Table:
    case Opcode::Erase: return true;
    case Opcode::Invert: return operands[0] == 255;
    case Opcode::Solarize: return operands[0] >= 0 && operands[0] <= 255 && operands[1] == 255;
    case Opcode::Posterize: return operands[0] * (operands[1] + 1) == 256;
    default: return false;
  }
}

inline void finish_bytewise(const Line& line, Planes<uint8_t> planes) {
  const Instruction& only = line.pass.program.instructions[0];
  for (int c = 0; c < line.pass.channels; ++c) {
    const int from = only.opcode == Opcode::Pick ? static_cast<int>(only.operands[c]) : c;
    const uint8_t* __restrict in = planes.first + from * planes.pitch;
    uint8_t* __restrict out = line.target<uint8_t>() + c * line.pass.row.target.channel_stride;
    const auto each = [&](auto change) { map_bytes(line, in, out, change); };
    if (only.opcode == Opcode::Pick) {
      each([](auto x) { return x; });
    } else if (only.opcode == Opcode::Erase) {
      const Span span = line.inside(only.operands);
      gather_run(in, 1, line.count, out);
      std::memset(out + span.first, narrow<uint8_t>(only.operands[4 + c]), span.end - span.first);
    } else if (only.opcode == Opcode::Table) {
      const double* words =
          line.frame.statistics + static_cast<int64_t>(only.operands[0]) + 256 * c;
      uint8_t table[256];
      for (int level = 0; level < 256; ++level) table[level] = narrow<uint8_t>(words[level]);
#pragma GCC unroll 4
      for (int i = 0, count = line.count; i < count; ++i) out[i] = table[in[i]];
    } else if (only.opcode == Opcode::Posterize) {
      each([mask = static_cast<uint8_t>(256 - only.operands[0])](auto x) { return x & mask; });
    } else {
      const double threshold = only.opcode == Opcode::Invert ? 0 : __builtin_ceil(only.operands[0]);
      each([least = static_cast<uint8_t>(threshold)](auto x) { return x >= least ? ~x : x; });
    }
  }
}

// Crops and flips between planar clips. Lines can be so short that each call and branch counts.
template <class T>
void move_planes(const Pass& pass, const Frame& frame, int first, int end) {
  const View &from = pass.row.source, &to = pass.row.target;
  const int count = pass.columns, bytes = count * static_cast<int>(sizeof(T));
  const int ahead = larger(kPrefetchBytes / bytes, 1);
  const bool streams = pass.streams;
  const int32_t* source_lines = pass.y.first;
  const ptrdiff_t in_pitch = from.y_stride * ptrdiff_t{sizeof(T)}, out_pitch = to.y_stride;
  with_constant<1, -1>(pass.runs[0].step, [&](auto step) {
    const ptrdiff_t lowest = pass.runs[0].first - (step > 0 ? 0 : count - 1);
    for (ptrdiff_t c = 0; c < pass.channels; ++c) {
      const uint8_t* plane =
          frame.source + (c * from.channel_stride + lowest) * ptrdiff_t{sizeof(T)};
      T* out = Line{pass, frame, 0, 0, count}.target<T>() + c * to.channel_stride;
      for (int y = first; y < end; ++y) {
        const uint8_t* in = plane + source_lines[y] * in_pitch;
        const uint8_t* next = plane + source_lines[smaller(y + ahead, end - 1)] * in_pitch;
        write_bytes(out + y * out_pitch, bytes, streams, next, [&](ptrdiff_t at) {
          if (step > 0) return load<uint8_t>(in + at);
          return (Vector<uint8_t>)reversed<sizeof(T)>(
              load<uint8_t>(in + bytes - kVectorBytes - at));
        });
      }
    }
  });
}

template <class T>
void copy_lines(const Pass& pass, const Frame& frame, int first, int end) {
  const View &from = pass.row.source, &to = pass.row.target;
  const bool moves = only_moves(pass), bytewise = is_bytewise(pass);
  const bool packed_alike = from.x_stride == to.x_stride && from.channel_stride == 1;
  const bool one_run = pass.run_count == 1 && pass.runs[0].step * pass.runs[0].step == 1;
  if (moves && one_run && from.x_stride == 1 && to.x_stride == 1 && pass.columns >= kLanes<T>)
    return move_planes<T>(pass, frame, first, end);
  const int pixels = moves || bytewise || only_scales(pass) ? 8 * kFloatPixels : kFloatPixels;
  for_each_line(pass, frame, first, end, pixels, [&](const Line& line) {
    const T* in = source_line<T>(pass, frame.source, line.y);
    if (moves && to.x_stride == 1) {
      for (int c = 0; c < pass.channels; ++c)
        gather_plane(pass, in + c * from.channel_stride, line.count,
                     line.target<T>() + c * to.channel_stride);
      return;
    }
    if (moves && packed_alike && is_straight(pass)) {
      std::memcpy(line.target<T>(), in + pass.runs[0].first * from.x_stride,
                  sizeof(T) * pass.channels * line.count);
      return;
    }
    const Planes<T> planes = gather_planes(pass, in, line.count, Scratch::Gathered);
    if (moves) return store_planes<T>(line, planes.first, planes.pitch, [](T x) { return x; });
    if constexpr (std::is_same_v<T, uint8_t>)
      if (bytewise) return finish_bytewise(line, planes);
    finish(line, planes.first, planes.pitch);
  });
}

}  // namespace clipaug::CLIPAUG_ISA
