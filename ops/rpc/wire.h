// Protocol Buffers' encoding, as far as the messages with rows need it. Any bytes may come.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "base/require.h"
#include "base/span.h"

namespace monolith {

enum class WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

// The fields of a message, in their order.
class FieldReader {
 public:
  explicit FieldReader(std::string_view message) : rest_(message) {}

  bool Next() {
    if (rest_.empty()) return false;
    const uint64_t tag = TakeVarint(rest_);
    Require(tag >> 3 != 0 && tag <= UINT32_MAX, "a message has a field with no valid number");
    number_ = tag >> 3, type_ = WireType(tag & 7);
    if (type_ == WireType::kVarint) {
      varint_ = TakeVarint(rest_);
    } else if (type_ == WireType::kBytes) {
      bytes_ = Take(TakeVarint(rest_));
    } else {
      Require(type_ == WireType::kFixed64 || type_ == WireType::kFixed32, "a field has no type");
      Take(type_ == WireType::kFixed64 ? 8 : 4);
    }
    return true;
  }

  uint32_t number() const { return number_; }

  uint64_t varint() const {
    Require(type_ == WireType::kVarint, "field ", number_, " must be a number");
    return varint_;
  }

  std::string_view bytes() const {
    Require(type_ == WireType::kBytes, "field ", number_, " must be bytes");
    return bytes_;
  }

  // Of a repeated field, packed or not, which may have `most` values in all.
  void AppendTo(std::vector<uint32_t>& values, size_t most, const char* name) const {
    const auto append = [&](uint64_t value) {
      Require(values.size() < most, name, " must have at most ", most, " values");
      values.push_back(value);
    };
    if (type_ == WireType::kVarint) return append(varint_);
    for (std::string_view packed = bytes(); !packed.empty();) append(TakeVarint(packed));
  }

 private:
  static uint64_t TakeVarint(std::string_view& rest) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
      const uint8_t byte = rest.front();
      rest.remove_prefix(1);
      value |= uint64_t(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    Refuse("a message has a number that is cut short or too long");
  }

  std::string_view Take(uint64_t size) {
    Require(size <= rest_.size(), "a message is cut short");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_, bytes_;
  uint32_t number_ = 0;
  WireType type_ = WireType::kVarint;
  uint64_t varint_ = 0;
};

// A copy, since a message's bytes have no alignment.
template <class T>
std::vector<T> ArrayOf(std::string_view bytes, size_t count, const char* name) {
  Require(bytes.size() % sizeof(T) == 0 && bytes.size() / sizeof(T) == count, name, " must have ",
          count * sizeof(T), " bytes, got ", bytes.size());
  std::vector<T> items(count);
  if (count) std::memcpy(items.data(), bytes.data(), bytes.size());
  return items;
}

// What a field of `size` bytes takes, if its number is below 16.
constexpr size_t FieldBytes(size_t size) {
  size_t header = 2;
  for (size_t rest = size; rest >= 0x80; rest >>= 7) ++header;
  return header + size;
}

// Fills a buffer with such fields.
class FieldWriter {
 public:
  explicit FieldWriter(Span<char> buffer) : next_(buffer.begin()), end_(buffer.end()) {}

  // Its `size` bytes must follow.
  void Begin(int number, size_t size) {
    *Take(1) = number << 3 | int(WireType::kBytes);
    for (; size >= 0x80; size >>= 7) *Take(1) = char(size | 0x80);
    *Take(1) = size;
  }

  // Returns where the caller must write its bytes.
  char* Field(int number, size_t size) { return Begin(number, size), Take(size); }

  char* Take(size_t size) {
    Require(size <= size_t(end_ - next_), "a message does not fit its buffer");
    return (next_ += size) - size;
  }

  char* position() const { return next_; }

 private:
  char *next_, *end_;
};

}  // namespace monolith
