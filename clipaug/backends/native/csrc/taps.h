// Which source pixels each output pixel of an axis is made of, and with what weights.
#pragma once

#include <vector>

#include "kernel.h"

namespace clipaug {

// A resampling filter, or the 2 * radius + 1 weights of a convolution.
struct Weighing {
  Filter filter;
  int radius = 0;
  const double* weights = nullptr;
};

// An upper bound that depends on the scale alone, so that cropping cannot change it.
int most_taps(const Axis& axis, const Weighing& weighing);

class TapTable {
 public:
  // Throws if a tap lies outside the `held` pixels of the source.
  TapTable(const Axis& axis, const Weighing& weighing, Border border, Arithmetic arithmetic,
           int64_t held);
  TapTable() = default;

  Taps taps() const;
  // The output pixel of the first tap. A constant border has no taps.
  int start() const { return start_; }
  // Empty if there would be too many to be of use.
  std::vector<Run> runs() const;

 private:
  // Gives every pixel as many taps, by adding zero weights within what the others read. That is
  // cheaper than loops whose length varies.
  void pad_taps(std::vector<double>& weights, int pitch);
  void store_weights(const std::vector<double>& weights, int pitch);

  Arithmetic arithmetic_ = Arithmetic::Copy;
  int start_ = 0, width_ = 1, direction_ = 1;
  std::vector<int32_t> first_, count_, fixed_;
  std::vector<float> floats_;
  std::vector<double> doubles_;
};

}  // namespace clipaug
