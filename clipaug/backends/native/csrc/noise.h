// The noise of clipaug/backends/torch/noise.py.
#pragma once

#include "functions.h"
#include "line.h"

namespace clipaug::CLIPAUG_ISA {

constexpr uint32_t kGolden = 0x9E3779B9u;

template <class Bits>
CLIPAUG_INLINE Bits scrambled(Bits bits) {
  bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
  bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
  return bits ^ bits >> 16;
}

CLIPAUG_INLINE uint32_t extend_hash(uint32_t bits, uint32_t index) {
  return scrambled(bits + index * kGolden);
}

// Hands `use` each vector's place and its standard normals, which Box-Muller makes from the hashes
// of `first`, `first + step` and so on. In one loop, each would be a chain too long to overlap
// others.
template <int kMost, class Use>
CLIPAUG_INLINE void draw_normals(uint32_t first, uint32_t step, int count, Use use) {
  using Bits = Vector<uint32_t>;
  using Floats = Vector<float>;
  constexpr int N = kLanes<float>;
  const auto uniform = [](Bits bits) { return (Floats)(bits >> 9 | 0x3f800000) - (1 - 0x1p-24f); };
  Bits hashes[kMost / N], inputs{};
  Floats squares[kMost / N];
  const int vectors = (count + N - 1) / N;
  for (int i = 0; i < N; ++i) inputs[i] = i;
  inputs = inputs * step + first;
  for (int v = 0; v < vectors; ++v, inputs += N * step) hashes[v] = scrambled(inputs);
  for (int v = 0; v < vectors; ++v) {
    // -2 times `logarithm`.
    const auto bits = (Vector<int32_t>)uniform(hashes[v]);
    const Vector<int32_t> twos = (bits - kRootHalf) & -0x800000;
    const auto mantissa = (Floats)(bits - twos);
    const Floats s = (mantissa - 1) / (mantissa + 1), q = s * s;
    const Floats series = -4 + q * (-4.f / 3 + q * (-4.f / 5 + q * (-4.f / 7 + q * (-4.f / 9))));
    squares[v] = __builtin_convertvector(twos, Floats) * (0.693147181f * -0x1p-22f) + s * series;
    hashes[v] = scrambled(hashes[v] + kGolden);
  }
  for (int v = 0; v < vectors; ++v) {
    const Floats angle = (uniform(hashes[v]) - 0.5f) * 3.14159265f, q = angle * angle;
    const Floats tail = -1.f / 5040 + q * (1.f / 362880 + q * (-1.f / 39916800));
    const Floats sine = angle * (1 + q * (-1.f / 6 + q * (1.f / 120 + q * tail)));
    use(v * N, square_root(squares[v]) * sine);
  }
}

template <class Real>
void add_noise(const Line& line, const double* operands, int channel, Real* __restrict plane) {
  constexpr int kChunk = 512;
  const auto whole = [&](int at) { return static_cast<int64_t>(operands[at]); };
  const auto bits = [](int64_t number) { return static_cast<uint32_t>(number); };
  uint32_t key = extend_hash(bits(whole(8)), bits(whole(9) + line.frame.number));
  key = extend_hash(key, operands[13] != 0 ? 0 : channel);
  key = extend_hash(key, bits((line.position_y() - whole(4)) * whole(5)));
  const uint32_t first = key + bits((line.position_x() - whole(6)) * whole(7)) * kGolden;
  const uint32_t step = bits(line.pass.row.x.step * whole(7)) * kGolden;
  const Real mean = static_cast<Real>(operands[11]), sigma = static_cast<Real>(operands[12]);
  Span span = line.inside(operands);
  // Running on into the padding spares a scalar tail.
  if (span.first == 0 && span.end == line.count) span.end = padded_count(line);
  for (int start = span.first; start < span.end; start += kChunk) {
    const int count = smaller(kChunk, span.end - start);
    const uint32_t from = first + step * start;
    if constexpr (std::is_same_v<Real, float>)
      if (operands[10] == 1 && count % kPadding == 0) {
        draw_normals<kChunk>(from, step, count, [=](int at, Vector<float> drawn) {
          store(plane + start + at, load<float>(plane + start + at) + (drawn * sigma + mean));
        });
        continue;
      }
    alignas(kCacheLineBytes) float normals[kChunk];
    draw_normals<kChunk>(from, step, count,
                         [&](int at, auto drawn) { store(normals + at, drawn); });
    const auto each = [&, values = plane + start](auto change) {
      for (int i = 0; i < count; ++i) values[i] = change(values[i], normals[i]);
    };
    if (operands[10] == 0)
      each([=](Real, Real drawn) { return drawn * sigma + mean; });
    else if (operands[10] == 1)
      each([=](Real value, Real drawn) { return value + (drawn * sigma + mean); });
    else
      each([=](Real value, Real drawn) {
        const Real spread = square_root(larger(value, Real(0))) * sigma;
        return value +
               (spread * drawn + smaller(spread * Real(1.0 / 3), mean) * (drawn * drawn - 1));
      });
  }
}

}  // namespace clipaug::CLIPAUG_ISA
