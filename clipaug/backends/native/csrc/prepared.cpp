#include "prepared.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace clipaug {
namespace {

constexpr int64_t kMaxRadius = 1 << 12;

// The fixed-point filter has room for weights that are positive and add up to one.
void check_weights(const double* first, const double* end) {
  const bool positive = std::all_of(first, end, [](double weight) { return weight >= 0; });
  require(positive && std::abs(std::accumulate(first, end, 0.0) - 1) < 1e-6,
          "a convolution's weights are not an average");
}

std::vector<double> checked_parameters(const Row& row, const Data& data) {
  std::vector<double> values = data.reals(row.parameters_at);
  const auto has = [&](int64_t count) {
    require(static_cast<int64_t>(values.size()) == count, "wrong number of parameters");
  };
  switch (row.kernel) {
    case Kernel::Resample: has(0); break;
    case Kernel::Warp:
      has(12 + row.source_channels);
      checked_integer(values[10], static_cast<int>(Border::Constant),
                      static_cast<int>(Border::Symmetric));
      break;
    case Kernel::Filter:
      require(values.size() % 3 == 2 && values.size() < 1 << 20, "wrong number of parameters");
      for (int axis = 0; axis < 2; ++axis) {
        const int64_t radius = checked_integer(values[axis], 0, kMaxFilterRadius);
        for (size_t at = 2 + axis; at < values.size(); at += 3)
          checked_integer(values[at], -radius, radius);
      }
      break;
    case Kernel::Median:
      has(2);
      checked_integer(values[0], 1, kMaxMedianRadius);
      require(values[0] == values[1], "a median is not square");
      break;
    case Kernel::Sharpen: has(1); break;
    case Kernel::Mix:
      has(5);
      check_box(&values[1]);
      break;
    case Kernel::Convolve: {
      require(values.size() > 2, "wrong number of parameters");
      const int64_t down = 2 * checked_integer(values[0], 0, kMaxRadius) + 1;
      has(2 + down + 2 * checked_integer(values[1], 0, kMaxRadius) + 1);
      check_weights(values.data() + 2, values.data() + 2 + down);
      check_weights(values.data() + 2 + down, values.data() + values.size());
      break;
    }
    case Kernel::Reduce:
      require(row.channels <= 3, "a reduction has more than three channels");
      if (values.size() == 7 && values[0] == static_cast<int>(Statistic::Tiles)) {
        check_tiles(row, values[2], &values[4]);
        require(row.y.size % static_cast<int>(values[4]) == 0 &&
                    row.x.size % static_cast<int>(values[5]) == 0,
                "the tiles do not fit");
        checked_integer(values[6], 1, INT32_MAX);
        break;
      }
      has(4);
      check_slot(row, values[2], static_cast<Statistic>(checked_integer(values[0], 0, 2)),
                 row.channels);
      break;
  }
  return values;
}

Weighing weighing_of(const Row& row, const std::vector<double>& parameters, bool across) {
  if (row.kernel != Kernel::Convolve) return {row.filter};
  const int before = across ? 2 * static_cast<int>(parameters[0]) + 1 : 0;
  Weighing weighing{row.filter, static_cast<int>(parameters[across]), &parameters[2 + before]};
  // For uint8, outer taps that together weigh less than a step of a fixed-point weight are dropped.
  for (double dropped = 0; row.source.dtype == Dtype::UInt8 && weighing.radius > 0;
       --weighing.radius, ++weighing.weights) {
    dropped += weighing.weights[0] + weighing.weights[2 * weighing.radius];
    if (dropped > 1.0 / (1 << kWeightBits)) break;
  }
  return weighing;
}

bool can_pair(const Weighing& weighing) {
  const double *first = weighing.weights, *end = first + 2 * weighing.radius + 1;
  return weighing.radius <= kMaxPairedRadius &&
         std::equal(first, end, std::make_reverse_iterator(end));
}

// Rounding the running sum makes the weights add up to exactly one.
Pairs pairs_of(const Weighing& weighing) {
  Pairs pairs{weighing.radius, {}};
  double sum = 0;
  int given = 0;
  for (int k = weighing.radius; k >= 0; --k) {
    sum += weighing.weights[weighing.radius - k];
    const int due = k ? static_cast<int>(std::floor(sum * 0x1p15 + 0.5)) : 1 << 14;
    pairs.weights[k] = static_cast<int16_t>(due - given);
    given = due;
  }
  return pairs;
}

Arithmetic arithmetic_for(const Row& row, const std::vector<double>& parameters,
                          const Weighing& down, const Weighing& across) {
  if (row.source.dtype == Dtype::UInt8) {
    if (row.kernel == Kernel::Warp) return Arithmetic::Fixed;
    if (row.kernel == Kernel::Sharpen && std::abs(1 - parameters[0]) <= kMaxFixedSharpening)
      return Arithmetic::Fixed;
  }
  const bool resizes = row.kernel == Kernel::Resample && row.filter >= Filter::Bilinear;
  if (!resizes && row.kernel != Kernel::Convolve) return Arithmetic::Copy;
  if (row.source.dtype == Dtype::Float64) return Arithmetic::Double;
  const int taps = std::max(most_taps(row.y, down), most_taps(row.x, across));
  if (row.source.dtype != Dtype::UInt8) return Arithmetic::Float;
  if (taps <= kMaxFixedTaps) return Arithmetic::Fixed;
  return !resizes && can_pair(down) && can_pair(across) ? Arithmetic::Paired : Arithmetic::Float;
}

bool makes_floats(Kernel kernel, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::Fixed || arithmetic == Arithmetic::Paired) return false;
  return arithmetic == Arithmetic::Float || kernel == Kernel::Warp || kernel == Kernel::Sharpen ||
         kernel == Kernel::Mix || kernel == Kernel::Filter;
}

Held held_of(const Axis& axis, int64_t size) {
  const int64_t low = axis.direction > 0 ? -axis.origin : axis.origin - size + 1;
  const Held held{static_cast<int>(std::max<int64_t>(low, 0)),
                  static_cast<int>(std::min(low + size, axis.length))};
  require(held.low < held.high, "the picture lies outside the source");
  return held;
}

// The same window with `radius` more pixels on each side, as a border over all of step 2.
Axis with_neighbours(Axis axis, int64_t radius) {
  const int64_t start = axis.step > 0 ? 0 : axis.resized - 1;
  axis.offset = radius - (axis.start - start) * axis.step;
  axis.start = start;
  axis.kept = axis.resized;
  axis.size += 2 * radius;
  return axis;
}

}  // namespace

PreparedRow::PreparedRow(const Row& row, const Data& data, bool streams)
    : parameters_(checked_parameters(row, data)),
      down_(weighing_of(row, parameters_, false)),
      across_(weighing_of(row, parameters_, true)),
      arithmetic_(arithmetic_for(row, parameters_, down_, across_)),
      program_(row, data, makes_floats(row.kernel, arithmetic_)) {
  build_taps(row);
  const bool has_border = row.border == Border::Constant;
  pass_.row = row;
  pass_.parameters = parameters_.data();
  pass_.parameter_count = static_cast<int>(parameters_.size());
  if (row.kernel == Kernel::Warp && parameters_[11] != 0) {
    const int64_t pitch = (row.x.size + kFieldPadding - 1) / kFieldPadding * kFieldPadding;
    const int64_t element = row.source.dtype == Dtype::Float64 ? 8 : 4;
    pass_.field = data.array(parameters_[11], 2 * row.y.size * pitch * element);
  }
  pass_.arithmetic = arithmetic_;
  pass_.wide = row.source.dtype == Dtype::Float64 || row.target.dtype == Dtype::Float64;
  pass_.streams = streams;
  pass_.flat = is_flat(row);
  pass_.source_channels = static_cast<int>(row.source_channels);
  pass_.most_channels = program_.most_channels();
  pass_.channels = static_cast<int>(row.channels);
  pass_.y = y_.taps();
  pass_.x = x_.taps();
  pass_.top = y_.start();
  pass_.left = x_.start();
  pass_.lines = has_border ? pass_.y.size : static_cast<int>(row.y.size);
  pass_.columns = has_border ? pass_.x.size : static_cast<int>(row.x.size);
  pass_.program = program_.interior();
  pass_.border = program_.border();
  if (pass_.x.size && pass_.x.weights == nullptr) plan_gathering(row);
}

void PreparedRow::plan_gathering(const Row& row) {
  const View &from = row.source, &to = row.target;
  runs_ = x_.runs();
  pass_.runs = runs_.empty() ? nullptr : runs_.data();
  pass_.run_count = static_cast<int>(runs_.size());

  constexpr int64_t kLinesWorthATable = 16;
  if (row.frames * pass_.lines < kLinesWorthATable || (runs_.size() == 1 && runs_[0].step == 1))
    return;
  const int64_t element = size_of(from.dtype);
  if (row.kernel == Kernel::Resample && pass_.program.size == 0 && from.dtype == to.dtype &&
      from.channel_stride == 1 && to.x_stride != 1) {
    picks_ = PickTable(pass_.x, from.x_stride * element, row.channels * element);
    pass_.picks_pixels = picks_.picks().pieces > 0;
  }
  const bool has_short_runs = runs_.size() > 1 && pass_.x.size * element <= 512;
  if (!pass_.picks_pixels && (runs_.empty() || has_short_runs || row.x.length != row.x.resized))
    picks_ = PickTable(pass_.x, from.x_stride * element, element);
  pass_.picks = picks_.picks();
  const auto [least, most] = std::minmax_element(pass_.x.first, pass_.x.first + pass_.x.size);
  pass_.read[from.x_stride < 0] = *least * from.x_stride;
  pass_.read[from.x_stride >= 0] = *most * from.x_stride;
}

void PreparedRow::build_taps(const Row& row) {
  if (row.kernel == Kernel::Warp) {
    pass_.held_y = held_of(row.y, row.source_height);
    pass_.held_x = held_of(row.x, row.source_width);
  } else if (arithmetic_ == Arithmetic::Paired) {
    pass_.down = pairs_of(down_), pass_.across = pairs_of(across_);
    const auto around = [](const Axis& axis, int radius, int64_t held) {
      return TapTable(with_neighbours(axis, radius), {Filter::None}, Border::Reflect,
                      Arithmetic::Copy, held);
    };
    y_ = around(row.y, down_.radius, row.source_height);
    x_ = around(row.x, across_.radius, row.source_width);
  } else if (row.kernel == Kernel::Sharpen || row.kernel >= Kernel::Filter) {
    constexpr Arithmetic kCopy = Arithmetic::Copy;
    const Border border = row.kernel == Kernel::Filter ? Border::Reflect : Border::Edge;
    const auto radius = [&](int axis) {
      return row.kernel == Kernel::Sharpen ? 1 : static_cast<int64_t>(parameters_[axis]);
    };
    y_ = TapTable(with_neighbours(row.y, radius(0)), down_, border, kCopy, row.source_height);
    x_ = TapTable(with_neighbours(row.x, radius(1)), across_, border, kCopy, row.source_width);
  } else {
    y_ = TapTable(row.y, down_, row.border, arithmetic_, row.source_height);
    x_ = TapTable(row.x, across_, row.border, arithmetic_, row.source_width);
  }
}

bool PreparedRow::is_flat(const Row& row) const {
  const auto gapless = [&](const View& view) {
    return view.y_stride == row.x.size * view.x_stride;
  };
  const auto forwards = [](const Axis& axis) { return axis.direction == axis.step; };
  return row.filter == Filter::None && row.border == Border::None && !program_.is_positional() &&
         forwards(row.y) && forwards(row.x) && gapless(row.source) &&
         (row.kernel == Kernel::Reduce || gapless(row.target));
}

}  // namespace clipaug
