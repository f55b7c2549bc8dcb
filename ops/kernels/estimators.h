// Dense weights that are solved for from running statistics, and not stepped by an optimizer.
//
// A step gives each of them statistics of its own shape, as a mean over the step's examples. So
// they travel and merge exactly as gradients do.
#pragma once

#include <string_view>

#include "base/span.h"

namespace monolith {

// Updates `state` in place. `name` is one of:
//
// "moments"  `state` is [3, columns]: their means, their variances, and the count so far.
//            `statistics` are the means of x, of d and of d², where d is x less any constant.
//
// "newton"   An online Newton step for coefficients θ with a standard normal prior: (I + H) θ = η.
//            `state` is [tasks, terms, terms + 3]: the columns of H, then η, θ and the count so
//            far. `statistics` adds to H and η. If it has a negative number in the place of the
//            last θ, that θ stays at or above it.
void UpdateEstimator(std::string_view name, Span<const int64_t> shape, Span<float> state,
                     Span<const float> statistics, float examples);

}  // namespace monolith
