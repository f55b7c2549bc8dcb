#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/span.h"
#include "base/workers.h"
#include "table/partition_run.h"

namespace monolith {

// Both bindings pass an optional number as a vector.
std::optional<int64_t> AtMostOne(Span<const int64_t> values, const char* name);

// The ids of one call, for any number of tables. Table t has ids[splits[t]:splits[t + 1]]. Rows
// and gradients are flat buffers in the same order, with each table's own dim.
//
// In training one thread takes all of a partition's ids in their order, so results do not
// depend on threads.
class TableBatch {
 public:
  TableBatch(Span<Table* const> tables, Span<const Id> ids, Span<const int64_t> splits,
             const Workers& workers);

  // The length of a buffer of rows or gradients.
  size_t floats() const { return row_starts_.back(); }

  // Changes nothing. An id without a row reads as zeros.
  void Read(float* rows) const;

  // Also marks rows as seen, counts the other ids and admits those that are due. `counts` gives
  // each id's occurrences; empty means one each.
  void ReadOrAdmit(Span<const int32_t> counts, std::optional<int64_t> time,
                   std::optional<int64_t> step, float* rows) const;

  // Sums the gradients of duplicates and applies them once. Skips ids without a row.
  void Update(Span<const float> gradients) const;

 private:
  struct Group {
    Span<const Request> requests;
    int first, end;  // Of its partitions.
  };

  static void GroupByPartition(Span<const Id> ids, Request* start, Group* group);
  Span<const Id> IdsOf(size_t t) const { return ids_.Sub(splits_[t], splits_[t + 1] - splits_[t]); }
  template <class Task>
  void ForEachRun(Task task) const;

  Span<Table* const> tables_;
  Span<const Id> ids_;
  Span<const int64_t> splits_;
  const Workers& workers_;
  std::vector<size_t> row_starts_;
};

}  // namespace monolith
