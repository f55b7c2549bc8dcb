// Smaller forms of a row's weights, for tables that only serve.
#pragma once

#include <string_view>

namespace monolith {

struct RowEncoding {
  // "float16" or "int8". Null for "float32", whose rows are stored as they are.
  static const RowEncoding* Named(std::string_view name);

  // The room that a row takes, in floats.
  int (*words)(int dim);
  void (*encode)(const float* weights, int dim, void* row);
  void (*decode)(const void* row, int dim, float* weights);
};

}  // namespace monolith
