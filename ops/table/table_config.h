#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "table/optimizers.h"

namespace monolith {

struct SegmentConfig {
  int64_t dim;
  Rule initializer;
  Rule optimizer;
};

// monolith_ops/table_spec.py explains each setting.
struct TableConfig {
  std::string name;
  uint64_t seed = 0;
  std::vector<SegmentConfig> segments;
  int64_t admit_after = 1;
  int64_t admit_period = 1 << 20;
  double admit_probability = 1;
  int64_t ttl = 0;                   // 0: rows never expire.
  int64_t max_rows = 0;              // 0: no limit.
  std::string encoding = "float32";  // With another, the table changes only by import.
  Simd simd = BestSimd();
};

}  // namespace monolith
