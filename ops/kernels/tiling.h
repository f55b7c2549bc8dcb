// The two ways in which a transform walks its columns. Both cut the cells of all features into
// equal tiles, so that neither a long list nor a large feature holds up one thread.
#pragma once

#include <algorithm>
#include <atomic>
#include <vector>

#include "kernels/transforms.h"

namespace monolith {

constexpr size_t kTileCells = 8192;

// Item i owns the cells from starts[i] to starts[i + 1]. Calls `body(item, from, to)` for each
// part of an item that lies in one tile, with `from` and `to` counted within the item.
template <class Body>
void ForEachTile(Span<const int32_t> starts, const Workers& workers, Body body) {
  const size_t cells = starts[starts.size() - 1];
  workers.Run((cells + kTileCells - 1) / kTileCells, cells, [&](size_t tile) {
    const int32_t first = tile * kTileCells, last = std::min(first + kTileCells, cells);
    size_t item = std::upper_bound(starts.begin(), starts.end(), first) - starts.begin() - 1;
    for (; starts[item] < last; ++item) {
      const int32_t from = std::max(first, starts[item]), to = std::min(last, starts[item + 1]);
      if (from < to) body(item, size_t(from - starts[item]), size_t(to - starts[item]));
    }
  });
}

// What becomes of one cell.
struct Mapped {
  static Mapped Dropped(Cause cause = Cause::kNone) { return {0, false, cause}; }

  Cell cell;
  bool kept = true;
  Cause cause = Cause::kNone;
};

// Closes the gaps that dropped cells leave.
inline void Compact(Span<int32_t> offsets, const std::vector<uint8_t>& dropped, Cell* cells) {
  int32_t kept = 0, at = 0;
  for (size_t list = 1; list < offsets.size(); ++list) {
    for (; at < offsets[list]; ++at) {
      cells[kept] = cells[at];
      kept += !dropped[at];
    }
    offsets[list] = kept;
  }
}

// For transforms that turn each cell into at most one: `map(step, cell)` gives a Mapped.
template <class Map>
void MapCells(const FusedCall& call, Map map) {
  const size_t rows = call.rows;
  std::vector<int32_t> starts{0};
  call.offsets[0] = 0;
  for (size_t s = 0; s < call.steps.size(); ++s) {
    const int32_t *in = call.steps[s].inputs[0].offsets, start = starts.back();
    starts.push_back(CheckedOffset(size_t(start) + in[rows] - in[0]));
    const int32_t shift = start - in[0];
    int32_t* out = call.offsets + s * rows;
    for (size_t r = 1; r <= rows; ++r) out[r] = in[r] + shift;
  }
  Cell* cells = call.allocate(starts.back());
  std::vector<uint8_t> dropped(starts.back());
  std::atomic<bool> any_dropped{false};
  ForEachTile(starts, call.workers, [&](size_t s, size_t from, size_t to) {
    const Step& step = call.steps[s];
    const int32_t* offsets = step.inputs[0].offsets;
    const Cell* in = step.inputs[0].cells + offsets[0];
    Cell* out = cells + starts[s];
    bool dropped_here = false;
    for (size_t i = from; i < to; ++i) {
      const Mapped mapped = map(step, in[i]);
      out[i] = mapped.cell;
      if (mapped.kept) continue;
      dropped[starts[s] + i] = dropped_here = true;
      if (mapped.cause == Cause::kNone) continue;
      const int32_t* after = std::upper_bound(offsets, offsets + rows, int32_t(offsets[0] + i));
      call.problems.Add(s, after - offsets - 1, mapped.cause);
    }
    if (dropped_here) any_dropped = true;
  });
  if (any_dropped) Compact({call.offsets, call.steps.size() * rows + 1}, dropped, cells);
}

// The length of one row's new list.
struct Measured {
  size_t length;
  Cause cause = Cause::kNone;
};

// For transforms that change the lengths of lists: `measure(step, row)` gives a Measured, and
// `fill(step, row, from, to, list)` writes list[from:to].
template <class Measure, class Fill>
void RebuildLists(const FusedCall& call, Measure measure, Fill fill) {
  const size_t rows = call.rows, lists = call.steps.size() * rows;
  call.workers.Run(call.steps.size(), lists, [&](size_t s) {
    for (size_t r = 0; r < rows; ++r) {
      const Measured measured = measure(call.steps[s], r);
      if (measured.cause != Cause::kNone) call.problems.Add(s, r, measured.cause);
      call.offsets[s * rows + r + 1] = CheckedOffset(measured.length);
    }
  });
  size_t total = call.offsets[0] = 0;
  for (size_t i = 1; i <= lists; ++i) call.offsets[i] = CheckedOffset(total += call.offsets[i]);
  Cell* cells = call.allocate(total);
  ForEachTile({call.offsets, lists + 1}, call.workers, [&](size_t list, size_t from, size_t to) {
    const uint32_t s = uint32_t(list) / uint32_t(rows);
    fill(call.steps[s], list - s * rows, from, to, cells + call.offsets[list]);
  });
}

// For lists that can only be made from their start: `walk(step, row, emit)` emits a row's cells
// and returns a Cause.
template <class Walk>
void WalkLists(const FusedCall& call, Walk walk) {
  RebuildLists(
      call,
      [&](const Step& step, size_t row) {
        size_t length = 0;
        const Cause cause = walk(step, row, [&](Cell) { ++length; });
        return Measured{length, cause};
      },
      [&](const Step& step, size_t row, size_t from, size_t to, Cell* list) {
        size_t at = 0;
        walk(step, row, [&](Cell cell) {
          if (at >= from && at < to) list[at] = cell;
          ++at;
        });
      });
}

}  // namespace monolith
