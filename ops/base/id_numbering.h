#pragma once

#include <algorithm>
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
    while (bits < 32 && (size_t{1} << bits) < kCellsPerId * most) ++bits;
    shift_ = 64 - bits;
    cells_.assign(size_t{1} << bits, kFree);
    if (ids_.size() < most) ids_.resize(most);
    size_ = 0;
  }

  // Writes each id's number. `id_at(i)` gives the ids.
  template <class IdAt, class Number>
  void NumberAll(size_t count, IdAt id_at, Number* numbers) {
    const size_t mask = cells_.size() - 1;
    const uint64_t salt = salt_;
    const int shift = shift_;
    uint32_t size = size_;
    for (size_t i = 0; i < count; ++i) numbers[i] = Mix(id_at(i) ^ salt) >> shift;
    for (size_t i = 0; i < count; ++i) {
      // Whether an id is new cannot be predicted. So each is written down as the next new one, and
      // a free cell is read as pointing there.
      const Id id = ids_[size] = id_at(i);
      size_t at = uint32_t(numbers[i]);
      uint32_t number;
      while (ids_[number = std::min(cells_[at], size)] != id) at = (at + 1) & mask;
      numbers[i] = cells_[at] = number;
      size += number == size;
    }
    size_ = size;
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
