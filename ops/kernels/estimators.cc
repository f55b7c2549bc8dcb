#include "kernels/estimators.h"

#include <algorithm>
#include <cmath>

#include "base/require.h"
#include "base/simd.h"

namespace monolith {
namespace {

// The weights that the statistics were gathered with go stale, so old ones fade: over about half of
// the examples so far, within these limits.
constexpr float kMinMemory = 8192, kMaxMemory = 2e6;
// Of the diagonal. Terms may be collinear, and float32 sums would hide the prior.
constexpr double kJitter = 1e-4;

void UpdateMoments(size_t columns, float* state, const float* statistics, float examples) {
  float *means = state, *variances = state + columns, *counts = state + 2 * columns;
  for (size_t c = 0; c < columns; ++c) {
    const float shifted = statistics[columns + c], total = counts[c] + examples;
    const float share = total == 0 ? 0 : examples / total, gap = statistics[c] - means[c];
    const float variance = std::max(statistics[2 * columns + c] - shifted * shifted, 0.f);
    variances[c] += share * (variance - variances[c] + (1 - share) * gap * gap);
    means[c] += share * gap;
    counts[c] = std::min(total, kMaxMemory);
  }
}

// `rows` is [n, n + 1]: a symmetric matrix, of which it reads the upper half, and the right side.
// That last column becomes the solution. Its last unknown is at least `floor`, and since that is
// found first, the others are the best that go with it.
void SolveSymmetric(size_t n, double* rows, double floor) {
  const size_t width = n + 1;
  for (size_t i = 1; i < n; ++i) {
    double* __restrict row = rows + i * width;
    for (size_t k = 0; k < i; ++k) {
      const double* __restrict above = rows + k * width;
      const double factor = above[i] / above[k];
#pragma omp simd
      for (size_t j = i; j < width; ++j) row[j] -= factor * above[j];
    }
  }
  for (size_t i = n; i-- > 0;) {
    double& solved = rows[i * width + n] /= rows[i * width + i];
    if (i == n - 1 && solved < floor) solved = floor;
    for (size_t k = 0; k < i; ++k) rows[k * width + n] -= rows[k * width + i] * solved;
  }
}

void UpdateNewton(size_t n, float* state, const float* statistics, float examples) {
  static const auto solve = Compiled<SolveSymmetric>::For(BestSimd());
  std::vector<double> system(n * (n + 1));
  for (size_t i = 0; i < n; ++i) {
    float *sums = state + i * (n + 3), &count = sums[n + 2];
    const float* added = statistics + i * (n + 3);
    const float memory = std::min(kMinMemory + count / 2, kMaxMemory);
    const float kept = memory / (memory + examples);
    double* row = &system[i * (n + 1)];
    for (size_t j = 0; j <= n; ++j) row[j] = sums[j] = sums[j] * kept + examples * added[j];
    row[i] = 1 + (1 + kJitter) * row[i];
    count = std::min(count + examples, 2 * kMaxMemory);
  }
  const float floor = statistics[(n - 1) * (n + 3) + n + 1];
  solve(n, system.data(), floor < 0 ? floor : -INFINITY);
  for (size_t i = 0; i < n; ++i) {
    // What is not finite stays in the sums, where saving finds it.
    const float solved = system[i * (n + 1) + n];
    state[i * (n + 3) + n + 1] = std::isfinite(solved) ? solved : 0;
  }
}

}  // namespace

void UpdateEstimator(std::string_view name, Span<const int64_t> shape, Span<float> state,
                     Span<const float> statistics, float examples) {
  double size = 1;
  for (int64_t length : shape) size *= length > 0 ? length : NAN;
  Require(size == state.size() && size == statistics.size(), "the statistics do not fit the state");
  if (name == "moments" && shape.size() == 2 && shape[0] == 3) {
    return UpdateMoments(shape[1], state.data(), statistics.data(), examples);
  }
  Require(name == "newton" && shape.size() == 3 && shape[2] == shape[1] + 3, "'", name,
          "' is no estimator of that shape");
  for (size_t start = 0; start < state.size(); start += shape[1] * shape[2]) {
    UpdateNewton(shape[1], &state[start], &statistics[start], examples);
  }
}

}  // namespace monolith
