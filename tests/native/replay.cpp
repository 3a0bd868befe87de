// Runs tables sent on standard input and sends their targets back. See emulation.py.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>

#include "stage.h"

namespace {

void read_exactly(void* to, size_t size) {
  if (size && std::fread(to, 1, size, stdin) != size) std::exit(0);
}

int64_t read_integer() {
  int64_t value;
  read_exactly(&value, sizeof value);
  return value;
}

std::vector<uint8_t> read_bytes() {
  std::vector<uint8_t> bytes(read_integer());
  read_exactly(bytes.data(), bytes.size());
  return bytes;
}

std::deque<std::vector<uint8_t>> read_buffers(clipaug::Buffers& buffers) {
  std::deque<std::vector<uint8_t>> contents;
  for (int64_t left = read_integer(); left > 0; --left) {
    const int64_t address = read_integer();
    std::vector<uint8_t>& bytes = contents.emplace_back(read_bytes());
    buffers.add({address, bytes.data(), static_cast<int64_t>(bytes.size())});
  }
  return contents;
}

}  // namespace

int main(int, char** arguments) {
  for (;;) {
    const int threads = static_cast<int>(read_integer());
    const std::vector<uint8_t> rows = read_bytes(), data = read_bytes();
    std::vector<uint8_t> statistics = read_bytes();
    clipaug::Table table{std::vector<clipaug::Row>(rows.size() / sizeof(clipaug::Row)),
                         {data.data(), data.size()},
                         {},
                         {},
                         reinterpret_cast<double*>(statistics.data()),
                         static_cast<int64_t>(statistics.size() / 8)};
    std::memcpy(table.rows.data(), rows.data(), rows.size());
    const auto sources = read_buffers(table.sources), targets = read_buffers(table.targets);
    clipaug::run_table(table, arguments[1], threads);
    for (const std::vector<uint8_t>& bytes : targets)
      std::fwrite(bytes.data(), 1, bytes.size(), stdout);
    if (!statistics.empty()) std::fwrite(statistics.data(), 1, statistics.size(), stdout);
    std::fflush(stdout);
  }
}
