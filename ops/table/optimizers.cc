// To add an optimizer: a struct here, a line in Make, and a class in monolith_ops/optimizers.py,
// which also gives the formulas.
#include "table/optimizers.h"

#include <cmath>
#include <cstring>

#include "base/require.h"

namespace monolith {
namespace {

// For serving copies and frozen tables: no slots, and gradients change nothing.
struct Frozen {
  float unused;

  std::vector<float> NewSlots(int) const { return {}; }
  void Update(int, const float*, float*, float*) const {}
};

// For state tables, whose rows are records and no numbers: the gradient is the new row.
struct Assign {
  float unused;

  std::vector<float> NewSlots(int) const { return {}; }
  void Update(int dim, const float* record, float* weights, float*) const {
    std::memcpy(weights, record, dim * sizeof(float));
  }
};

struct Sgd {
  float learning_rate;

  std::vector<float> NewSlots(int) const { return {}; }
  void Update(int dim, const float* gradient, float* weights, float*) const {
    ForEachLane(dim, [&](int i) { weights[i] -= learning_rate * gradient[i]; });
  }
};

struct Adagrad {
  float learning_rate, initial_accumulator, epsilon;

  std::vector<float> NewSlots(int dim) const { return std::vector(dim, initial_accumulator); }
  void Update(int dim, const float* gradient, float* weights, float* squares) const {
    ForEachLane(dim, [&](int i) {
      squares[i] += gradient[i] * gradient[i];
      weights[i] -= learning_rate * gradient[i] / std::sqrt(squares[i] + epsilon);
    });
  }
};

struct RowwiseAdagrad {
  float learning_rate, initial_accumulator, epsilon;

  std::vector<float> NewSlots(int) const { return {initial_accumulator}; }
  void Update(int dim, const float* gradient, float* weights, float* squares) const {
    // A fixed order of additions, whatever the vector width.
    float sums[16] = {};
    ForEachPack(dim, [&](int start, auto width) {
      for (int i = 0; i < width; ++i) sums[i] += gradient[start + i] * gradient[start + i];
    });
    for (int half = 8; half > 0; half /= 2) {
      for (int i = 0; i < half; ++i) sums[i] += sums[i + half];
    }
    *squares += sums[0] / dim;
    const float rate = learning_rate / std::sqrt(*squares + epsilon);
    ForEachLane(dim, [&](int i) { weights[i] -= rate * gradient[i]; });
  }
};

struct Adam {
  float learning_rate, beta_1, beta_2, epsilon, weight_decay;

  // Both moments, then 1 - beta^t for each, where t counts this row's own updates.
  std::vector<float> NewSlots(int dim) const { return std::vector(2 * dim + 2, 0.f); }
  void Update(int dim, const float* gradient, float* weights, float* slots) const {
    float *mean = slots, *square = mean + dim, *correction = square + dim;
    correction[0] += (1 - correction[0]) * (1 - beta_1);
    correction[1] += (1 - correction[1]) * (1 - beta_2);
    const float rate = learning_rate * std::sqrt(correction[1]) / correction[0];
    const float kept = 1 - learning_rate * weight_decay;
    ForEachLane(dim, [&](int i) {
      mean[i] += (gradient[i] - mean[i]) * (1 - beta_1);
      square[i] += (gradient[i] * gradient[i] - square[i]) * (1 - beta_2);
      weights[i] = weights[i] * kept - rate * mean[i] / (std::sqrt(square[i]) + epsilon);
    });
  }
};

struct Ftrl {
  float learning_rate, initial_accumulator, l1, l2, beta;

  std::vector<float> NewSlots(int dim) const {
    std::vector slots(dim, initial_accumulator);
    slots.resize(2 * dim);
    return slots;
  }
  void Update(int dim, const float* gradient, float* weights, float* slots) const {
    float *squares = slots, *linear = slots + dim;
    ForEachLane(dim, [&](int i) {
      const float root_before = std::sqrt(squares[i]);
      squares[i] += gradient[i] * gradient[i];
      const float root = std::sqrt(squares[i]);
      const float sum = linear[i] + gradient[i] - (root - root_before) / learning_rate * weights[i];
      const float clipped = sum > l1 ? l1 : sum < -l1 ? -l1 : sum;
      linear[i] = sum;
      weights[i] = (clipped - sum) / ((beta + root) / learning_rate + 2 * l2);
    });
  }
};

template <class Kind>
Kind FromSettings(const float* settings) {
  Kind kind;
  std::memcpy(&kind, settings, sizeof kind);
  return kind;
}

template <class Kind>
void Update(const float* settings, int dim, const float* gradient, float* weights, float* slots) {
  FromSettings<Kind>(settings).Update(dim, gradient, weights, slots);
}

template <class Kind>
Optimizer MakeKind(const Rule& rule, int dim, Simd simd) {
  constexpr size_t kSettings = sizeof(Kind) / sizeof(float);
  Require(rule.settings.size() == kSettings, "optimizer ", rule.name, " takes ", kSettings,
          " settings, got ", rule.settings.size());
  return {Compiled<Update<Kind>>::For(simd), rule.settings,
          FromSettings<Kind>(rule.settings.data()).NewSlots(dim)};
}

}  // namespace

Optimizer Optimizer::Make(const Rule& rule, int dim, Simd simd) {
  if (rule.name == "frozen") return MakeKind<Frozen>({rule.name, {0}}, dim, simd);
  if (rule.name == "assign") return MakeKind<Assign>({rule.name, {0}}, dim, simd);
  if (rule.name == "sgd") return MakeKind<Sgd>(rule, dim, simd);
  if (rule.name == "adagrad") return MakeKind<Adagrad>(rule, dim, simd);
  if (rule.name == "rowwise_adagrad") return MakeKind<RowwiseAdagrad>(rule, dim, simd);
  if (rule.name == "adam") return MakeKind<Adam>(rule, dim, simd);
  if (rule.name == "ftrl") return MakeKind<Ftrl>(rule, dim, simd);
  Refuse("there is no optimizer named '", rule.name, "'");
}

}  // namespace monolith
