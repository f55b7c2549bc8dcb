#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <vector>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/hashing.h"
#include "table/block_pool.h"
#include "table/row_store.h"

namespace monolith {

// Event time in whole seconds since 1970.
using Seconds = uint32_t;

// One cache line. The last-seen time and the changed flag live here, beside the id, so keeping
// them costs no further cache miss. An entry is empty when its row is kNoRow: no id is reserved.
struct alignas(kCacheLine) Bucket {
  static constexpr int kEntries = 4;
  static constexpr uint32_t kChanged = 1u << 31;

  // One 128-bit vector, which every CPU has. Ids are kept in halves to fit it.
  typedef uint32_t Words __attribute__((vector_size(4 * kEntries), may_alias));

  // A bit for each entry that has the id, or is empty. There is no branch to mispredict.
  unsigned Matches(Id id) const {
    return Bits((Load(id_lows) == uint32_t(id)) & (Load(id_highs) == uint32_t(id >> 32)) &
                (Load(rows) != kNoRow));
  }
  unsigned Vacancies() const { return Bits(Load(rows) == kNoRow); }

  uint32_t id_lows[kEntries], id_highs[kEntries];
  uint32_t rows[kEntries];  // A RowHandle, and kChanged.
  Seconds last_seen[kEntries];

 private:
  static Words Load(const uint32_t* words) { return *reinterpret_cast<const Words*>(words); }
  static unsigned Bits(decltype(Words() == Words()) truths) {
#ifdef __SSE2__
    return _mm_movemask_ps(__m128(truths));
#else
    return (truths[0] & 1) | (truths[1] & 2) | (truths[2] & 4) | (truths[3] & 8);
#endif
  }
};
static_assert(sizeof(Bucket) == kCacheLine);

// An id's place in the index. Valid until the next insertion.
class Entry {
 public:
  Entry() = default;
  Entry(Bucket* bucket, int at) : bucket_(bucket), at_(at) {}

  // The first of the entries that `bits` names, if there is one.
  static Entry Among(Bucket* bucket, unsigned bits) {
    return bits ? Entry(bucket, __builtin_ctz(bits)) : Entry();
  }
  static Entry In(Bucket* bucket, Id id) { return Among(bucket, bucket->Matches(id)); }

  explicit operator bool() const { return bucket_ != nullptr; }
  Id id() const { return Id{bucket_->id_highs[at_]} << 32 | bucket_->id_lows[at_]; }
  RowHandle row() const { return bucket_->rows[at_] & ~Bucket::kChanged; }
  Seconds& last_seen() const { return bucket_->last_seen[at_]; }
  bool changed() const { return bucket_->rows[at_] & Bucket::kChanged; }
  void set_changed(bool changed) const {
    bucket_->rows[at_] = row() | (changed ? Bucket::kChanged : 0);
  }

 private:
  friend class CuckooIndex;

  void Set(Id id, uint32_t row, Seconds seen) const {
    bucket_->id_lows[at_] = id, bucket_->id_highs[at_] = id >> 32;
    bucket_->rows[at_] = row;
    last_seen() = seen;
  }
  void CopyFrom(Entry other) const {
    Set(other.id(), other.bucket_->rows[other.at_], other.last_seen());
  }

  Bucket* bucket_ = nullptr;
  int at_ = 0;
};

// A walk over an index, which may change between its pages. It meets each id that stays in the
// index throughout, and a few of them twice.
struct Scan {
  size_t next_bucket = 0;
  std::vector<Id> moved;  // Insertions may have carried these to buckets that it has passed.
};

// Maps whole 64-bit ids to rows. Invariant: an id is in one of its two buckets, or not present.
// Not thread-safe.
class CuckooIndex {
 public:
  // Indexes with different `phase`, in [0, 1), grow at different sizes. A table's slices fill
  // evenly, and would otherwise all grow in the same call.
  CuckooIndex(BlockPool& pool, double phase);

  uint64_t Hash(Id id) const { return Mix(id ^ salt_); }
  Bucket* First(uint64_t hash) const { return Pick(hash >> 32); }
  Bucket* Second(uint64_t hash) const { return Pick(static_cast<uint32_t>(hash)); }
  const void* directory() const { return starts_.data(); }

  Entry Find(Id id) const {
    const uint64_t hash = Hash(id);
    const Entry entry = Entry::In(First(hash), id);
    return entry ? entry : Entry::In(Second(hash), id);
  }

  // `id` must be absent. If memory runs out, throws and leaves the index as it was.
  Entry Insert(Id id, RowHandle row, Seconds last_seen);

  void Erase(Entry entry) {
    entry.bucket_->rows[entry.at_] = kNoRow;
    --size_;
  }

  // Grows now, once, so that `ids` fit.
  void Reserve(size_t ids);

  // `visit` may erase the entry that it is given.
  template <class Visit>
  void ForEach(Visit visit) const {
    ForEachIn(0, buckets_, visit);
  }

  std::shared_ptr<Scan> StartScan();
  // Optional. It frees at once what would wait for the next scan, and fragment the heap meanwhile.
  void EndScan(const Scan& scan);

  // Visits up to `entries` more, or a bucket's if that is more. Returns true at the scan's end.
  template <class Visit>
  bool ScanPage(Scan& scan, size_t entries, Visit visit) const {
    const size_t first = scan.next_bucket;
    scan.next_bucket += std::min(buckets_ - first, std::max<size_t>(1, entries / Bucket::kEntries));
    ForEachIn(first, scan.next_bucket, visit);
    for (size_t n = (scan.next_bucket - first) * Bucket::kEntries; n < entries; ++n) {
      if (scan.moved.empty()) break;
      if (const Entry entry = Find(scan.moved.back())) visit(entry);
      scan.moved.pop_back();
    }
    return scan.next_bucket == buckets_ && scan.moved.empty();
  }

  size_t size() const { return size_; }

 private:
  static constexpr size_t kBucketsPerBlock = BlockPool::kBlockBytes / sizeof(Bucket);

  CuckooIndex(BlockPool& pool, double phase, size_t buckets, uint64_t salt);

  Bucket* At(size_t b) const { return starts_[b / kBucketsPerBlock] + b % kBucketsPerBlock; }
  // Monotonic in the hash, so growing writes the new buckets nearly in order.
  size_t NumberOf(uint64_t hash32) const { return hash32 * buckets_ >> 32; }
  Bucket* Pick(uint64_t hash32) const { return At(NumberOf(hash32)); }

  template <class Visit>
  void ForEachIn(size_t first, size_t end, Visit visit) const {
    for (size_t b = first; b < end; ++b) {
      Bucket* bucket = At(b);
      for (int i = 0; i < Bucket::kEntries; ++i) {
        if (bucket->rows[i] != kNoRow) visit(Entry(bucket, i));
      }
    }
  }

  Entry Vacancy(Id id);
  Entry Displace(Bucket* first, Bucket* second);
  void TellScansOfMove(Id id);
  size_t BucketsFor(size_t ids) const;
  void Rebuild(size_t buckets, uint64_t salt);

  std::vector<Bucket*> starts_;  // The blocks' addresses again, packed tight for lookups.
  size_t buckets_;
  uint64_t salt_;
  size_t size_ = 0;
  size_t capacity_;
  double phase_;
  BlockPool* pool_;
  std::vector<BlockPool::Block> blocks_;
  std::vector<std::weak_ptr<Scan>> scans_;
};

}  // namespace monolith
