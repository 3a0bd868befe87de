// A row's pointwise program, read out of the data and checked.
#pragma once

#include <vector>

#include "checks.h"
#include "kernel.h"

namespace clipaug {

class RowProgram {
 public:
  // `from_floats`: the kernel hands over floats that are not yet rounded to the source dtype.
  RowProgram(const Row& row, const Data& data, bool from_floats);
  RowProgram(const RowProgram&) = delete;

  // Everything but the Fill.
  Program interior() const { return {interior_.data(), static_cast<int>(interior_.size())}; }
  // The Fill and what follows it.
  Program border() const { return {border_.data(), static_cast<int>(border_.size())}; }

  int most_channels() const { return most_channels_; }
  bool is_positional() const { return is_positional_; }

 private:
  void add(Opcode opcode, int64_t channels, std::vector<double> operands,
           const float* array = nullptr);

  int most_channels_;
  bool is_positional_ = false;
  std::vector<std::vector<double>> operands_;
  std::vector<Instruction> interior_, border_;
};

}  // namespace clipaug
