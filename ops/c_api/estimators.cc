// For monolith_ops/estimators.py.
#include "kernels/estimators.h"

#include "c_api/failure.h"

namespace monolith {

extern "C" Failure monolith_update_estimator(Span<const char> name, Span<const int64_t> shape,
                                             Span<float> state, Span<const float> statistics,
                                             int64_t examples) {
  return Catching(
      [&] { UpdateEstimator({name.data(), name.size()}, shape, state, statistics, examples); });
}

}  // namespace monolith
