// Running a table of rows. Nothing here knows of Python.
#pragma once

#include <string>
#include <vector>

#include "checks.h"

namespace clipaug {

// The instruction sets that this build has and this processor runs, the fastest first.
std::vector<std::string> instruction_sets();

struct Table {
  std::vector<Row> rows;
  Data data;
  Buffers sources, targets;
  double* statistics;
  int64_t statistics_size;
};

// Checks every row, then runs them all. Rows must not read what another writes.
void run_table(Table& table, const std::string& instruction_set, int threads);

}  // namespace clipaug
