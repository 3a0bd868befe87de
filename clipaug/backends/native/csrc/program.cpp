#include "program.h"

#include <algorithm>
#include <utility>

namespace clipaug {
namespace {

size_t operand_count(Opcode opcode, int64_t before, int64_t channels) {
  switch (opcode) {
    case Opcode::Round:
    case Opcode::Clamp:
    case Opcode::Invert:
    case Opcode::Grey:
    case Opcode::Hue:
    case Opcode::Stretch:
    case Opcode::Table: return 1;
    case Opcode::Truncate:
    case Opcode::Gain:
    case Opcode::Posterize:
    case Opcode::Solarize:
    case Opcode::Contrast: return 2;
    case Opcode::Tint:
    case Opcode::Power:
    case Opcode::Lift: return 3;
    case Opcode::Affine: return 2 * channels;
    case Opcode::Fill:
    case Opcode::Pick: return channels;
    case Opcode::Erase: return 4 + channels;
    case Opcode::Noise: return 14;
    case Opcode::Lookup: return 4;
    case Opcode::Occlude: return 5;
    case Opcode::Tiles: return 9;
    case Opcode::Matrix: return channels * (before + 1);
  }
  refuse("unknown opcode");
}

// Whatever a kernel turns into an index or an integer.
void check_operands(const Row& row, Opcode opcode, int64_t before, int64_t channels,
                    const std::vector<double>& operands) {
  require(operands.size() == operand_count(opcode, before, channels), "wrong number of operands");
  require(channels == before || opcode == Opcode::Pick || opcode == Opcode::Matrix,
          "the channel count changes unasked");
  switch (opcode) {
    case Opcode::Round:
      checked_integer(operands[0], 0, static_cast<int64_t>(Dtype::Float64));
      break;
    case Opcode::Truncate:
      for (double end : operands) checked_integer(end, INT16_MIN, UINT16_MAX);
      break;
    case Opcode::Posterize: checked_integer(operands[1], 0, 255); break;
    case Opcode::Grey:
    case Opcode::Tint:
    case Opcode::Hue: require(channels == 3, "a colour instruction needs three channels"); break;
    case Opcode::Pick:
      for (double channel : operands) checked_integer(channel, 0, before - 1);
      break;
    case Opcode::Noise:
      check_box(&operands[4]);
      for (int at : {8, 9}) checked_integer(operands[at], 0, UINT32_MAX);
      [[fallthrough]];
    case Opcode::Erase: check_box(&operands[0]); break;
    case Opcode::Contrast: check_slot(row, operands[0], Statistic::Mean, 1); break;
    case Opcode::Stretch: check_slot(row, operands[0], Statistic::Range, channels); break;
    case Opcode::Table: check_slot(row, operands[0], Statistic::Histogram, channels); break;
    case Opcode::Occlude:
      check_box(&operands[0]);
      check_slot(row, operands[4], Statistic::Mean, channels);
      break;
    case Opcode::Tiles:
      require(channels == 1 || channels == 3, "tiles need one channel or three");
      check_tiles(row, operands[0], &operands[7]);
      for (int at : {1, 3}) checked_integer(operands[at], 0, UINT16_MAX);
      for (int at : {2, 4}) checked_integer(operands[at], -1, 1);
      for (int at : {5, 6}) checked_integer(operands[at], 1, INT32_MAX);
      break;
    default: break;
  }
}

const float* array_of(const Row& row, const Data& data, Opcode opcode, int64_t channels,
                      const std::vector<double>& operands) {
  if (opcode != Opcode::Lookup && opcode != Opcode::Gain) return nullptr;
  const bool is_gain = opcode == Opcode::Gain;
  const int64_t planes = checked_integer(operands[!is_gain], 1, channels);
  require(planes == 1 || planes == channels, "an array lacks some channels");
  require(!is_gain || row.border == Border::None, "a gain has a border");
  const int64_t size = is_gain ? row.y.size * row.x.size : checked_integer(operands[2], 2, 1 << 16);
  return static_cast<const float*>(data.array(operands.back(), 4 * planes * size));
}

bool can_clamp(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  return !instruction.top &&
         (opcode == Opcode::Affine || opcode == Opcode::Contrast || opcode == Opcode::Stretch ||
          opcode == Opcode::Grey || opcode == Opcode::Hue);
}

void append(std::vector<Instruction>& program, const Instruction& instruction) {
  if (instruction.opcode == Opcode::Clamp && !program.empty() && can_clamp(program.back()))
    program.back().top = instruction.operands;
  else
    program.push_back(instruction);
}

}  // namespace

RowProgram::RowProgram(const Row& row, const Data& data, bool from_floats)
    : most_channels_(static_cast<int>(row.source_channels)) {
  int64_t at = row.program_at, channels = row.source_channels;
  const int64_t size = data.integer(at++);

  // Floats take the source's dtype first, unless the store is about to do that.
  const bool stored_at_once = size == 0 && row.source.dtype == row.target.dtype;
  if (from_floats && row.source.dtype < Dtype::Float32 && !stored_at_once)
    add(Opcode::Round, channels, {static_cast<double>(row.source.dtype)});

  for (int64_t done = 0; done < size; ++done) {
    const auto opcode = static_cast<Opcode>(data.integer(at++));
    const int64_t before = std::exchange(channels, data.integer(at++));
    check_channels(channels);
    std::vector<double> operands = data.reals(at);
    at += 1 + static_cast<int64_t>(operands.size());
    check_operands(row, opcode, before, channels, operands);
    // The store clamps too.
    if (done == size - 1 && !interior_.empty() && interior_.back().opcode == Opcode::Noise &&
        opcode == Opcode::Clamp && operands[0] == 255 && row.target.dtype == Dtype::UInt8 &&
        row.kernel != Kernel::Reduce)
      break;
    const float* array = array_of(row, data, opcode, channels, operands);
    add(opcode, channels, std::move(operands), array);
  }
  require(channels == row.channels, "the program ends with other channels than the target has");
  require(border_.empty() == (row.border != Border::Constant),
          "a fill and a constant border go together");
}

void RowProgram::add(Opcode opcode, int64_t channels, std::vector<double> operands,
                     const float* array) {
  const auto taken = static_cast<int>(static_cast<int64_t>(operands.size()) / channels - 1);
  const Instruction instruction{opcode,
                                static_cast<int>(channels),
                                operands_.emplace_back(std::move(operands)).data(),
                                nullptr,
                                array,
                                taken};
  most_channels_ = std::max(most_channels_, instruction.channels);
  is_positional_ |= opcode == Opcode::Erase || opcode == Opcode::Noise ||
                    opcode == Opcode::Occlude || opcode == Opcode::Tiles || opcode == Opcode::Gain;
  if (opcode != Opcode::Fill) append(interior_, instruction);
  if (opcode == Opcode::Fill || !border_.empty()) append(border_, instruction);
}

}  // namespace clipaug
