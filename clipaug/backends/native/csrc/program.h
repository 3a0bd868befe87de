// A row's pointwise program, read out of the data and checked.
#pragma once

#include <vector>

#include "checks.h"
#include "kernel.h"

namespace clipaug {

class RowProgram {
 public:
  RowProgram(const Row& row, const Data& data, Arithmetic arithmetic);
  RowProgram(const RowProgram&) = delete;

  // Everything but the Fill.
  Program interior() const { return {interior_.data(), static_cast<int>(interior_.size())}; }
  // The Fill and what follows it.
  Program border() const { return {border_.data(), static_cast<int>(border_.size())}; }

 private:
  void add(Opcode opcode, std::vector<double> operands);

  std::vector<std::vector<double>> operands_;
  std::vector<Instruction> interior_, border_;
};

}  // namespace clipaug
