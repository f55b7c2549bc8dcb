// Moves rows between a list of ids and parts of it: the shards' shares of one request, or the
// requests that were merged into one. Rows lie table by table, each table with its own dim.
#pragma once

#include <vector>

#include "base/span.h"

namespace monolith {

class RowCopies {
 public:
  // The list has splits[t + 1] - splits[t] ids of table t. `places` has, for each id of the parts,
  // its number in the list.
  RowCopies(Span<const int32_t> dims, Span<const int64_t> splits, Span<const int64_t> places);

  size_t list_floats() const { return starts_.back(); }
  size_t part_floats() const { return part_floats_; }

  void Take(Span<const float> list, float* parts) const;
  // Adds up the rows of each place, in their order.
  void Sum(Span<const float> parts, float* list) const;

 private:
  // Calls `body(start in the list, start in the parts, dim)`.
  template <class Body>
  void ForEachRow(Body body) const;

  Span<const int32_t> dims_;
  Span<const int64_t> splits_, places_;
  std::vector<size_t> starts_{0};
  size_t part_floats_ = 0;
};

}  // namespace monolith
