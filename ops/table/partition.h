#pragma once

#include <array>
#include <memory>
#include <shared_mutex>

#include "table/slice.h"

namespace monolith {

// Few enough that a batch gives each one a run of ids long enough to prefetch over.
constexpr int kPartitions = 16;

// Interleaved, so that a shard which owns a range of slices still uses every partition.
constexpr int PartitionOf(unsigned slice) { return slice % kPartitions; }

struct TableStats : Turnover {
  size_t rows = 0;
  size_t bytes = 0;
  size_t refused_gradients = 0;
};

// Some slices under one lock, which work on a whole slice holds for a page at a time.
// partition_run.h reads and trains them.
class alignas(kCacheLine) Partition {
 public:
  Partition(const TableConfig& config, const RowLayout& layout, BlockPool& pool)
      : config_(config), layout_(layout), pool_(pool) {}

  size_t Expire(Seconds deadline);
  void Seal(Sequence sequence, Sequence oldest_cursor);
  PendingExport StartExport(int slice, Sequence cursor);
  bool ExportPage(int slice, PendingExport& pending, size_t rows, bool with_slots,
                  ExportedRows& out) const;
  void Import(int slice, const ImportedRows& in);
  void EndImport(int slice, bool is_complete);
  void AddStats(TableStats& stats) const;

 private:
  friend class PartitionRun;

  Slice* Find(unsigned slice) const { return slices_[slice / kPartitions].get(); }
  Slice& FindOrCreate(int slice);
  void Settle();

  mutable std::shared_mutex mutex_;
  // Made on first use, so that an empty table is small.
  std::array<std::unique_ptr<Slice>, kSlices / kPartitions> slices_;
  Sequence first_seal_ = 0;  // 0 until there is one.
  size_t refused_gradients_ = 0;
  const TableConfig& config_;
  const RowLayout& layout_;
  BlockPool& pool_;
};

}  // namespace monolith
