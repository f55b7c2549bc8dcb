#include "table/partition.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "base/id_numbering.h"

namespace monolith {
namespace {

// Ids between two stages of Visit: enough work to hide one trip to memory.
constexpr size_t kStageGap = 8;
constexpr size_t kInFlight = 4 * kStageGap;
// The hardware prefetcher takes over on longer rows.
constexpr int kMostPrefetchedFloats = 128;

void Prefetch(const float* start, int floats) {
  const char* first = reinterpret_cast<const char*>(start);
  const char* last = first + std::min(floats, kMostPrefetchedFloats) * sizeof(float) - 1;
  for (; first < last; first += kCacheLine) __builtin_prefetch(first);
  __builtin_prefetch(last);
}

// Each thread keeps its buffers, so that a call allocates nothing.
struct Scratch {
  // Fills `distinct` with one request for each id, whose position is its number, and `numbers`
  // with each request's number.
  void MergeDuplicates(Span<const Request> requests) {
    numbering.Reset(requests.size());
    numbers.resize(requests.size());
    distinct.clear();
    for (size_t i = 0; i < requests.size(); ++i) {
      const uint32_t number = numbers[i] = numbering.Number(requests[i].id);
      if (number == distinct.size())
        distinct.push_back({requests[i].id, number, requests[i].slice});
    }
  }

  IdNumbering numbering;
  std::vector<uint32_t> numbers;
  std::vector<Request> distinct, missing;
  std::vector<uint64_t> occurrences;
  std::vector<const float*> new_rows;
  std::vector<float> sums;
};

// Not inlined, or the compiler would look the thread's storage up again inside loops.
[[gnu::noinline]] Scratch& ThreadScratch() {
  thread_local Scratch scratch;
  return scratch;
}

}  // namespace

// Calls `found(request, slice, entry, row)` or `missing(request)` for each request, in order.
// Neither may insert. A lookup is up to three dependent cache misses, so the ids go down a
// pipeline, and each stage prefetches what the next will read:
//
//   hash -> first bucket -> second bucket, if need be -> the row and its place in `buffer`
template <class Found, class Missing>
void Partition::Visit(Span<const Request> requests, int row_floats, const float* buffer,
                      Found found, Missing missing) const {
  struct Probe {
    Slice* slice;
    uint64_t hash;
    Bucket* bucket;
    Entry entry;
    float* row;
  };
  Probe probes[kInFlight];
  const size_t size = requests.size(), dim = layout_.dim();
  const auto look = [&](Probe& probe, Id id) {
    if (!(probe.entry = Entry::In(probe.bucket, id))) return false;
    Prefetch(probe.row = probe.slice->row(probe.entry), row_floats);
    return true;
  };
  // Indices before the start wrap around, and so fail the same test as those past the end.
  for (size_t lead = 0; lead < size + 3 * kStageGap; ++lead) {
    if (const size_t i = lead; i < size) {
      Probe& probe = probes[i % kInFlight];
      probe.entry = {};
      if ((probe.slice = Find(requests[i].slice))) {
        probe.hash = probe.slice->index().Hash(requests[i].id);
        __builtin_prefetch(probe.bucket = probe.slice->index().First(probe.hash));
      }
    }
    if (const size_t i = lead - kStageGap; i < size) {
      Probe& probe = probes[i % kInFlight];
      if (probe.slice && !look(probe, requests[i].id)) {
        __builtin_prefetch(probe.bucket = probe.slice->index().Second(probe.hash));
      }
    }
    if (const size_t i = lead - 2 * kStageGap; i < size) {
      Probe& probe = probes[i % kInFlight];
      if (!probe.entry && probe.slice) look(probe, requests[i].id);
      Prefetch(buffer + requests[i].position * dim, dim);
    }
    if (const size_t i = lead - 3 * kStageGap; i < size) {
      const Probe& probe = probes[i % kInFlight];
      probe.entry ? found(requests[i], *probe.slice, probe.entry, probe.row) : missing(requests[i]);
    }
  }
}

void Partition::Read(Span<const Request> requests, float* rows) const {
  const size_t dim = layout_.dim();
  std::shared_lock lock(mutex_);
  Visit(
      requests, dim, rows,
      [&](const Request& request, Slice&, Entry, const float* row) {
        CopyFloats(row, dim, rows + request.position * dim);
      },
      [&](const Request& request) { std::fill_n(rows + request.position * dim, dim, 0.f); });
}

void Partition::ReadOrAdmit(Span<const Request> requests, const int32_t* counts, Moment moment,
                            float* rows) {
  const size_t dim = layout_.dim();
  Scratch& scratch = ThreadScratch();
  std::vector<Request>& missing = scratch.missing;
  missing.clear();
  std::lock_guard lock(mutex_);
  Visit(
      requests, dim, rows,
      [&](const Request& request, Slice& slice, Entry entry, const float* row) {
        slice.See(entry, moment.time);
        CopyFloats(row, dim, rows + request.position * dim);
      },
      [&](const Request& request) { missing.push_back(request); });
  if (missing.empty()) return;

  scratch.MergeDuplicates(missing);
  scratch.occurrences.assign(scratch.distinct.size(), 0);
  for (size_t i = 0; i < missing.size(); ++i) {
    scratch.occurrences[scratch.numbers[i]] += counts ? counts[missing[i].position] : 1;
  }
  scratch.new_rows.clear();
  for (const Request& request : scratch.distinct) {
    const uint32_t count = std::min<uint64_t>(scratch.occurrences[request.position], UINT32_MAX);
    scratch.new_rows.push_back(FindOrCreate(request.slice).Admit(request.id, count, moment));
  }
  for (size_t i = 0; i < missing.size(); ++i) {
    float* out = rows + missing[i].position * dim;
    if (const float* row = scratch.new_rows[scratch.numbers[i]]) {
      CopyFloats(row, dim, out);
    } else {
      std::fill_n(out, dim, 0.f);
    }
  }
  for (const auto& slice : slices_) {
    if (slice) slice->Settle();
  }
}

void Partition::Update(Span<const Request> requests, const float* gradients) {
  const size_t dim = layout_.dim();
  Scratch& scratch = ThreadScratch();
  scratch.MergeDuplicates(requests);
  if (scratch.distinct.size() < requests.size()) {
    scratch.sums.assign(scratch.distinct.size() * dim, 0.f);
    for (size_t i = 0; i < requests.size(); ++i) {
      const float* gradient = gradients + requests[i].position * dim;
      float* sum = &scratch.sums[scratch.numbers[i] * dim];
      ForEachLane(dim, [&](int d) { sum[d] += gradient[d]; });
    }
    requests = scratch.distinct;
    gradients = scratch.sums.data();
  }
  std::lock_guard lock(mutex_);
  Visit(
      requests, layout_.floats(), gradients,
      [&](const Request& request, Slice& slice, Entry entry, float* row) {
        if (layout_.Update(gradients + request.position * dim, row)) {
          slice.NoteChange(entry);
        } else {
          ++refused_gradients_;
        }
      },
      [](const Request&) {});
}

size_t Partition::Expire(Seconds deadline) {
  size_t removed = 0;
  for (const auto& slice : slices_) {
    std::lock_guard lock(mutex_);  // A slice at a time: a scan is long, and readers are waiting.
    if (slice) removed += slice->Expire(deadline);
  }
  return removed;
}

void Partition::Seal(Sequence sequence, Sequence oldest_cursor) {
  std::lock_guard lock(mutex_);
  if (first_seal_ == 0) first_seal_ = sequence;
  for (const auto& slice : slices_) {
    if (slice) slice->Seal(sequence, oldest_cursor);
  }
}

bool Partition::Export(int slice, Sequence cursor, bool with_slots, ExportedRows& out) const {
  std::shared_lock lock(mutex_);
  if (const Slice* found = Find(slice)) return found->Export(cursor, with_slots, out);
  return first_seal_ == 0 || cursor < first_seal_;
}

void Partition::Import(int slice, const ImportedRows& in) {
  std::lock_guard lock(mutex_);
  if (Find(slice) || !in.ids.empty() || !in.sketch.empty()) FindOrCreate(slice).Import(in);
}

void Partition::AddStats(TableStats& stats) const {
  std::shared_lock lock(mutex_);
  stats.bytes += sizeof *this;
  stats.refused_gradients += refused_gradients_;
  for (const auto& slice : slices_) {
    if (!slice) continue;
    stats.rows += slice->index().size();
    stats.bytes += slice->bookkeeping_bytes();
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
