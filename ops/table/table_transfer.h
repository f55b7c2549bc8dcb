// Copies rows out of tables and into them as chunks of bytes, which snapshots store and delta sync
// sends. docs/snapshots.md gives the format.
#pragma once

#include <string>
#include <string_view>

#include "base/span.h"
#include "table/table.h"

namespace monolith {

// Closes the tables' changes so far and returns a cursor that stands for this moment. Changes that
// only cursors before `oldest_cursor` need are forgotten. Cursors mean nothing in another process.
Sequence SealTogether(Span<Table* const> tables, Sequence oldest_cursor);

struct ExportOptions {
  Sequence cursor = 0;           // Only what was sealed after this; 0 gives everything.
  bool with_slots = true;        // Rows without them are for serving, and must be finite.
  size_t chunk_bytes = 4 << 20;  // A chunk ends with the slice that reaches this size.
  int end_slice = kSlices;
};

// Appends a chunk of the slices from `first_slice` on to `chunk`. Returns the slice to go on from,
// which is `end_slice` at the end. Each row is whole, even while the tables train.
int ExportChunk(Span<Table* const> tables, int first_slice, const ExportOptions& options,
                std::string& chunk);

// Checks the whole chunk before it changes anything. Readers see each slice change at once.
// Takes only the slices from `first_slice` up to `end_slice`.
void ImportChunk(Span<Table* const> tables, std::string_view chunk, int first_slice = 0,
                 int end_slice = kSlices);

}  // namespace monolith
