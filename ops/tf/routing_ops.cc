// What it takes to send a batch's ids to their shards, and to put the answers together.
#include <algorithm>

#include "base/hashing.h"
#include "kernels/row_copies.h"
#include "tf/glue.h"

namespace monolith {
namespace {

REGISTER_OP("MonolithSlices")
    .Input("ids: int64")
    .Output("slices: uint8")
    .SetShapeFn(Ranks({{"ids", 1}}, {1}));

struct Slices {
  void Run(const Call& call) const {
    const Span<const Id> ids = call.Vector<Id>("ids");
    std::transform(ids.begin(), ids.end(), call.Output<uint8_t>(0, ids.size()), SliceOf);
  }
};
MONOLITH_KERNEL(Slices);

#define REGISTER_COPYING_OP(name) \
  REGISTER_OP(name)               \
      .Attr("dims: list(int)")    \
      .Input("rows: float")       \
      .Input("splits: int64")     \
      .Input("places: int64")     \
      .Output("result: float")    \
      .SetShapeFn(Ranks({{"rows", 1}, {"splits", 1}, {"places", 1}}, {1}))

REGISTER_COPYING_OP("MonolithTakeRows");
REGISTER_COPYING_OP("MonolithSumRows");

struct CopyingOp {
  explicit CopyingOp(tf::OpKernelConstruction* c)
      : dims(Attribute<std::vector<int32_t>>(c, "dims")) {}

  RowCopies Copies(const Call& call) const {
    return {dims, call.Vector<int64_t>("splits"), call.Vector<int64_t>("places")};
  }

  std::vector<int32_t> dims;
};

struct TakeRows : CopyingOp {
  using CopyingOp::CopyingOp;

  void Run(const Call& call) const {
    const RowCopies copies = Copies(call);
    copies.Take(call.Vector<float>("rows"), call.Output<float>(0, copies.part_floats()));
  }
};
MONOLITH_KERNEL(TakeRows);

struct SumRows : CopyingOp {
  using CopyingOp::CopyingOp;

  void Run(const Call& call) const {
    const RowCopies copies = Copies(call);
    Require(copies.list_floats() <= copies.part_floats(), "the places must cover the list");
    copies.Sum(call.Vector<float>("rows"), call.Output<float>(0, copies.list_floats()));
  }
};
MONOLITH_KERNEL(SumRows);

}  // namespace
}  // namespace monolith
