#include "kernels/collect.h"

#include <algorithm>

namespace monolith {
namespace {

// This many rows of every column stay in the cache while they are interleaved.
constexpr size_t kTileRows = 32;

}  // namespace

void CollectSparse(Span<const SparseColumn> columns, size_t rows, const Workers& workers,
                   int32_t* lengths, const Allocate<Id>& ids, const Allocate<float>& weights) {
  const auto cells_before = [&](size_t row) {
    size_t cells = 0;
    for (const SparseColumn& column : columns)
      cells += column.ids.offsets[row] - column.ids.offsets[0];
    return cells;
  };
  const size_t total = CheckedOffset(cells_before(rows));
  const bool weighted = std::any_of(columns.begin(), columns.end(),
                                    [](const SparseColumn& column) { return column.weights; });
  Id* all_ids = ids(total);
  float* all_weights = weights(weighted ? total : 0);
  workers.Run((rows + kTileRows - 1) / kTileRows, total, [&](size_t tile) {
    size_t at = cells_before(tile * kTileRows);
    for (size_t r = tile * kTileRows; r < std::min(rows, (tile + 1) * kTileRows); ++r) {
      for (size_t c = 0; c < columns.size(); ++c) {
        const Span<const Cell> list = columns[c].ids[r];
        lengths[r * columns.size() + c] = list.size();
        const Span<const Cell> given =
            columns[c].weights ? (*columns[c].weights)[r] : Span<const Cell>();
        for (size_t i = 0; i < list.size(); ++i, ++at) {
          all_ids[at] = list[i];
          if (weighted) all_weights[at] = i < given.size() ? AsNumber(given[i]) : 1;
        }
      }
    }
  });
}

void CollectDense(Span<const Column> columns, size_t rows, float* values, Problems& problems) {
  for (size_t r = 0; r < rows; ++r) {
    for (size_t c = 0; c < columns.size(); ++c) {
      const Span<const Cell> list = columns[c][r];
      if (list.size() > 1) problems.Add(c, r, Cause::kManyValues);
      *values++ = list.empty() ? 0 : AsNumber(list[0]);
    }
  }
}

}  // namespace monolith
