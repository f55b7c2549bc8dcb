#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>

#include "table/partition.h"

namespace monolith {

// A collisionless embedding table. Thread-safe. table_batch.h reads and trains tables, and
// table_transfer.h copies rows out and in.
//
//   Table -> 16 partitions (a lock each) -> 16 slices each (a cuckoo index and its rows)
class Table {
 public:
  explicit Table(TableConfig config);

  const TableConfig& config() const { return config_; }
  const RowLayout& layout() const { return layout_; }
  Partition& partition(int number) { return *partitions_[number]; }

  // Checks and fills in the moment of a training lookup. With no `step` the table counts its own.
  // With no `time` the step stands in, so that max_rows still evicts the least recently seen.
  Moment Advance(std::optional<int64_t> time, std::optional<int64_t> step);

  // Removes the rows that have not been seen for the ttl, and returns how many.
  size_t Expire(int64_t now);

  TableStats Stats() const;

 private:
  const TableConfig config_;
  const RowLayout layout_;
  BlockPool pool_;
  std::array<std::unique_ptr<Partition>, kPartitions> partitions_;
  std::atomic<int64_t> step_{0};
};

}  // namespace monolith
