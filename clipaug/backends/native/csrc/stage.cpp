#include "stage.h"

#include <algorithm>
#include <deque>

#include "program.h"
#include "taps.h"
#include "threads.h"

namespace clipaug {

#define CLIPAUG_DECLARE_KERNEL(isa)                             \
  namespace isa {                                               \
  void kernel(const Pass&, const uint8_t*, uint8_t*, int, int); \
  }
CLIPAUG_DECLARE_KERNEL(avx512)
CLIPAUG_DECLARE_KERNEL(avx2)
CLIPAUG_DECLARE_KERNEL(neon)
CLIPAUG_DECLARE_KERNEL(portable)

namespace {

struct NamedKernel {
  const char* name;
  Kernel kernel;
};

std::vector<NamedKernel> usable_kernels() {
  std::vector<NamedKernel> kernels;
#ifdef CLIPAUG_HAS_X86_KERNELS
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq"))
    kernels.push_back({"avx512", avx512::kernel});
  if (__builtin_cpu_supports("avx2")) kernels.push_back({"avx2", avx2::kernel});
#endif
#ifdef CLIPAUG_HAS_NEON_KERNELS
  kernels.push_back({"neon", neon::kernel});
#endif
  kernels.push_back({"portable", portable::kernel});
  return kernels;
}

Kernel kernel_named(const std::string& name) {
  for (const NamedKernel& usable : usable_kernels())
    if (name == usable.name) return usable.kernel;
  refuse("this processor lacks the instruction set");
}

Arithmetic arithmetic_for(const Row& row) {
  if (row.filter < Filter::Bilinear) return Arithmetic::Copy;
  if (row.source.dtype == Dtype::Float64) return Arithmetic::Double;
  const int taps = std::max(most_taps(row.y, row.filter), most_taps(row.x, row.filter));
  const bool fixed = row.source.dtype == Dtype::UInt8 && taps <= kMaxFixedTaps;
  return fixed ? Arithmetic::Fixed : Arithmetic::Float;
}

// Owns the tables that a Pass points to.
class PreparedRow {
 public:
  PreparedRow(const Row& row, const Data& data, bool streams)
      : arithmetic_(arithmetic_for(row)),
        y_(row.y, row.filter, row.border, arithmetic_, row.source_height),
        x_(row.x, row.filter, row.border, arithmetic_, row.source_width),
        runs_(arithmetic_ == Arithmetic::Copy ? x_.runs() : std::vector<Run>()),
        program_(row, data, arithmetic_),
        pass{arithmetic_,
             row.source.dtype == Dtype::Float64 || row.target.dtype == Dtype::Float64,
             streams,
             static_cast<int>(row.channels),
             row.source,
             row.target,
             y_.taps(),
             x_.taps(),
             y_.start(),
             x_.start(),
             static_cast<int>(row.y.size),
             static_cast<int>(row.x.size),
             runs_.empty() ? nullptr : runs_.data(),
             static_cast<int>(runs_.size()),
             program_.interior(),
             program_.border()} {}

 private:
  Arithmetic arithmetic_;
  TapTable y_, x_;
  std::vector<Run> runs_;
  RowProgram program_;

 public:
  const Pass pass;
};

struct Task {
  const Pass* pass;
  const uint8_t* source;
  uint8_t* target;
  int first, end;
};

// A thread is worth waking for about this many values read and written.
constexpr int64_t kValuesPerThread = 1 << 17;
// Past a core's share of the cache, results go straight to memory.
constexpr int64_t kStreamedBytes = 4 << 20;
// Tasks are a multiple of the tallest tile.
constexpr int kLinesPerTile = 32;

double values_per_line(const Pass& pass) {
  return (1 + pass.y.width / 2.0 * pass.x.width / 2.0) * pass.channels * pass.width;
}

void add_tasks(const Row& row, const Pass& pass, Table& table, int threads,
               std::vector<Task>& tasks) {
  // Frames are cut up only as far as needed to give every thread several tasks.
  const int64_t frames = row.frames * static_cast<int64_t>(table.rows.size());
  const int64_t pieces = threads == 1 ? 1 : (8 * threads + frames - 1) / frames;
  const int tiles = (pass.y.size + kLinesPerTile - 1) / kLinesPerTile;
  const int lines = kLinesPerTile * std::max(static_cast<int>((tiles + pieces - 1) / pieces), 1);
  for (int64_t frame = 0; frame < row.frames; ++frame) {
    const auto regular = [&](const View& view) {
      return frame * view.frame_stride * size_of(view.dtype);
    };
    const int64_t offset =
        row.offsets_at < 0 ? regular(row.source) : table.data.integer(row.offsets_at + frame);
    const uint8_t* source =
        table.sources.frame(row.source, offset, row.channels, row.source_height, row.source_width);
    uint8_t* target =
        table.targets.frame(row.target, regular(row.target), row.channels, row.y.size, row.x.size);
    // A frame that is all border still needs one task.
    for (int first = 0; first == 0 || first < pass.y.size; first += lines)
      tasks.push_back({&pass, source, target, first, std::min(first + lines, pass.y.size)});
  }
}

}  // namespace

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const NamedKernel& usable : usable_kernels()) names.emplace_back(usable.name);
  return names;
}

void run_table(Table& table, const std::string& instruction_set, int threads) {
  require(threads >= 1, "the thread count is not positive");
  threads = std::min(threads, kMaxThreads);
  const Kernel kernel = kernel_named(instruction_set);
  double written = 0;
  for (const Row& row : table.rows) {
    check_row(row);
    const int64_t frame = row.channels * row.y.size * row.x.size * size_of(row.target.dtype);
    written += static_cast<double>(frame) * static_cast<double>(row.frames);
  }
  std::deque<PreparedRow> prepared;
  std::vector<Task> tasks;
  double values = 0;
  for (const Row& row : table.rows) {
    const Pass& pass = prepared.emplace_back(row, table.data, written >= kStreamedBytes).pass;
    add_tasks(row, pass, table, threads, tasks);
    values += values_per_line(pass) * pass.height * static_cast<double>(row.frames);
  }
  const int useful = static_cast<int>(std::min<double>(threads, 1 + values / kValuesPerThread));
  parallel_for(tasks.size(), useful, [&](size_t index) {
    const Task& task = tasks[index];
    kernel(*task.pass, task.source, task.target, task.first, task.end);
  });
}

}  // namespace clipaug
