#include "table/row_layout.h"

#include <cmath>

#include "base/require.h"

namespace monolith {
namespace {

// Squares of this size can be summed a hundred million times before a float overflows.
constexpr float kLargestGradient = 1e15f;

bool IsUsable(const float* gradient, int dim) {
  int unusable = 0;
  ForEachPack(dim, [&](int start, auto width) {
    constexpr int kWidth = width;
    int any = 0;
#pragma omp simd reduction(| : any)
    for (int i = 0; i < kWidth; ++i) any |= !(std::fabs(gradient[start + i]) <= kLargestGradient);
    unusable |= any;
  });
  return !unusable;
}

}  // namespace

RowLayout::RowLayout(const TableConfig& config)
    : encoding_(RowEncoding::Named(config.encoding)),
      is_usable_(Compiled<IsUsable>::For(config.simd)) {
  Require(!config.segments.empty(), "a table needs at least one segment");
  const uint64_t table_key = Combine(config.seed, Fingerprint(config.name));
  for (const SegmentConfig& segment : config.segments) {
    Require(segment.dim >= 1 && segment.dim <= kMaxDim - dim_, "dim must be from 1 to ", kMaxDim,
            " over all segments, got ", segment.dim);
    const int dim = static_cast<int>(segment.dim);
    segments_.push_back({dim, dim_, static_cast<int>(new_slots_.size()),
                         Combine(table_key, segments_.size()),
                         Initializer::Make(segment.initializer, config.simd),
                         Optimizer::Make(segment.optimizer, dim, config.simd)});
    const std::vector<float>& slots = segments_.back().optimizer.new_slots;
    new_slots_.insert(new_slots_.end(), slots.begin(), slots.end());
    dim_ += dim;
    is_state_ |= segment.optimizer.name == "assign";
  }
  Require(!encoding_ || new_slots_.empty(), "a table of ", config.encoding, " cannot have slots");
}

void RowLayout::Initialize(Id id, float* row) const {
  for (const Segment& s : segments_) {
    s.initializer.fill(s.initializer.settings.data(), Mix(s.key ^ id), s.dim, row + s.start);
  }
  ResetSlots(row);
}

void RowLayout::ResetSlots(float* row) const {
  CopyFloats(new_slots_.data(), new_slots_.size(), row + dim_);
}

}  // namespace monolith
