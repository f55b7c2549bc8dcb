#include "table/table_transfer.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>
#include <vector>

#include "base/require.h"

namespace monolith {
namespace {

constexpr uint16_t kWhole = 1, kWithSlots = 2;

// The most that is copied under one lock.
constexpr size_t kPageBytes = 1 << 20;

// Stands before a page of the rows of one table in one slice.
struct SectionHeader {
  uint32_t table;
  uint16_t slice;
  uint16_t flags;
  uint32_t floats_per_row;
  uint32_t rows;
  uint32_t removed;
  uint32_t sketch_words;
};
static_assert(sizeof(SectionHeader) == 24);

constexpr size_t kAlignment = 8;

size_t Padded(size_t bytes) { return bytes + (-bytes % kAlignment); }

int FloatsPerRow(const Table& table, bool with_slots) {
  return with_slots ? table.layout().floats() : table.layout().dim();
}

bool AreFinite(const std::vector<float>& values) {
  int any_not = 0;
#pragma omp simd reduction(| : any_not)
  for (size_t i = 0; i < values.size(); ++i) any_not |= !std::isfinite(values[i]);
  return !any_not;
}

template <class T>
void Append(const std::vector<T>& items, std::string& chunk) {
  chunk.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T));
  chunk.resize(Padded(chunk.size()));
}

template <class T>
Span<const T> Take(size_t count, std::string_view& rest) {
  Require(count <= rest.size() / sizeof(T), "a chunk of rows is cut short");
  const Span<const T> items(reinterpret_cast<const T*>(rest.data()), count);
  rest.remove_prefix(Padded(count * sizeof(T)));
  return items;
}

struct Section {
  Table* table;
  int slice;
  ImportedRows rows;
};

Section TakeSection(Span<Table* const> tables, std::string_view& rest) {
  const SectionHeader header = Take<SectionHeader>(1, rest)[0];
  Require(header.table < tables.size() && header.slice < kSlices &&
              header.flags <= (kWhole | kWithSlots),
          "a chunk of rows names a table, slice or flag that does not exist");
  Table* table = tables[header.table];
  ImportedRows rows{};
  rows.whole = header.flags & kWhole;
  rows.with_slots = header.flags & kWithSlots;
  rows.floats_per_row = header.floats_per_row;
  // A table with no slots can take the weights of one that has them.
  const bool drops_slots = rows.with_slots && table->layout().floats() == table->layout().dim();
  const size_t expected = FloatsPerRow(*table, rows.with_slots);
  Require(drops_slots ? rows.floats_per_row >= expected : rows.floats_per_row == expected,
          "table '", table->config().name, "' has rows of ", expected, " floats, got ",
          rows.floats_per_row);
  rows.ids = Take<Id>(header.rows, rest);
  rows.last_seen = Take<Seconds>(header.rows, rest);
  rows.values = Take<float>(header.rows * rows.floats_per_row, rest);
  rows.removed = Take<Id>(header.removed, rest);
  rows.sketch = Take<uint64_t>(header.sketch_words, rest);
  Require(std::all_of(rows.ids.begin(), rows.ids.end(),
                      [&](Id id) { return SliceOf(id) == header.slice; }),
          "a chunk of rows has an id in the wrong slice");
  return {table, header.slice, rows};
}

}  // namespace

Sequence SealTogether(Span<Table* const> tables, Sequence oldest_cursor) {
  // One count for the process, so that a cursor means the same for any set of tables.
  static std::mutex mutex;
  static Sequence last = 0;
  std::lock_guard lock(mutex);
  Require(oldest_cursor <= last, "the cursor ", oldest_cursor, " was never given out");
  ++last;
  for (Table* table : tables) {
    for (int p = 0; p < kPartitions; ++p) table->partition(p).Seal(last, oldest_cursor);
  }
  return last;
}

Exporter::Exporter(Span<Table* const> tables, const ExportOptions& options)
    : tables_(tables.begin(), tables.end()), options_(options), slice_(options.first_slice) {
  Require(slice_ >= 0 && slice_ <= options.end_slice && options.end_slice <= kSlices,
          "there are no slices from ", slice_, " up to ", options.end_slice);
  if (tables.empty()) slice_ = options.end_slice;
}

std::string_view Exporter::NextChunk() {
  chunk_.clear();
  while (slice_ < options_.end_slice && (chunk_.empty() || chunk_.size() < options_.chunk_bytes)) {
    AppendPage();
    if (!pending_ && ++table_ == tables_.size()) table_ = 0, ++slice_;
  }
  return chunk_;
}

void Exporter::AppendPage() {
  Table& table = *tables_[table_];
  Partition& partition = table.partition(PartitionOf(slice_));
  if (!pending_) pending_ = partition.StartExport(slice_, options_.cursor);
  const bool whole = std::exchange(pending_->whole, false), with_slots = options_.with_slots;
  const size_t floats = FloatsPerRow(table, with_slots);
  const size_t row_bytes = sizeof(Id) + sizeof(Seconds) + floats * sizeof(float);
  const size_t count = std::min(options_.chunk_bytes, kPageBytes) / row_bytes + 1;
  ExportedRows rows;
  if (partition.ExportPage(slice_, *pending_, count, with_slots, rows)) pending_.reset();
  if (!whole && rows.ids.empty() && rows.removed.empty() && rows.sketch.empty()) return;
  Require(with_slots || table.layout().is_state() || AreFinite(rows.values), "table '",
          table.config().name, "' has a weight that is not finite");
  const SectionHeader header{
      table_,
      static_cast<uint16_t>(slice_),
      static_cast<uint16_t>((whole ? kWhole : 0) | (with_slots ? kWithSlots : 0)),
      static_cast<uint32_t>(floats),
      static_cast<uint32_t>(rows.ids.size()),
      static_cast<uint32_t>(rows.removed.size()),
      static_cast<uint32_t>(rows.sketch.size())};
  chunk_.append(reinterpret_cast<const char*>(&header), sizeof header);
  Append(rows.ids, chunk_);
  Append(rows.last_seen, chunk_);
  Append(rows.values, chunk_);
  Append(rows.removed, chunk_);
  Append(rows.sketch, chunk_);
}

void ImportChunk(Span<Table* const> tables, std::string_view chunk, int first_slice,
                 int end_slice) {
  Require(chunk.size() % kAlignment == 0, "a chunk of rows is cut short");
  Require(reinterpret_cast<uintptr_t>(chunk.data()) % kAlignment == 0, "a chunk must be aligned");
  std::vector<Section> sections;
  while (!chunk.empty()) sections.push_back(TakeSection(tables, chunk));
  for (const Section& s : sections) {
    if (s.slice < first_slice || s.slice >= end_slice) continue;
    // Slices come in order. Ending each as the next begins keeps `max_rows` during the load.
    if (const int previous = s.slice - 1; s.rows.whole && previous >= first_slice) {
      s.table->partition(PartitionOf(previous)).EndImport(previous, true);
    }
    s.table->partition(PartitionOf(s.slice)).Import(s.slice, s.rows);
  }
}

void EndImport(Span<Table* const> tables, bool is_complete, int first_slice, int end_slice) {
  for (Table* table : tables) {
    for (int slice = std::max(first_slice, 0); slice < std::min(end_slice, kSlices); ++slice) {
      table->partition(PartitionOf(slice)).EndImport(slice, is_complete);
    }
  }
}

}  // namespace monolith
