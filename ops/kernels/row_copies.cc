#include "kernels/row_copies.h"

#include <algorithm>
#include <cstring>

#include "base/require.h"
#include "base/simd.h"

namespace monolith {

template <class Body>
void RowCopies::ForEachRow(Body body) const {
  size_t table = 0, at = 0;
  for (int64_t place : places_) {
    if (place < splits_[table] || place >= splits_[table + 1]) {
      table = std::upper_bound(splits_.begin(), splits_.end(), place) - splits_.begin() - 1;
      Require(table < dims_.size(), "the place ", place, " is outside the list");
    }
    body(starts_[table] + (place - splits_[table]) * dims_[table], at, dims_[table]);
    at += dims_[table];
  }
}

RowCopies::RowCopies(Span<const int32_t> dims, Span<const int64_t> splits,
                     Span<const int64_t> places)
    : dims_(dims), splits_(splits), places_(places) {
  Require(!dims.empty() && splits.size() == dims.size() + 1 && splits[0] == 0 &&
              std::is_sorted(splits.begin(), splits.end()) && splits[dims.size()] <= INT32_MAX,
          "splits must rise from 0 in ", dims.size() + 1, " entries");
  for (size_t t = 0; t < dims.size(); ++t) {
    Require(dims[t] >= 1, "a table's dim must be positive, got ", dims[t]);
    starts_.push_back(list_floats() + (splits[t + 1] - splits[t]) * dims[t]);
  }
  ForEachRow([&](size_t, size_t at, int dim) { part_floats_ = at + dim; });
}

void RowCopies::Take(Span<const float> list, float* parts) const {
  Require(list.size() == list_floats(), "the list needs ", list_floats(), " values, got ",
          list.size());
  ForEachRow([&](size_t from, size_t to, int dim) {
    ForEachLane(dim, [&](int d) { parts[to + d] = list[from + d]; });
  });
}

void RowCopies::Sum(Span<const float> parts, float* list) const {
  Require(parts.size() == part_floats(), "the places need ", part_floats(), " values, got ",
          parts.size());
  std::fill_n(list, list_floats(), 0.f);
  std::vector<bool> is_filled(splits_[dims_.size()]);
  const int64_t* place = places_.data();
  ForEachRow([&](size_t to, size_t from, int dim) {
    if (is_filled[*place]) {
      ForEachLane(dim, [&](int d) { list[to + d] += parts[from + d]; });
    } else {  // Adding to zero would change the bits of a state table's row.
      std::memcpy(list + to, &parts[from], dim * sizeof(float));
    }
    is_filled[*place++] = true;
  });
}

}  // namespace monolith
