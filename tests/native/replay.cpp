// Runs tables sent on standard input and sends their targets back. See emulation.py.
#include <sys/mman.h>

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

// Between pages that fault. It begins with a page if its original did, or else ends with one.
class Guarded {
 public:
  Guarded(int64_t address, size_t size) : size_(size), mapped_(size - size % kPage + 3 * kPage) {
    area_ = static_cast<uint8_t*>(
        mmap(nullptr, mapped_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (area_ == MAP_FAILED || mprotect(area_ + kPage, mapped_ - 2 * kPage, PROT_READ | PROT_WRITE))
      std::abort();
    bytes_ = address % 4096 ? area_ + mapped_ - kPage - size : area_ + kPage;
    read_exactly(bytes_, size);
  }
  Guarded(const Guarded&) = delete;
  ~Guarded() { munmap(area_, mapped_); }

  uint8_t* bytes() const { return bytes_; }
  void send() const { std::fwrite(bytes_, 1, size_, stdout); }

 private:
  static constexpr size_t kPage = 1 << 16;
  size_t size_, mapped_;
  uint8_t *area_, *bytes_;
};

std::deque<Guarded> read_buffers(clipaug::Buffers& buffers) {
  std::deque<Guarded> contents;
  for (int64_t left = read_integer(); left > 0; --left) {
    const int64_t address = read_integer(), size = read_integer();
    buffers.add({address, contents.emplace_back(address, size).bytes(), size});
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
    for (const Guarded& target : targets) target.send();
    if (!statistics.empty()) std::fwrite(statistics.data(), 1, statistics.size(), stdout);
    std::fflush(stdout);
  }
}
