// The end of kernels that make uint8 levels: as much of the program as needs no floats.
#pragma once

#include "finish.h"
#include "gather.h"
#include "lookup.h"

namespace clipaug::CLIPAUG_ISA {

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
    for (int i = 0; i < line.count; ++i) out[i] = change(Bytes{in[i]})[0];
    return;
  }
  write_bytes(out, line.count, line.pass.streams, address_after(in, kPrefetchBytes),
              [&](ptrdiff_t at) { return change(load<uint8_t>(in + at)); });
}

// A lone instruction on uint8 that needs no floats, or any number of erasures. They run at the
// speed of a copy.
inline bool is_bytewise(const Pass& pass) {
  if (pass.program.size == 0 || pass.row.source.dtype != Dtype::UInt8 ||
      pass.row.target.dtype != Dtype::UInt8 || pass.row.target.x_stride != 1)
    return false;
  const Instruction& only = pass.program.instructions[0];
  for (int at = 1; at < pass.program.size; ++at)
    if (only.opcode != Opcode::Erase || pass.program.instructions[at].opcode != Opcode::Erase)
      return false;
  const double* operands = only.operands;
  switch (only.opcode) {
    case Opcode::Pick:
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
      gather_run(in, 1, line.count, out);
      for (int at = 0; at < line.pass.program.size; ++at) {
        const double* operands = line.pass.program.instructions[at].operands;
        if (const Span span = line.inside(operands); span.first < span.end)
          std::memset(out + span.first, narrow<uint8_t>(operands[4 + c]), span.end - span.first);
      }
    } else if (only.opcode == Opcode::Posterize) {
      each([mask = static_cast<uint8_t>(256 - only.operands[0])](auto x) { return x & mask; });
    } else {
      const double threshold = only.opcode == Opcode::Invert ? 0 : __builtin_ceil(only.operands[0]);
      each([least = static_cast<uint8_t>(threshold)](auto x) { return x >= least ? ~x : x; });
    }
  }
}

class ByteFinisher {
 public:
  // `pixels` is how many are to come, which says whether a table pays.
  ByteFinisher(const Pass& pass, const Frame& frame, ptrdiff_t pixels)
      : lookup_(pass, frame, is_bytewise(pass) ? 0 : pixels),
        rest_(lookup_.rest()),
        moves_(only_moves(rest_)),
        bytewise_(is_bytewise(rest_)) {}

  bool needs_floats() const { return !moves_ && !bytewise_; }

  void operator()(const Frame& frame, int y, int x, int count, Planes<uint8_t> planes) const {
    const Line line{rest_, frame, y, x, count};
    const View& to = rest_.row.target;
    if (moves_ && to.x_stride == 1) {
      for (int c = 0; c < rest_.channels; ++c)
        lookup_.write(c, planes.first + c * planes.pitch, count,
                      line.target<uint8_t>() + c * to.channel_stride);
      return;
    }
    planes = lookup_.apply(planes, count);
    if (moves_)
      store_planes<uint8_t>(line, planes.first, planes.pitch, [](uint8_t v) { return v; });
    else if (bytewise_)
      finish_bytewise(line, planes);
    else
      finish(line, planes.first, planes.pitch);
  }

 private:
  const Lookup lookup_;
  const Pass& rest_;
  const bool moves_, bytewise_;
};

}  // namespace clipaug::CLIPAUG_ISA
