// A worker's side: one batch's ids, cut up by shard.
#pragma once

#include <string_view>

#include "rpc/row_format.h"

namespace monolith {

class Route {
 public:
  Route(const RowFormat& format, Span<const Id> ids, Span<const int64_t> splits);

  // Each writes, for one shard after another, an ExchangeRequest with only the arrays of a pull or
  // a push. The caller appends the other fields. `ends` gets where each request ends in `buffer`.
  void WritePulls(Span<const int32_t> counts, Span<char> buffer, Span<int64_t> ends) const;
  void WritePushes(Span<const float> gradients, Span<char> buffer, Span<int64_t> ends) const;

  // From each shard's PullReply. `weights` gets their pieces of the tower, one after another.
  // Returns the first one's version.
  int64_t ReadReplies(Span<const Span<const char>> replies, Span<float> rows,
                      Span<char> weights) const;

 private:
  // Returns where each shard's row gradients go, if it is a push.
  std::vector<char*> WriteRequests(int part, Span<const int32_t> counts, Span<char> buffer,
                                   Span<int64_t> ends) const;

  // Calls `body(shard, start of the row among all, dim)` for each id.
  template <class Body>
  void ForEachRow(Body body) const;

  const RowFormat& format_;
  Span<const Id> ids_;
  Span<const int64_t> splits_;
  const size_t floats_;
  std::vector<uint8_t> shards_;                   // Of each id.
  std::vector<std::vector<int64_t>> own_splits_;  // Of each shard.
};

}  // namespace monolith
