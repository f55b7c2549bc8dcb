#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace monolith {

// A view of a flat buffer. TensorFlow's headers hold us to C++17, which has no std::span.
template <class T>
class Span {
 public:
  Span() = default;
  Span(T* data, size_t size) : data_(data), size_(size) {}
  template <class U>
  Span(const std::vector<U>& items) : Span(items.data(), items.size()) {}
  template <class U>
  Span(std::vector<U>& items) : Span(items.data(), items.size()) {}

  T* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](size_t i) const { return data_[i]; }
  Span Sub(size_t start, size_t size) const { return {data_ + start, size}; }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

// Whether `offsets`, which is not empty, can cut a buffer of `size` items into lists.
inline bool AreOffsets(Span<const int32_t> offsets, size_t size) {
  int falls = offsets[0] < 0;  // No early exit, so that the loop vectorizes.
  for (size_t i = 1; i < offsets.size(); ++i) falls |= offsets[i] < offsets[i - 1];
  return !falls && size_t(offsets[offsets.size() - 1]) <= size;
}

}  // namespace monolith
