// How rows travel between workers, rankers and shards, and which shard has which.
#pragma once

#include <vector>

#include "base/hashing.h"
#include "base/span.h"

namespace monolith {

// Distinct ids, table by table.
struct IdList {
  std::vector<Id> ids;
  std::vector<int64_t> splits;
  std::vector<int32_t> counts;
};

// monolith_ops/rpc.py mirrors it.
struct RowFormat {
  Span<const int32_t> dims;  // Of each table.
  int64_t shards;
  int64_t max_bytes;  // Of the rows of one message.
  bool is_bfloat16;   // Or else float32.

  int ShardOf(Id id) const { return SliceOf(id) * shards / kSlices; }
  size_t BytesOf(size_t floats) const { return floats * (is_bfloat16 ? 2 : 4); }

  // Checks that `splits` cut `ids` ids into the tables, and returns the floats of their rows.
  size_t FloatsOf(Span<const int64_t> splits, size_t ids) const;

  // Each returns the end of the bytes.
  char* Encode(const float* values, size_t count, char* bytes) const;
  const char* Decode(const char* bytes, size_t count, float* values) const;
};

}  // namespace monolith
