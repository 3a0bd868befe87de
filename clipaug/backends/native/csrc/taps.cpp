#include "taps.h"

#include <algorithm>
#include <cmath>

#include "checks.h"

namespace clipaug {
namespace {

bool is_cubic(Filter filter) {
  return filter == Filter::Bicubic || filter == Filter::BicubicAntialiased;
}

double scale_of(const Axis& axis) {
  return static_cast<double>(axis.length) / static_cast<double>(axis.resized);
}

double stretch_of(double scale, Filter filter) {
  return filter >= Filter::BilinearAntialiased ? std::max(scale, 1.0) : 1.0;
}

// In pixels of the source, as is a distance.
double reach_of(double scale, Filter filter) {
  if (filter == Filter::Area) return (scale + 1) / 2;
  return (filter == Filter::Lanczos ? 3 : is_cubic(filter) ? 2 : 1) * stretch_of(scale, filter);
}

double weight_at(double distance, double scale, Filter filter) {
  if (filter == Filter::Area)
    return std::clamp((scale + 1) / 2 - std::abs(distance), 0.0, std::min(scale, 1.0));
  const double d = std::abs(distance / stretch_of(scale, filter));
  if (filter == Filter::Lanczos) {
    const double angle = std::max(d * 3.141592653589793, 1e-9);
    return d < 3 ? 3 * std::sin(angle) * std::sin(angle / 3) / (angle * angle) : 0;
  }
  if (!is_cubic(filter)) return std::max(1 - d, 0.0);
  const double a = filter == Filter::Bicubic ? -0.75 : -0.5;
  if (d < 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

int64_t fold(int64_t index, int64_t kept, Border border) {
  if (index >= 0 && index < kept) return index;
  if (border < Border::Reflect) return index < 0 ? 0 : kept - 1;
  const bool repeats_edge = border == Border::Symmetric;
  const int64_t period = repeats_edge ? 2 * kept : std::max<int64_t>(2 * kept - 2, 1);
  const int64_t phase = (index % period + period) % period;
  return phase < kept ? phase : period - phase - repeats_edge;
}

// Where a point of the resized axis lies in the source, in the precision that torch uses.
double position(const Axis& axis, double point, bool exact) {
  if (exact) return static_cast<double>(axis.length) / static_cast<double>(axis.resized) * point;
  const float scale = static_cast<float>(axis.length) / static_cast<float>(axis.resized);
  return scale * static_cast<float>(point);
}

struct Span {
  int64_t first, count;
};

// Writes the weights of one resized pixel into `weights`, which starts as zeros.
Span weigh_pixel(const Axis& axis, Filter filter, int64_t pixel, bool exact, double* weights) {
  const double point = static_cast<double>(pixel) + (filter == Filter::Nearest ? 0 : 0.5);
  if (axis.length == axis.resized || filter < Filter::Bilinear) {
    weights[0] = 1;
    return {std::min(static_cast<int64_t>(position(axis, point, false)), axis.length - 1), 1};
  }
  const double centre = position(axis, point, exact), scale = scale_of(axis);
  const double reach = reach_of(scale, filter);
  // The pixels whose centres are strictly within reach.
  int64_t low = static_cast<int64_t>(std::floor(centre - reach + 0.5));
  int64_t high = static_cast<int64_t>(std::ceil(centre + reach - 0.5)) - 1;
  const auto inside = [&](int64_t index) { return std::clamp<int64_t>(index, 0, axis.length - 1); };
  const int64_t first = inside(low), last = inside(high);
  // Plain bicubic repeats the edge pixel. The other filters drop what is outside.
  if (filter != Filter::Bicubic) low = first, high = last;
  double total = 0;
  for (int64_t index = low; index <= high; ++index) {
    const double weight = weight_at(static_cast<double>(index) + 0.5 - centre, scale, filter);
    weights[inside(index) - first] += weight;
    total += weight;
  }
  for (int64_t k = 0; k <= last - first; ++k) weights[k] /= total;
  return {first, last - first + 1};
}

// Reflected taps add their weight to the pixel that they land on.
Span convolve_pixel(const Axis& axis, const Weighing& weighing, int64_t pixel, double* weights) {
  const int64_t low = pixel - weighing.radius, high = pixel + weighing.radius;
  const int64_t first = std::max<int64_t>(low, 0), last = std::min(high, axis.length - 1);
  for (int64_t index = low; index <= high; ++index)
    weights[fold(index, axis.length, Border::Reflect) - first] += weighing.weights[index - low];
  return {first, last - first + 1};
}

}  // namespace

int most_taps(const Axis& axis, const Weighing& weighing) {
  const Filter filter = weighing.filter;
  if (weighing.weights) return 2 * weighing.radius + 1;
  if (filter < Filter::Bilinear || axis.length == axis.resized) return 1;
  return static_cast<int>(std::ceil(2 * reach_of(scale_of(axis), filter))) + 1;
}

TapTable::TapTable(const Axis& axis, const Weighing& weighing, Border border, Arithmetic arithmetic,
                   int64_t held)
    : arithmetic_(arithmetic), direction_(static_cast<int>(axis.direction)) {
  int64_t low = 0, high = axis.size;
  if (border == Border::Constant) {
    low = std::clamp<int64_t>(axis.offset, 0, axis.size);
    high = std::clamp<int64_t>(axis.offset + axis.kept, 0, axis.size);
  }
  start_ = static_cast<int>(low);
  const int pitch = most_taps(axis, weighing);
  require((high - low) * pitch <= int64_t{1} << 28, "the table of filter taps is too large");
  std::vector<double> weights((high - low) * pitch);
  first_.reserve(high - low);
  count_.reserve(high - low);
  for (int64_t out = low; out < high; ++out) {
    const int64_t pixel = axis.start + axis.step * fold(out - axis.offset, axis.kept, border);
    double* own = &weights[(out - low) * pitch];
    const bool exact = arithmetic == Arithmetic::Double;
    const Span span = weighing.weights ? convolve_pixel(axis, weighing, pixel, own)
                                       : weigh_pixel(axis, weighing.filter, pixel, exact, own);
    const int64_t first = axis.origin + axis.direction * span.first;
    const int64_t last = first + axis.direction * (span.count - 1);
    require(std::min(first, last) >= 0 && std::max(first, last) < held,
            "a filter tap lies outside the source");
    first_.push_back(static_cast<int32_t>(first));
    count_.push_back(static_cast<int32_t>(span.count));
    width_ = std::max(width_, count_.back());
  }
  if (arithmetic == Arithmetic::Fixed) pad_taps(weights, pitch);
  if (arithmetic != Arithmetic::Copy) store_weights(weights, pitch);
}

void TapTable::pad_taps(std::vector<double>& weights, int pitch) {
  // Positions here rise in the direction of the taps.
  int end = INT32_MIN;
  for (size_t pixel = 0; pixel < first_.size(); ++pixel)
    end = std::max(end, first_[pixel] * direction_ + count_[pixel]);
  for (size_t pixel = 0; pixel < first_.size(); ++pixel) {
    const int excess = std::max(first_[pixel] * direction_ + width_ - end, 0);
    double* own = &weights[pixel * pitch];
    std::rotate(own, own + width_ - excess, own + width_);
    first_[pixel] -= excess * direction_;
    count_[pixel] = width_;
  }
}

void TapTable::store_weights(const std::vector<double>& weights, int pitch) {
  for (size_t pixel = 0; pixel < first_.size(); ++pixel) {
    // Rounding the running sum makes the fixed-point weights add up to exactly one.
    double sum = 0;
    int32_t given = 0;
    for (int k = 0; k < width_; ++k) {
      const double weight = weights[pixel * pitch + k];
      if (arithmetic_ == Arithmetic::Double) {
        doubles_.push_back(weight);
      } else if (arithmetic_ == Arithmetic::Float) {
        floats_.push_back(static_cast<float>(weight));
      } else {
        sum += weight;
        const auto due = static_cast<int32_t>(std::floor(sum * (1 << kWeightBits) + 0.5));
        fixed_.push_back(static_cast<int32_t>(static_cast<uint16_t>(due - given) * 0x10001u));
        given = due;
      }
    }
  }
}

Taps TapTable::taps() const {
  const void* weights = arithmetic_ == Arithmetic::Fixed ? fixed_.data() : nullptr;
  if (arithmetic_ == Arithmetic::Float) weights = floats_.data();
  if (arithmetic_ == Arithmetic::Double) weights = doubles_.data();
  const int size = static_cast<int>(first_.size());
  return {size, width_, direction_, first_.data(), count_.data(), weights};
}

std::vector<Run> TapTable::runs() const {
  constexpr size_t kMostRuns = 8;
  std::vector<Run> runs;
  for (size_t at = 0; at < first_.size(); at += runs.back().count) {
    if (runs.size() == kMostRuns) return {};
    Run run{first_[at], at + 1 < first_.size() ? first_[at + 1] - first_[at] : 1, 1};
    while (at + run.count < first_.size() &&
           first_[at + run.count] == first_[at + run.count - 1] + run.step)
      ++run.count;
    runs.push_back(run);
  }
  return runs;
}

}  // namespace clipaug
