#include "table/row_encoding.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "base/require.h"

namespace monolith {
namespace {

template <class T>
T Load(const void* start, int index = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(start) + index * sizeof value, sizeof value);
  return value;
}

template <class T>
void Store(T value, void* start, int index = 0) {
  std::memcpy(static_cast<char*>(start) + index * sizeof value, &value, sizeof value);
}

float Bounded(float value, float most) {
  return std::isnan(value) ? 0 : std::clamp(value, -most, most);
}

// IEEE half precision, rounded to even. It saturates instead of overflowing. No step makes a
// subnormal float, which TensorFlow's threads would read as zero.
struct Float16 {
  static constexpr float kLargest = 65504, kLeastNormal = 0x1p-14f, kLeastStep = 0x1p-24f;
  static constexpr uint32_t kBiasDifference = (127 - 15) << 23, kDroppedBits = 13, kSign = 0x8000;

  static int Words(int dim) { return (dim + 1) / 2; }

  static void Encode(const float* weights, int dim, void* row) {
    for (int d = 0; d < dim; ++d) {
      const float size = std::fabs(Bounded(weights[d], kLargest));
      const uint32_t bits = Load<uint32_t>(&size) - kBiasDifference;
      const uint32_t half = size < kLeastNormal
                                ? std::lrint(size / kLeastStep)
                                : (bits + 0xFFF + (bits >> kDroppedBits & 1)) >> kDroppedBits;
      Store<uint16_t>(half | (std::signbit(weights[d]) ? kSign : 0), row, d);
    }
  }

  static void Decode(const void* row, int dim, float* weights) {
#pragma omp simd
    for (int d = 0; d < dim; ++d) {
      const int32_t half = Load<uint16_t>(row, d), rest = half & ~kSign;
      const uint32_t bits = (rest << kDroppedBits) + kBiasDifference;
      const float size = rest < 0x400 ? rest * kLeastStep : Load<float>(&bits);
      weights[d] = half & kSign ? -size : size;
    }
  }
};

// The row's own scale, and then each weight as a whole multiple of it.
struct Int8 {
  static int Words(int dim) { return 1 + (dim + 3) / 4; }

  static void Encode(const float* weights, int dim, void* row) {
    float largest = 0;
    for (int d = 0; d < dim; ++d) {
      largest = std::max(largest, std::fabs(Bounded(weights[d], FLT_MAX / 2)));
    }
    const float scale = std::max(largest / 127, FLT_MIN);
    Store(scale, row);
    for (int d = 0; d < dim; ++d) {
      Store<int8_t>(std::lrint(Bounded(weights[d], largest) / scale), row, sizeof scale + d);
    }
  }

  static void Decode(const void* row, int dim, float* weights) {
    const float scale = Load<float>(row);
#pragma omp simd
    for (int d = 0; d < dim; ++d) weights[d] = scale * Load<int8_t>(row, sizeof scale + d);
  }
};

template <class Form>
constexpr RowEncoding kEncoding{Form::Words, Form::Encode, Form::Decode};

}  // namespace

const RowEncoding* RowEncoding::Named(std::string_view name) {
  if (name == "float16") return &kEncoding<Float16>;
  if (name == "int8") return &kEncoding<Int8>;
  Require(name == "float32", "an encoding is float32, float16 or int8, got '", name, "'");
  return nullptr;
}

}  // namespace monolith
