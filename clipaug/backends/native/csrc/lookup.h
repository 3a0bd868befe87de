// The start of a program as a table for each channel, as far as it takes levels to levels.
// The tables are the program's own results, so using them or not changes no bit.
#pragma once

#include "gather.h"
#include "pointwise.h"

namespace clipaug::CLIPAUG_ISA {

constexpr int kLevels = 256;

class LevelTable {
 public:
  void fill(const float* values) {
    store_bytes(entries_, values, kLevels);
    for (int level = 0; level < kLevels; ++level)
      steps_[level] =
          entries_[level] ^ (level % 128 < kGroupBytes ? 0 : entries_[level - kGroupBytes]);
  }

  void apply(const uint8_t* __restrict in, int count, uint8_t* __restrict out) const {
    if (kPicksBytes && count >= kVectorBytes)
      return for_each_vector<uint8_t>(
          count, [&](ptrdiff_t at) { store(out + at, look_up(load<uint8_t>(in + at))); });
    for (int i = 0; i < count; ++i) out[i] = entries_[in[i]];
  }

 private:
  CLIPAUG_INLINE Bytes look_up(Bytes levels) const {
#if defined(CLIPAUG_NEON)
    uint8x16_t found = vdupq_n_u8(0);
    for (int first = 0; first < kLevels; first += 64)
      found =
          vqtbx4q_u8(found, vld1q_u8_x4(entries_ + first), (uint8x16_t)(levels - uint8_t(first)));
    return (Bytes)found;
#else
    // x86 picks by an index's low four bits unless it is negative. So each 16 entries are kept as
    // their difference from the 16 before, and a level collects them up to its own.
    Bytes index = levels & 127, dark{}, bright{};
#pragma GCC unroll 8
    for (int first = 0; first < 128; first += kGroupBytes, index -= kGroupBytes) {
      dark ^= pick_bytes(load_to_each_group(steps_ + first), index);
      bright ^= pick_bytes(load_to_each_group(steps_ + 128 + first), index);
    }
    return (Vector<int8_t>)levels < 0 ? bright : dark;
#endif
  }

  uint8_t entries_[kLevels], steps_[kLevels];
};

class Lookup {
 public:
  // `pixels` is how many of the frame's are to come. Tables are not worth building for a few.
  Lookup(const Pass& pass, const Frame& frame, ptrdiff_t pixels) : rest_(pass) {
    if (pixels < 8 * kLevels || pass.wide) return;
    const int channels = pass.source_channels, usable = usable_length(pass);
    if (usable == 0) return;
    tables_ = scratch_of<LevelTable>(Scratch::Tables, channels);
    float* values = scratch_of<float>(Scratch::Values, ptrdiff_t{channels} * kLevels);
    for (int at = 0; at < channels * kLevels; ++at) values[at] = static_cast<float>(at % kLevels);
    // The store rounds what is left at the end.
    const bool stores_levels = pass.row.kernel != Kernel::Reduce &&
                               pass.row.target.dtype == Dtype::UInt8 && usable == pass.program.size;
    for (int done = 1; done <= usable; ++done) {
      run_program({pass.program.instructions + done - 1, 1}, {pass, frame, 0, 0, kLevels}, values,
                  kLevels);
      if (stores_levels ? done < usable : !are_levels(values, channels * kLevels)) continue;
      for (int c = 0; c < channels; ++c) tables_[c].fill(values + c * kLevels);
      rest_.program = {pass.program.instructions + done, pass.program.size - done};
      is_used_ = true;
    }
  }

  // The pass with what is left of its program.
  const Pass& rest() const { return rest_; }

  void write(int channel, const uint8_t* in, int count, uint8_t* out) const {
    if (is_used_) return tables_[channel].apply(in, count, out);
    gather_run(in, 1, count, out);
  }

  Planes<uint8_t> apply(Planes<uint8_t> planes, int count) const {
    if (!is_used_) return planes;
    uint8_t* out = scratch_of<uint8_t>(Scratch::Looked, ptrdiff_t{rest_.source_channels} * count);
    for (ptrdiff_t c = 0; c < rest_.source_channels; ++c)
      tables_[c].apply(planes.first + c * planes.pitch, count, out + c * count);
    return {out, count};
  }

 private:
  // How many instructions from the start could be tabled. Those that end as floats are left out.
  // The switch has no default, so that the compiler asks about a new opcode.
  static int usable_length(const Pass& pass) {
    int usable = 0;
    for (int at = 0; at < pass.program.size; ++at) {
      switch (pass.program.instructions[at].opcode) {
        case Opcode::Grey:
        case Opcode::Hue:
        case Opcode::Pick:
        case Opcode::Erase:
        case Opcode::Occlude:
        case Opcode::Tiles:
        case Opcode::Matrix:
        case Opcode::Gain:
        case Opcode::Tint:
        case Opcode::Noise: return usable;
        case Opcode::Round:
        case Opcode::Table:
        case Opcode::Posterize:
        case Opcode::Solarize:
        case Opcode::Invert: usable = at + 1; break;
        case Opcode::Truncate:
        case Opcode::Affine:
        case Opcode::Fill:
        case Opcode::Clamp:
        case Opcode::Power:
        case Opcode::Lift:
        case Opcode::Lookup:
        case Opcode::Contrast:
        case Opcode::Stretch: break;
      }
    }
    const bool stores = pass.row.kernel != Kernel::Reduce && pass.row.target.dtype == Dtype::UInt8;
    return stores ? pass.program.size : usable;
  }

  static bool are_levels(const float* values, int count) {
    int others = 0;
    for (int i = 0; i < count; ++i)
      others |=
          same_bits<int>(values[i]) ^ same_bits<int>(nearest<float>(saturate(values[i], 255.f)));
    return others == 0;
  }

  Pass rest_;
  LevelTable* tables_ = nullptr;
  bool is_used_ = false;
};

}  // namespace clipaug::CLIPAUG_ISA
