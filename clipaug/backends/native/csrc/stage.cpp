#include "stage.h"

#include <algorithm>
#include <deque>

#include "patches.h"
#include "prepared.h"
#include "statistics.h"
#include "threads.h"

namespace clipaug {

#define CLIPAUG_DECLARE_KERNEL(isa)           \
  namespace isa {                             \
  void kernel(const Pass&, Frames, int, int); \
  }
CLIPAUG_DECLARE_KERNEL(avx512)
CLIPAUG_DECLARE_KERNEL(avx2)
CLIPAUG_DECLARE_KERNEL(neon)
CLIPAUG_DECLARE_KERNEL(portable)

namespace {

struct NamedKernel {
  const char* name;
  KernelFunction kernel;
};

std::vector<NamedKernel> usable_kernels() {
  std::vector<NamedKernel> kernels;
#ifdef CLIPAUG_HAS_X86_KERNELS
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512dq"))
    kernels.push_back({"avx512", avx512::kernel});
  if (__builtin_cpu_supports("avx2")) kernels.push_back({"avx2", avx2::kernel});
#endif
#ifdef CLIPAUG_HAS_EMULATED_KERNELS
  kernels.push_back({"avx512", avx512::kernel});
#endif
#ifdef CLIPAUG_HAS_NEON_KERNELS
  kernels.push_back({"neon", neon::kernel});
#endif
  kernels.push_back({"portable", portable::kernel});
  return kernels;
}

KernelFunction kernel_named(const std::string& name) {
  for (const NamedKernel& usable : usable_kernels())
    if (name == usable.name) return usable.kernel;
  refuse("this processor lacks the instruction set");
}

struct Task {
  const Pass* pass;
  size_t first_frame;
  int frames, first, end;
};

// A thread is worth waking for about this many values read and written.
constexpr int64_t kValuesPerThread = 1 << 17;
// Past a core's share of the cache, results go straight to memory.
// A copy of bytes is bound by memory alone, and gains from that only past the whole cache.
int64_t streamed_bytes(Dtype dtype) { return dtype == Dtype::UInt8 ? 16 << 20 : 4 << 20; }
// Tasks are a multiple of the tallest tile.
constexpr int kLinesPerTile = 32;
constexpr int kSharingFrames = 32;

double values_per_line(const Pass& pass) {
  const bool has_neighbours = pass.row.kernel >= Kernel::Filter;
  const double taps = has_neighbours || pass.row.kernel == Kernel::Convolve
                          ? pass.parameters[0] + pass.parameters[1]
                          : pass.y.width / 2.0 * pass.x.width / 2.0;
  return (1 + taps + pass.program.size) * pass.channels * static_cast<double>(pass.row.x.size);
}

Frame find_frame(const Row& row, Table& table, int64_t number) {
  const auto regular = [&](const View& view) {
    return number * view.frame_stride * size_of(view.dtype);
  };
  const auto source_at = [&](int64_t offset) {
    return table.sources.frame(row.source, offset, row.source_channels, row.source_height,
                               row.source_width);
  };
  const int64_t offset =
      row.offsets_at < 0 ? regular(row.source) : table.data.integer(row.offsets_at + number);
  const int64_t words = row.statistics_at + number * row.statistics_stride;
  require(words + row.statistics_stride <= table.statistics_size, "too few words of statistics");
  Frame frame{static_cast<int>(number), source_at(offset), nullptr, nullptr, nullptr,
              table.statistics + words};
  if (row.kernel == Kernel::Mix) frame.partner = source_at(offset + row.partner_offset);
  if (row.patches.frames)
    frame.target = find_patches(row, table.targets, number);
  else if (row.kernel != Kernel::Reduce)
    frame.target =
        table.targets.frame(row.target, regular(row.target), row.channels, row.y.size, row.x.size);
  return frame;
}

void add_tasks(const Pass& pass, size_t first_frame, size_t rows, int threads,
               std::vector<Task>& tasks) {
  // A warp of bytes finds its taps once for all the frames of a task.
  const bool shares = pass.row.kernel == Kernel::Warp && pass.arithmetic == Arithmetic::Fixed;
  const int frames = static_cast<int>(pass.row.frames), together = shares ? kSharingFrames : 1;
  // Frames are cut up only as far as needed to give every thread several tasks. A frame's
  // statistics are gathered by one thread, so that its sums have one order.
  const int64_t uncut = static_cast<int64_t>(rows) * ((frames + together - 1) / together);
  const bool whole = threads == 1 || pass.row.kernel == Kernel::Reduce;
  const int64_t pieces = whole ? 1 : (8 * threads + uncut - 1) / uncut;
  const int tiles = (pass.lines + kLinesPerTile - 1) / kLinesPerTile;
  const int lines = kLinesPerTile * std::max(static_cast<int>((tiles + pieces - 1) / pieces), 1);
  for (int number = 0; number < frames; number += together)
    // A frame that is all border still needs one task.
    for (int first = 0; first == 0 || first < pass.lines; first += lines)
      tasks.push_back({&pass, first_frame + number, std::min(together, frames - number), first,
                       std::min(first + lines, pass.lines)});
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
  const KernelFunction kernel = kernel_named(instruction_set);
  double written = 0;
  for (const Row& row : table.rows) {
    check_row(row);
    if (row.patches.frames) check_patches(row);
    const int64_t frame = row.channels * row.y.size * row.x.size * size_of(row.target.dtype);
    written += static_cast<double>(frame) * static_cast<double>(row.frames);
  }
  std::deque<PreparedRow> prepared;
  std::vector<Frame> frames;
  std::vector<Task> tasks;
  double values = 0;
  for (const Row& row : table.rows) {
    const bool streams = written >= static_cast<double>(streamed_bytes(row.target.dtype));
    const Pass& pass = prepared.emplace_back(row, table.data, streams).pass();
    add_tasks(pass, frames.size(), table.rows.size(), threads, tasks);
    for (int64_t number = 0; number < row.frames; ++number) {
      const Frame frame = find_frame(row, table, number);
      if (number > 0) frames.back().next_source = frame.source;
      frames.push_back(frame);
    }
    values += values_per_line(pass) * pass.lines * static_cast<double>(row.frames);
  }
  const int useful = static_cast<int>(std::min<double>(threads, 1 + values / kValuesPerThread));
  parallel_for(tasks.size(), useful, [&](size_t index) {
    const Task& task = tasks[index];
    const Frames own{&frames[task.first_frame], task.frames};
    if (task.pass->row.patches.frames)
      return run_into_patches(kernel, *task.pass, own, task.first, task.end);
    kernel(*task.pass, own, task.first, task.end);
  });
  for (const PreparedRow& row : prepared)
    if (row.pass().row.kernel == Kernel::Reduce) finish_statistics(row.pass(), table.statistics);
}

}  // namespace clipaug
