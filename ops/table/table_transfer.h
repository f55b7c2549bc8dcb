// Copies rows out of tables and into them as chunks of bytes, which snapshots store and delta sync
// sends. docs/snapshots.md gives the format.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/span.h"
#include "table/table.h"

namespace monolith {

// Closes the tables' changes so far and returns a cursor that stands for this moment. Changes that
// only cursors before `oldest_cursor` need are forgotten. Cursors mean nothing in another process.
Sequence SealTogether(Span<Table* const> tables, Sequence oldest_cursor);

struct ExportOptions {
  Sequence cursor = 0;           // Only what was sealed after this; 0 gives everything.
  bool with_slots = true;        // Rows without them are for serving, and must be finite.
  size_t chunk_bytes = 4 << 20;  // A chunk ends with the page that reaches this size.
  int first_slice = 0, end_slice = kSlices;
};

// Takes slices in their order, and each a page at a time. Each row is whole, even while the tables
// train. A row may then come twice, and the later one counts.
class Exporter {
 public:
  Exporter(Span<Table* const> tables, const ExportOptions& options);

  // It lasts until the next call, and is empty at the end.
  std::string_view NextChunk();

 private:
  void AppendPage();

  const std::vector<Table*> tables_;
  const ExportOptions options_;
  int slice_;
  uint32_t table_ = 0;
  std::optional<PendingExport> pending_;
  std::string chunk_;
};

// Checks the whole chunk before it changes anything. Readers see each page change at once.
// Takes only the slices from `first_slice` up to `end_slice`.
void ImportChunk(Span<Table* const> tables, std::string_view chunk, int first_slice = 0,
                 int end_slice = kSlices);

// Follows the last chunk. If none was lost, the rows go that whole slices have left out.
void EndImport(Span<Table* const> tables, bool is_complete, int first_slice = 0,
               int end_slice = kSlices);

}  // namespace monolith
