#pragma once

#include <vector>

#include "base/hashing.h"
#include "table/initializers.h"
#include "table/optimizers.h"
#include "table/row_encoding.h"
#include "table/table_config.h"

namespace monolith {

// What a row holds: the weights of all segments, then their slots. A lookup reads only the front.
//
//   | vector (8) | linear (1) | vector's slots (8) | linear's slots (1) |
//   |<--------- dim -------->|
//   |<--------------------------- floats ------------------------------>|
class RowLayout {
 public:
  static constexpr int kMaxDim = 1 << 16;

  explicit RowLayout(const TableConfig& config);

  int dim() const { return dim_; }
  int floats() const { return dim_ + static_cast<int>(new_slots_.size()); }

  // If not null, a row is stored in this form, and has no slots.
  const RowEncoding* encoding() const { return encoding_; }
  int stored_floats() const { return encoding_ ? encoding_->words(dim_) : floats(); }

  // A state table's rows may have any bits.
  bool is_state() const { return is_state_; }

  void Initialize(Id id, float* row) const;
  void ResetSlots(float* row) const;

  // Returns false, and changes nothing, if the gradient is not finite or its square might not be.
  bool Update(const float* gradient, float* row) const {
    if (!is_state_ && !is_usable_(gradient, dim_)) return false;
    for (const Segment& s : segments_) {
      s.optimizer.update(s.optimizer.settings.data(), s.dim, gradient + s.start, row + s.start,
                         row + dim_ + s.slots_start);
    }
    return true;
  }

 private:
  struct Segment {
    int dim, start, slots_start;
    uint64_t key;
    Initializer initializer;
    Optimizer optimizer;
  };

  std::vector<Segment> segments_;
  std::vector<float> new_slots_;
  int dim_ = 0;
  bool is_state_ = false;
  const RowEncoding* encoding_;
  bool (*is_usable_)(const float* gradient, int dim);
};

// For the few floats of a row this beats a call to memcpy.
inline void CopyFloats(const float* from, int count, float* to) {
  ForEachPack(count, [&](int start, auto width) {
    __builtin_memcpy(to + start, from + start, width * sizeof(float));
  });
}

}  // namespace monolith
