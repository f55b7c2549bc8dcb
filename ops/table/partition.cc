#include "table/partition.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <thread>

namespace monolith {
namespace {

void LetOthersIn(std::unique_lock<std::shared_mutex>& lock) {
  lock.unlock();
  std::this_thread::yield();
  lock.lock();
}

}  // namespace

size_t Partition::Expire(Seconds deadline) {
  size_t removed = 0;
  for (const auto& slice : slices_) {
    std::unique_lock lock(mutex_);
    if (const std::shared_ptr<Scan> scan = slice ? slice->StartExpiry(deadline) : nullptr) {
      while (!slice->ExpirePage(*scan, deadline, removed)) LetOthersIn(lock);
    }
  }
  return removed;
}

void Partition::Seal(Sequence sequence, Sequence oldest_cursor) {
  for (const auto& slice : slices_) {
    std::lock_guard lock(mutex_);  // A slice at a time, since readers are waiting.
    if (first_seal_ == 0) first_seal_ = sequence;
    if (slice) slice->Seal(sequence, oldest_cursor);
  }
}

PendingExport Partition::StartExport(int slice, Sequence cursor) {
  std::unique_lock lock(mutex_);
  if (!Find(slice)) return {first_seal_ == 0 || cursor < first_seal_, nullptr, {}};
  PendingExport pending = Find(slice)->StartExport(cursor);
  lock.unlock();
  std::vector<Id>& ids = pending.changed;
  std::sort(ids.begin(), ids.end(), std::greater());
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
  return pending;
}

bool Partition::ExportPage(int slice, PendingExport& pending, size_t rows, bool with_slots,
                           ExportedRows& out) const {
  std::shared_lock lock(mutex_);
  return !Find(slice) || Find(slice)->ExportPage(pending, rows, with_slots, out);
}

void Partition::Import(int slice, const ImportedRows& in) {
  std::lock_guard lock(mutex_);
  if (Find(slice) || !in.ids.empty() || !in.sketch.empty()) FindOrCreate(slice).Import(in);
}

void Partition::EndImport(int number, bool is_complete) {
  std::unique_lock lock(mutex_);
  Slice* slice = Find(number);
  if (!slice) return;
  if (const std::shared_ptr<Scan> scan = is_complete ? slice->StartSweep() : nullptr) {
    while (!slice->SweepPage(*scan)) LetOthersIn(lock);
  }
  slice->EndImport();
}

void Partition::AddStats(TableStats& stats) const {
  std::shared_lock lock(mutex_);
  stats.bytes += sizeof *this;
  stats.refused_gradients += refused_gradients_;
  for (const auto& slice : slices_) {
    if (!slice) continue;
    stats.rows += slice->index().size();
    stats.bytes += slice->bookkeeping_bytes();
    stats.admitted += slice->turnover().admitted;
    stats.expired += slice->turnover().expired;
    stats.evicted += slice->turnover().evicted;
  }
}

void Partition::Settle() {
  for (const auto& slice : slices_) {
    if (slice) slice->Settle();
  }
}

Slice& Partition::FindOrCreate(int number) {
  std::unique_ptr<Slice>& slice = slices_[number / kPartitions];
  if (!slice) {
    slice = std::make_unique<Slice>(number, config_, layout_, pool_);
    if (first_seal_) slice->Seal(first_seal_, 0);  // It has been empty ever since.
  }
  return *slice;
}

}  // namespace monolith
