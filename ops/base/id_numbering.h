#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "base/hashing.h"
#include "base/span.h"

namespace monolith {

// Numbers ids 0, 1, 2, ... in the order of their first appearance. Reuse one to keep its buffers.
class IdNumbering {
 public:
  // Starts over, with room for `most` distinct ids.
  void Reset(size_t most) {
    int bits = 4;
    while ((size_t{1} << bits) < kCellsPerId * most) ++bits;
    shift_ = 64 - bits;
    cells_.assign(size_t{1} << bits, kFree);
    if (ids_.size() < most) ids_.resize(most);
    size_ = 0;
  }

  uint32_t Number(Id id) {
    const size_t mask = cells_.size() - 1;
    for (size_t at = Mix(id ^ salt_) >> shift_;; at = (at + 1) & mask) {
      const uint32_t number = cells_[at];
      if (number == kFree) {
        ids_[size_] = id;
        return cells_[at] = size_++;
      }
      if (ids_[number] == id) return number;
    }
  }

  // The distinct ids, by number.
  Span<const Id> ids() const { return {ids_.data(), size_}; }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;
  // Sparse, because each occupied cell on the way is a mispredicted branch.
  static constexpr size_t kCellsPerId = 4;

  // Keeps crafted ids from piling up in one place. No result depends on it.
  const uint64_t salt_ = std::random_device()();
  std::vector<uint32_t> cells_;
  std::vector<Id> ids_;
  size_t size_ = 0;
  int shift_ = 0;
};

}  // namespace monolith
