#include "program.h"

#include <utility>

namespace clipaug {
namespace {

int64_t operand_count(Opcode opcode, int64_t channels) {
  switch (opcode) {
    case Opcode::Round:
    case Opcode::Truncate: return 1;
    case Opcode::Affine: return 2 * channels;
    case Opcode::Fill: return channels;
  }
  refuse("unknown opcode");
}

}  // namespace

RowProgram::RowProgram(const Row& row, const Data& data, Arithmetic arithmetic) {
  int64_t at = row.program_at;
  const int64_t size = data.integer(at++);

  // Filtered floats take the source's dtype first, unless the store is about to do that.
  const bool stored_at_once = size == 0 && row.source.dtype == row.target.dtype;
  if (arithmetic == Arithmetic::Float && row.source.dtype != Dtype::Float32 && !stored_at_once)
    add(Opcode::Round, {static_cast<double>(row.source.dtype)});

  for (int64_t done = 0; done < size; ++done) {
    const auto opcode = static_cast<Opcode>(data.integer(at++));
    const int64_t count = data.integer(at++);
    require(count == operand_count(opcode, row.channels), "wrong number of operands");
    std::vector<double> operands(count);
    for (double& operand : operands) operand = data.real(at++);
    if (opcode == Opcode::Round)
      require(operands[0] >= 0 && operands[0] <= static_cast<double>(Dtype::Float64),
              "rounding to an unknown dtype");
    if (opcode == Opcode::Truncate)
      require(operands[0] >= 0 && operands[0] <= 65535, "truncating to an unknown range");
    add(opcode, std::move(operands));
  }
  require(border_.empty() == (row.border != Border::Constant),
          "a fill and a constant border go together");
}

void RowProgram::add(Opcode opcode, std::vector<double> operands) {
  const Instruction instruction{opcode, operands_.emplace_back(std::move(operands)).data()};
  if (opcode != Opcode::Fill) interior_.push_back(instruction);
  if (opcode == Opcode::Fill || !border_.empty()) border_.push_back(instruction);
}

}  // namespace clipaug
