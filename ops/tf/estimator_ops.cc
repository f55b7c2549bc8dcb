// kernels/estimators.h as an op.
#include <algorithm>
#include <string>

#include "kernels/estimators.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tf/glue.h"

namespace monolith {
namespace {

REGISTER_OP("MonolithEstimate")
    .Attr("estimator: string")
    .Input("state: float")
    .Input("statistics: float")
    .Input("examples: float")
    .Output("updated: float")
    .SetShapeFn(tf::shape_inference::UnchangedShape);

struct Estimate {
  explicit Estimate(tf::OpKernelConstruction* construction)
      : name(Attribute<std::string>(construction, "estimator")) {}

  void Run(const Call& call) const {
    const tf::Tensor &state = call.context()->input(0), &statistics = call.context()->input(1);
    tf::Tensor* output;
    Check(call.context()->allocate_output(0, state.shape(), &output));
    const Span<const float> before = Flat<float>(state);
    const Span<float> after(static_cast<float*>(output->data()), before.size());
    std::copy(before.begin(), before.end(), after.begin());
    const auto shape = state.shape().dim_sizes();
    UpdateEstimator(name, {shape.data(), shape.size()}, after, Flat<float>(statistics),
                    call.Scalar<float>("examples"));
  }

  const std::string name;
};
MONOLITH_KERNEL(Estimate);

}  // namespace
}  // namespace monolith
