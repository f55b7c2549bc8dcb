#pragma once

#include <memory>
#include <vector>

#include "base/span.h"
#include "table/admission_sketch.h"
#include "table/change_log.h"
#include "table/cuckoo_index.h"
#include "table/eviction_queue.h"
#include "table/row_layout.h"
#include "table/row_store.h"
#include "table/table_config.h"

namespace monolith {

// When a training lookup happens.
struct Moment {
  Seconds time;
  uint64_t step;
};

// What is left to export of a slice.
struct PendingExport {
  bool whole = false;          // The next page is the first of all the slice's rows.
  std::shared_ptr<Scan> scan;  // Either it takes all rows,
  std::vector<Id> changed;     // or these, from the back.
};

// A page of one slice's rows on its way out.
struct ExportedRows {
  std::vector<Id> ids;
  std::vector<Seconds> last_seen;
  std::vector<float> values;
  std::vector<Id> removed;
  std::vector<uint64_t> sketch;
};

// A page of one slice's rows on its way in.
struct ImportedRows {
  bool whole;       // The slice's rows start over: all go but those imported from here on.
  bool with_slots;  // `values` has whole rows, not just weights, and `sketch` counts.
  size_t floats_per_row;
  Span<const Id> ids;
  Span<const Seconds> last_seen;
  Span<const float> values;
  Span<const Id> removed;
  Span<const uint64_t> sketch;
};

// How many rows came and went in this process, other than by imports.
struct Turnover {
  size_t admitted = 0, expired = 0, evicted = 0;
};

// The rows, admission counts, quota and changes of the ids that hash to one slice. What happens
// here depends on no other slice, and so not on the number of shards. Not thread-safe.
class Slice {
 public:
  Slice(int number, const TableConfig& config, const RowLayout& layout, BlockPool& pool);

  const CuckooIndex& index() const { return index_; }
  float* row(Entry entry) const { return rows_[entry.row()]; }

  // A lookup reads these before it knows where an id's bucket and row are.
  [[gnu::always_inline]] void PrefetchFields() const {
    __builtin_prefetch(&index_);
    __builtin_prefetch(&rows_);
  }
  [[gnu::always_inline]] void PrefetchDirectories() const {
    __builtin_prefetch(index_.directory());
    __builtin_prefetch(rows_.directory());
  }

  void See(Entry entry, Seconds time) {
    if (time <= entry.last_seen()) return;
    entry.last_seen() = time;
    NoteChange(entry);
  }

  void NoteChange(Entry entry) {
    if (!log_ || entry.changed()) return;
    log_->Add(entry.id());
    entry.set_changed(true);
  }

  // Counts an id that has no row. Returns its new row, or null if it must wait.
  float* Admit(Id id, uint32_t occurrences, Moment moment);

  // Ends a batch of admissions: evicts down to the quota and ages the counts.
  void Settle();

  // Null if no row was last seen at or before `deadline`.
  std::shared_ptr<Scan> StartExpiry(Seconds deadline);
  // Removes a page of such rows, and adds them to `removed`. Returns true after the last page.
  bool ExpirePage(Scan& scan, Seconds deadline, size_t& removed);

  // Changes are logged from the first seal on, so a table that nobody follows pays nothing.
  void Seal(Sequence sequence, Sequence oldest_cursor);

  // Of the changes sealed after `cursor`, or of every row if the log does not reach back so far.
  PendingExport StartExport(Sequence cursor);
  // Takes about `rows` of them. Returns true with the last page, which has the admission counts.
  bool ExportPage(PendingExport& pending, size_t rows, bool with_slots, ExportedRows& out) const;

  // Rows that a whole import leaves out stay until it is complete, so that readers miss no other.
  void Import(const ImportedRows& in);
  // Null unless there may be such rows.
  std::shared_ptr<Scan> StartSweep() { return is_replacing_ ? index_.StartScan() : nullptr; }
  // Removes a page of them. Returns true after the last page.
  bool SweepPage(Scan& scan);
  void EndImport();

  const Turnover& turnover() const { return turnover_; }

  // Beside what the pool holds.
  size_t bookkeeping_bytes() const;

 private:
  Entry Insert(Id id, Seconds last_seen);
  void Erase(Entry entry);
  size_t MaxLogged() const;
  void DropOverlongLog();

  // The lookup path reads only these three.
  CuckooIndex index_;
  RowStore rows_;
  std::unique_ptr<ChangeLog> log_;

  const TableConfig& config_;
  const RowLayout& layout_;
  const size_t quota_;
  Seconds oldest_ = UINT32_MAX;  // No row was last seen before this.
  std::unique_ptr<AdmissionSketch> sketch_;
  EvictionQueue coldest_;
  Turnover turnover_;
  bool is_importing_ = false, is_replacing_ = false;
  std::vector<bool> is_imported_;  // By row, while it is replacing.
};

}  // namespace monolith
