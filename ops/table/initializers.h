#pragma once

#include <cstdint>
#include <vector>

#include "table/optimizers.h"

namespace monolith {

// Fills one segment of a new row. The values depend on `key` alone: there is no generator state.
struct Initializer {
  static Initializer Make(const Rule& rule, Simd simd);

  void (*fill)(const float* settings, uint64_t key, int dim, float* weights);
  std::vector<float> settings;
};

}  // namespace monolith
