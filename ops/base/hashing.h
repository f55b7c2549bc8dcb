// The hashes that stored rows depend on. docs/ids.md defines them and test vectors pin them.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace monolith {

using Id = uint64_t;

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

// SplitMix64's finalizer: a bijection in which every input bit reaches every output bit.
constexpr uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Folds `word` into `state`. The order of the words matters.
constexpr uint64_t Combine(uint64_t state, uint64_t word) {
  return Mix(Mix(state + kGoldenRatio) ^ word);
}

inline uint64_t Fingerprint(std::string_view text) {
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored formats are little-endian");
  uint64_t state = text.size();
  for (; text.size() >= 8; text.remove_prefix(8)) {
    uint64_t word;
    std::memcpy(&word, text.data(), 8);
    state = Combine(state, word);
  }
  if (text.empty()) return state;
  uint64_t tail = 0;
  std::memcpy(&tail, text.data(), text.size());
  return Combine(state, tail);
}

// A slice is the unit of sharding, admission, quota and export.
constexpr int kSlices = 256;

constexpr int SliceOf(Id id) { return static_cast<int>(Mix(id) >> 56); }

}  // namespace monolith
