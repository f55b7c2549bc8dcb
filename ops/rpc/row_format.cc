#include "rpc/row_format.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/require.h"

namespace monolith {

size_t RowFormat::FloatsOf(Span<const int64_t> splits, size_t ids) const {
  Require(splits.size() == dims.size() + 1 && splits[0] == 0 &&
              std::is_sorted(splits.begin(), splits.end()) && size_t(splits[dims.size()]) == ids,
          "splits must rise from 0 to the number of ids");
  size_t floats = 0;
  for (size_t t = 0; t < dims.size(); ++t) floats += (splits[t + 1] - splits[t]) * dims[t];
  return floats;
}

char* RowFormat::Encode(const float* values, size_t count, char* bytes) const {
  if (!is_bfloat16) {
    if (count) std::memcpy(bytes, values, BytesOf(count));
    return bytes + BytesOf(count);
  }
  for (size_t i = 0; i < count; ++i) {
    uint32_t bits;
    std::memcpy(&bits, values + i, sizeof bits);
    const uint16_t half = std::isnan(values[i]) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    std::memcpy(bytes + BytesOf(i), &half, sizeof half);
  }
  return bytes + BytesOf(count);
}

const char* RowFormat::Decode(const char* bytes, size_t count, float* values) const {
  if (!is_bfloat16) {
    if (count) std::memcpy(values, bytes, BytesOf(count));
    return bytes + BytesOf(count);
  }
  for (size_t i = 0; i < count; ++i) {
    uint16_t half;
    std::memcpy(&half, bytes + BytesOf(i), sizeof half);
    const uint32_t bits = uint32_t{half} << 16;
    std::memcpy(values + i, &bits, sizeof bits);
  }
  return bytes + BytesOf(count);
}

}  // namespace monolith
