#pragma once

#include <algorithm>
#include <functional>
#include <tuple>
#include <vector>

#include "table/cuckoo_index.h"

namespace monolith {

// Finds the row that was seen longest ago, exactly, with no work on the lookup path.
//
// Invariant: every row at or below `warmest_` has a candidate in the heap that is no warmer than
// the row. Last-seen times only rise, so a lookup cannot break that.
class EvictionQueue {
 public:
  void NoteInsert(Entry entry) {
    if (!heap_.empty()) Offer(CandidateFor(entry));
  }

  // Call when rows were removed or rewritten other than through PopColdest.
  void Clear() { heap_ = {}; }

  // `index` must not be empty, and the caller must erase the result.
  Entry PopColdest(const CuckooIndex& index) {
    for (;;) {
      if (heap_.empty()) Refill(index);
      std::pop_heap(heap_.begin(), heap_.end(), std::greater());
      const Candidate candidate = heap_.back();
      heap_.pop_back();
      const Entry entry = index.Find(std::get<2>(candidate));
      if (CandidateFor(entry) == candidate) return entry;
      Offer(CandidateFor(entry));
    }
  }

  size_t bytes() const { return heap_.capacity() * sizeof(Candidate); }

 private:
  // One scan of the index pays for this share of its rows in evictions.
  static constexpr size_t kRowsPerCandidate = 16;

  // Ties go by a hash, so that neither old nor new ids are favoured.
  using Candidate = std::tuple<Seconds, uint32_t, Id>;
  static Candidate CandidateFor(Entry entry) {
    return {entry.last_seen(), static_cast<uint32_t>(Mix(entry.id())), entry.id()};
  }

  void Offer(const Candidate& candidate) {
    if (candidate > warmest_) return;
    heap_.push_back(candidate);
    std::push_heap(heap_.begin(), heap_.end(), std::greater());
  }

  void Refill(const CuckooIndex& index) {
    std::vector<Candidate> all;
    all.reserve(index.size());
    index.ForEach([&](Entry entry) { all.push_back(CandidateFor(entry)); });
    const auto last = all.begin() + all.size() / kRowsPerCandidate;
    std::nth_element(all.begin(), last, all.end());
    warmest_ = *last;
    heap_.assign(all.begin(), last + 1);
    std::make_heap(heap_.begin(), heap_.end(), std::greater());
  }

  std::vector<Candidate> heap_;
  Candidate warmest_;
};

}  // namespace monolith
