#include "table/initializers.h"

#include <cmath>

#include "base/require.h"

namespace monolith {
namespace {

// The i-th number in [0, 1) of the stream `key`. It uses 32-bit arithmetic, which vectorizes.
float Draw(uint64_t key, uint32_t i) {
  uint32_t x = static_cast<uint32_t>(key) + i * 0x9e3779b9;
  x = (x ^ (x >> 16)) * 0x85ebca6b + static_cast<uint32_t>(key >> 32);
  x = (x ^ (x >> 13)) * 0xc2b2ae35;
  return static_cast<int32_t>((x ^ (x >> 16)) >> 8) * 0x1p-24f;
}

void Constant(const float* settings, uint64_t, int dim, float* weights) {
  const float value = settings[0];
  ForEachLane(dim, [&](int i) { weights[i] = value; });
}

void Uniform(const float* settings, uint64_t key, int dim, float* weights) {
  const float low = settings[0], width = settings[1] - low;
  ForEachLane(dim, [&](int i) { weights[i] = low + width * Draw(key, i); });
}

// Box-Muller.
void Normal(const float* settings, uint64_t key, int dim, float* weights) {
  for (int i = 0; i < dim; ++i) {
    const double radius = std::sqrt(-2 * std::log(1.0 - Draw(key, 2 * i)));
    weights[i] = settings[0] * radius * std::cos(2 * M_PI * Draw(key, 2 * i + 1));
  }
}

template <auto Fill>
Initializer MakeKind(const Rule& rule, size_t settings, Simd simd) {
  Require(rule.settings.size() == settings, "initializer ", rule.name, " takes ", settings,
          " settings, got ", rule.settings.size());
  return {Compiled<Fill>::For(simd), rule.settings};
}

}  // namespace

Initializer Initializer::Make(const Rule& rule, Simd simd) {
  if (rule.name == "constant") return MakeKind<Constant>(rule, 1, simd);
  if (rule.name == "uniform") return MakeKind<Uniform>(rule, 2, simd);
  if (rule.name == "normal") return MakeKind<Normal>(rule, 1, simd);
  Refuse("there is no initializer named '", rule.name, "'");
}

}  // namespace monolith
