// A checked row with its tables built. It owns all that its Pass points to.
#pragma once

#include "picks.h"
#include "program.h"
#include "taps.h"

namespace clipaug {

class PreparedRow {
 public:
  PreparedRow(const Row& row, const Data& data, bool streams);

  const Pass& pass() const { return pass_; }

 private:
  void build_taps(const Row& row);
  void plan_gathering(const Row& row);
  bool is_flat(const Row& row) const;

  std::vector<double> parameters_;
  Weighing down_, across_;
  Arithmetic arithmetic_;
  RowProgram program_;
  TapTable y_, x_;
  std::vector<Run> runs_;
  PickTable picks_;
  Pass pass_{};
};

}  // namespace clipaug
