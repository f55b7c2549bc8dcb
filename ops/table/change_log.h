#pragma once

#include <cstdint>
#include <vector>

#include "base/hashing.h"

namespace monolith {

// Numbers the moments at which a table was sealed. A reader's cursor is the last that it has read;
// a new reader's is 0.
using Sequence = int64_t;

// The ids that were written or removed, grouped by the seal that followed. Readers hold no state
// here, so there may be any number, and a slow one costs no more than the log's bound.
class ChangeLog {
 public:
  // The log will hold every change after the seal `start`.
  explicit ChangeLog(Sequence start) : start_(start) {}

  void Add(Id id) { open_.push_back(id); }
  const std::vector<Id>& unsealed() const { return open_; }

  // Files the unsealed ids under `sequence`. Drops what only cursors before `oldest_cursor` need,
  // and then the oldest changes past `max_ids`.
  void Seal(Sequence sequence, Sequence oldest_cursor, size_t max_ids);

  bool Covers(Sequence cursor) const { return cursor >= start_; }

  // The ids sealed after `cursor`, with repeats.
  std::vector<Id> Since(Sequence cursor) const;

  size_t bytes() const { return (sealed_ids_ + open_.capacity()) * sizeof(Id); }

 private:
  struct Group {
    Sequence sequence;
    std::vector<Id> ids;
  };

  void KeepLatestOnly();
  void Drop(Sequence through, size_t keep_ids);

  Sequence start_;
  std::vector<Id> open_;
  std::vector<Group> sealed_;  // Oldest first; none is empty.
  size_t sealed_ids_ = 0;
};

}  // namespace monolith
