// The kernel that gathers a frame's sums, extremes or counts. statistics.cpp finishes them.
#pragma once

#include "finish.h"
#include "lookup.h"

namespace clipaug::CLIPAUG_ISA {

// Folds values into a fixed number of running results, so that the order of a sum is the same
// on every instruction set.
constexpr int kRunning = 16;

template <class Result, class Value, class Fold>
CLIPAUG_INLINE void fold_into(Result* running, const Value* __restrict values, int count,
                              Fold fold) {
  Result own[kRunning];
  std::memcpy(own, running, sizeof own);
  int i = 0;
  for (; i + kRunning <= count; i += kRunning)
#pragma GCC unroll 1
    for (int j = 0; j < kRunning; ++j) own[j] = fold(own[j], values[i + j]);
  std::memcpy(running, own, sizeof own);
  for (int j = 0; i + j < count; ++j) running[j] = fold(running[j], values[i + j]);
}

template <class Real>
class Summary {
 public:
  explicit Summary(Statistic statistic) : statistic_(statistic) {
    for (int j = 0; j < kRunning; ++j) least_[j] = __builtin_inf(), most_[j] = -__builtin_inf();
  }

  void add(const Real* values, int count) {
    if (statistic_ == Statistic::Mean) {
      fold_into(sums_, values, count, [](double sum, Real x) { return sum + x; });
    } else if (statistic_ == Statistic::Range) {
      fold_into(least_, values, count, [](Real least, Real x) { return smaller(x, least); });
      fold_into(most_, values, count, [](Real most, Real x) { return larger(x, most); });
    } else {
      uint8_t* __restrict levels = scratch_of<uint8_t>(Scratch::Block, count);
      for (int i = 0; i < count; ++i) levels[i] = narrow<uint8_t>(values[i]);
      add_levels(levels, count);
    }
  }

  void add_levels(const uint8_t* levels, int count) {
    if (statistic_ == Statistic::Range) {
      uint8_t least = 255, most = 0;
      for (int i = 0; i < count; ++i)
        least = smaller(least, levels[i]), most = larger(most, levels[i]);
      least_[0] = smaller<Real>(least, least_[0]), most_[0] = larger<Real>(most, most_[0]);
      return;
    }
    // Neighbours are often equal, so they count in different tables and need not wait.
    int i = 0;
    for (; i + kTables <= count; i += kTables)
      for (int j = 0; j < kTables; ++j) ++counts_[j][levels[i + j]];
    for (; i < count; ++i) ++counts_[0][levels[i]];
  }

  void write(double* words) const {
    if (statistic_ == Statistic::Histogram) {
      for (int level = 0; level < 256; ++level) {
        words[level] = 0;
        for (const auto& counts : counts_) words[level] += counts[level];
      }
    } else if (statistic_ == Statistic::Mean) {
      words[0] = 0;
      for (double sum : sums_) words[0] += sum;
    } else {
      words[0] = least_[0], words[1] = most_[0];
      for (Real least : least_) words[0] = smaller<double>(words[0], least);
      for (Real most : most_) words[1] = larger<double>(words[1], most);
    }
  }

 private:
  static constexpr int kTables = 4;
  Statistic statistic_;
  double sums_[kRunning] = {};
  Real least_[kRunning], most_[kRunning];
  uint32_t counts_[kTables][256] = {};
};

template <class Real>
void count_in_tiles(const Line& line, const Real* values, double* counts) {
  const auto down = static_cast<int>(line.pass.parameters[4]);
  const auto across = static_cast<int>(line.pass.parameters[5]), width = line.count / across;
  if (line.y == 0) std::memset(counts, 0, sizeof(double) * 256 * down * across);
  uint8_t* __restrict levels = scratch_of<uint8_t>(Scratch::Block, line.count);
  for (int i = 0; i < line.count; ++i) levels[i] = narrow<uint8_t>(values[i]);
  counts += 256 * across * (line.y / (line.pass.lines / down));
  // Neighbours are often equal, so the tiles take turns, and no count waits for the one before.
  for (int i = 0; i < width; ++i)
    for (int tile = 0; tile < across; ++tile) ++counts[256 * tile + levels[tile * width + i]];
}

template <class T, class Real>
void reduce_frame(const Pass& pass, const Frame& frame) {
  const auto statistic = static_cast<Statistic>(static_cast<int>(pass.parameters[0]));
  Summary<Real> summaries[3] = {Summary<Real>(statistic), Summary<Real>(statistic),
                                Summary<Real>(statistic)};
  constexpr bool kOfBytes = std::is_same_v<T, uint8_t>;
  const Lookup lookup(pass, frame, kOfBytes ? ptrdiff_t{pass.lines} * pass.columns : 0);
  const Pass& rest = lookup.rest();
  // A sum of doubles would show how lines were merged.
  const bool in_tiles = statistic == Statistic::Tiles;
  const int pixels = pass.wide || in_tiles ? 0 : kFloatPixels;
  double* words = frame.statistics + static_cast<int64_t>(pass.parameters[2]);
  for_each_line(rest, frame, 0, pass.lines, pixels, [&](const Line& line) {
    const T* in = source_line<T>(pass, frame.source, line.y);
    Planes<T> planes = gather_planes(pass, in, line.count, Scratch::Gathered);
    if constexpr (kOfBytes) {
      planes = lookup.apply(planes, line.count);
      if (statistic != Statistic::Mean && !in_tiles && rest.program.size == 0) {
        for (int c = 0; c < pass.channels; ++c)
          summaries[c].add_levels(planes.first + c * planes.pitch, line.count);
        return;
      }
    }
    const ptrdiff_t padded = round_up(line.count, kPadding);
    const Real* values = evaluate<Real>(rest.program, line, planes.first, planes.pitch, padded);
    if (in_tiles) return count_in_tiles(line, values, words);
    for (int c = 0; c < pass.channels; ++c) summaries[c].add(values + c * padded, line.count);
  });
  if (in_tiles) return;
  for (int c = 0; c < pass.channels; ++c) summaries[c].write(words + c * words_of(statistic));
}

}  // namespace clipaug::CLIPAUG_ISA
