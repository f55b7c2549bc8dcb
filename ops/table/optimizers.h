#pragma once

#include <string>
#include <vector>

#include "base/simd.h"

namespace monolith {

// An optimizer or an initializer, with its numbers in the order of the Python class's fields.
struct Rule {
  std::string name;
  std::vector<float> settings;
};

// Updates one segment of a row in one pass. Its state, the slots, lives in the same row.
struct Optimizer {
  static Optimizer Make(const Rule& rule, int dim, Simd simd);

  void (*update)(const float* settings, int dim, const float* gradient, float* weights,
                 float* slots);
  std::vector<float> settings;
  std::vector<float> new_slots;  // What the slots of a new row hold.
};

}  // namespace monolith
