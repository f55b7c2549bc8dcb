#include "table/cuckoo_index.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace monolith {
namespace {

// Four-way buckets can fill to 0.97, but past this load most inserts must displace another id.
constexpr double kMaxLoad = 0.85;
// Buckets that one displacement may examine: every path of up to three moves.
constexpr int kMaxSearched = 2 + 8 + 32 + 128;

// A scan that has stalled for so many moves starts over, and so needs none of them.
constexpr size_t kMaxMoved = 1 << 20;

size_t CapacityOf(size_t buckets) { return buckets * Bucket::kEntries * kMaxLoad; }

Entry EmptyIn(Bucket* bucket) { return Entry::Among(bucket, bucket->Vacancies()); }

}  // namespace

CuckooIndex::CuckooIndex(BlockPool& pool, double phase)
    : CuckooIndex(pool, phase, 1, kGoldenRatio) {}

CuckooIndex::CuckooIndex(BlockPool& pool, double phase, size_t buckets, uint64_t salt)
    : buckets_(buckets), salt_(salt), capacity_(CapacityOf(buckets)), phase_(phase), pool_(&pool) {
  for (size_t start = 0; start < buckets; start += kBucketsPerBlock) {
    const size_t bytes = std::min(buckets - start, kBucketsPerBlock) * sizeof(Bucket);
    char* block = blocks_.emplace_back(pool.Allocate(bytes)).get();
    starts_.push_back(static_cast<Bucket*>(std::memset(block, 0, bytes)));
  }
}

Entry CuckooIndex::Insert(Id id, RowHandle row, Seconds last_seen) {
  Reserve(size_ + 1);
  Entry entry;
  // Below the load limit a dead end is bad luck or crafted ids. A new hash cures both.
  while (!(entry = Vacancy(id))) Rebuild(buckets_, Combine(salt_, id));
  entry.Set(id, row, last_seen);
  ++size_;
  return entry;
}

void CuckooIndex::Reserve(size_t ids) {
  if (ids > capacity_) Rebuild(BucketsFor(ids), salt_);
}

// Prefers the first bucket, so that most lookups read one cache line of the index.
Entry CuckooIndex::Vacancy(Id id) {
  const uint64_t hash = Hash(id);
  if (Entry entry = EmptyIn(First(hash))) return entry;
  if (Entry entry = EmptyIn(Second(hash))) return entry;
  return Displace(First(hash), Second(hash));
}

// Frees an entry in one of two full buckets. Searches breadth first and moves nothing until it has
// a whole path, so a failure changes nothing. A shortest path visits no bucket twice.
Entry CuckooIndex::Displace(Bucket* first, Bucket* second) {
  struct Step {
    Bucket* bucket;
    int parent;  // The step whose entry `moved` would come to this bucket, or -1.
    int moved;
  };
  Step steps[kMaxSearched];
  steps[0] = {first, -1, 0};
  steps[1] = {second, -1, 0};
  for (int at = 0, end = 2; at < end; ++at) {
    Bucket* bucket = steps[at].bucket;
    if (Entry hole = EmptyIn(bucket)) {
      // First, since it may run out of memory.
      for (Step step = steps[at]; step.parent >= 0 && !scans_.empty(); step = steps[step.parent]) {
        TellScansOfMove(Entry(steps[step.parent].bucket, step.moved).id());
      }
      for (Step step = steps[at]; step.parent >= 0; step = steps[step.parent]) {
        const Entry source(steps[step.parent].bucket, step.moved);
        hole.CopyFrom(source);
        hole = source;
      }
      return hole;
    }
    for (int i = 0; i < Bucket::kEntries && end < kMaxSearched; ++i) {
      const uint64_t hash = Hash(Entry(bucket, i).id());
      Bucket* other = First(hash) == bucket ? Second(hash) : First(hash);
      __builtin_prefetch(other);
      steps[end++] = {other, at, i};
    }
  }
  return {};
}

std::shared_ptr<Scan> CuckooIndex::StartScan() {
  const auto is_over = [](const std::weak_ptr<Scan>& scan) { return scan.expired(); };
  scans_.erase(std::remove_if(scans_.begin(), scans_.end(), is_over), scans_.end());
  auto scan = std::make_shared<Scan>();
  scans_.push_back(scan);
  return scan;
}

void CuckooIndex::EndScan(const Scan& scan) {
  const auto is_it = [&](const std::weak_ptr<Scan>& other) { return other.lock().get() == &scan; };
  scans_.erase(std::remove_if(scans_.begin(), scans_.end(), is_it), scans_.end());
}

void CuckooIndex::TellScansOfMove(Id id) {
  const uint64_t hash = Hash(id);
  const size_t first = NumberOf(hash >> 32), second = NumberOf(static_cast<uint32_t>(hash));
  for (const std::weak_ptr<Scan>& weak : scans_) {
    const std::shared_ptr<Scan> scan = weak.lock();
    if (!scan || (first < scan->next_bucket) == (second < scan->next_bucket)) continue;
    scan->moved.push_back(id);
    if (scan->moved.size() > kMaxMoved) *scan = {};
  }
}

// The least of the sizes 2^(k + phase), in whole blocks once past one, that holds `ids`.
size_t CuckooIndex::BucketsFor(size_t ids) const {
  for (double size = std::exp2(phase_);; size *= 2) {
    size_t buckets = size;
    if (buckets > kBucketsPerBlock) buckets += -buckets % kBucketsPerBlock;
    if (CapacityOf(buckets) >= ids) return buckets;
  }
}

void CuckooIndex::Rebuild(size_t buckets, uint64_t salt) {
  for (;; salt = Combine(salt, buckets)) {
    CuckooIndex rebuilt(*pool_, phase_, buckets, salt);
    ForEach([&](Entry entry) {
      if (const Entry place = rebuilt.Vacancy(entry.id())) {
        place.CopyFrom(entry);
        ++rebuilt.size_;
      }
    });
    if (rebuilt.size_ == size_) {
      for (const std::weak_ptr<Scan>& weak : scans_) {
        if (const std::shared_ptr<Scan> scan = weak.lock()) *scan = {};
      }
      rebuilt.scans_ = std::move(scans_);
      *this = std::move(rebuilt);
      return;
    }
  }
}

}  // namespace monolith
