#include "table/slice.h"

#include <algorithm>
#include <cmath>

namespace monolith {
namespace {

// A reader that is further behind than twice the rows is served as cheaply by all of them.
constexpr size_t kLoggedPerRow = 2;
constexpr size_t kLeastLogBound = 256;
// Exports read rows in no order, so they fetch this many ahead.
constexpr size_t kExportAhead = 16;

// How many rows a scan looks at before it lets go of the lock.
constexpr size_t kScanPage = 1 << 16;

size_t QuotaOf(int slice, int64_t max_rows) {
  return max_rows == 0 ? SIZE_MAX : max_rows / kSlices + (slice < max_rows % kSlices);
}

// One draw stands for all the occurrences in a step.
bool WinsDraw(const TableConfig& config, Id id, uint32_t occurrences, uint64_t step) {
  const uint64_t bits = Combine(Combine(Combine(config.seed, Fingerprint(config.name)), id), step);
  return (bits >> 11) * 0x1p-53 >= std::pow(1 - config.admit_probability, occurrences);
}

}  // namespace

Slice::Slice(int number, const TableConfig& config, const RowLayout& layout, BlockPool& pool)
    : index_(pool, double(number) / kSlices),
      rows_(pool, layout.stored_floats()),
      config_(config),
      layout_(layout),
      quota_(QuotaOf(number, config.max_rows)),
      sketch_(config.admit_after > 1 ? std::make_unique<AdmissionSketch>() : nullptr) {}

float* Slice::Admit(Id id, uint32_t occurrences, Moment moment) {
  if (sketch_ && !sketch_->Count(id, occurrences, config_.admit_after)) return nullptr;
  if (config_.admit_probability < 1 && !WinsDraw(config_, id, occurrences, moment.step)) {
    return nullptr;
  }
  float* values = row(Insert(id, moment.time));
  layout_.Initialize(id, values);
  ++turnover_.admitted;
  return values;
}

void Slice::Settle() {
  for (; index_.size() > quota_; ++turnover_.evicted) Erase(coldest_.PopColdest(index_));
  if (sketch_) sketch_->Age((config_.admit_period + kSlices - 1) / kSlices);
  DropOverlongLog();
}

std::shared_ptr<Scan> Slice::StartExpiry(Seconds deadline) {
  if (oldest_ > deadline) return nullptr;
  std::shared_ptr<Scan> scan = index_.StartScan();
  oldest_ = UINT32_MAX;
  return scan;
}

bool Slice::ExpirePage(Scan& scan, Seconds deadline, size_t& removed) {
  coldest_.Clear();
  const bool is_last = index_.ScanPage(scan, kScanPage, [&](Entry entry) {
    if (entry.last_seen() <= deadline) {
      Erase(entry);
      ++removed, ++turnover_.expired;
    } else {
      oldest_ = std::min(oldest_, entry.last_seen());
    }
  });
  if (is_last) index_.EndScan(scan);
  return is_last;
}

void Slice::Seal(Sequence sequence, Sequence oldest_cursor) {
  if (!log_) log_ = std::make_unique<ChangeLog>(sequence);
  for (Id id : log_->unsealed()) {
    if (const Entry entry = index_.Find(id)) entry.set_changed(false);
  }
  log_->Seal(sequence, oldest_cursor, MaxLogged());
}

PendingExport Slice::StartExport(Sequence cursor) {
  if (log_ && log_->Covers(cursor)) return {false, nullptr, log_->Since(cursor)};
  return {true, index_.StartScan(), {}};
}

bool Slice::ExportPage(PendingExport& pending, size_t count, bool with_slots,
                       ExportedRows& out) const {
  std::vector<const float*> rows;
  const auto add = [&](Entry entry) {
    out.ids.push_back(entry.id());
    out.last_seen.push_back(entry.last_seen());
    rows.push_back(row(entry));
  };
  bool is_last = !pending.scan || index_.ScanPage(*pending.scan, count, add);
  for (; count > 0 && !pending.changed.empty(); --count, pending.changed.pop_back()) {
    const Entry entry = index_.Find(pending.changed.back());
    entry ? add(entry) : out.removed.push_back(pending.changed.back());
  }
  is_last &= pending.changed.empty();
  const int floats = with_slots ? layout_.floats() : layout_.dim();
  out.values.reserve(rows.size() * floats);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (i + kExportAhead < rows.size()) __builtin_prefetch(rows[i + kExportAhead]);
    if (const RowEncoding* encoding = layout_.encoding()) {
      out.values.resize(out.values.size() + floats);
      encoding->decode(rows[i], floats, &*(out.values.end() - floats));
    } else {
      out.values.insert(out.values.end(), rows[i], rows[i] + floats);
    }
  }
  if (is_last && with_slots && sketch_) sketch_->Export(out.sketch);
  return is_last;
}

void Slice::Import(const ImportedRows& in) {
  coldest_.Clear();
  is_importing_ = true;
  if (in.whole) {
    is_replacing_ = index_.size() > 0;
    is_imported_.clear();
    index_.Reserve(in.ids.size());
  }
  for (Id id : in.removed) {
    if (const Entry entry = index_.Find(id)) Erase(entry);
  }
  const int floats = in.with_slots ? layout_.floats() : layout_.dim();
  for (size_t i = 0; i < in.ids.size(); ++i) {
    Entry entry = index_.Find(in.ids[i]);
    if (!entry) entry = Insert(in.ids[i], in.last_seen[i]);
    entry.last_seen() = in.last_seen[i];
    oldest_ = std::min(oldest_, in.last_seen[i]);
    NoteChange(entry);
    if (is_replacing_) {
      is_imported_.resize(std::max<size_t>(is_imported_.size(), entry.row() + 1));
      is_imported_[entry.row()] = true;
    }
    const float* values = &in.values[i * in.floats_per_row];
    if (const RowEncoding* encoding = layout_.encoding()) {
      encoding->encode(values, floats, row(entry));
    } else {
      CopyFloats(values, floats, row(entry));
      if (!in.with_slots) layout_.ResetSlots(row(entry));
    }
  }
  if (in.with_slots && sketch_) sketch_->Import(in.sketch);
}

bool Slice::SweepPage(Scan& scan) {
  coldest_.Clear();
  return index_.ScanPage(scan, kScanPage, [&](Entry entry) {
    if (entry.row() >= is_imported_.size() || !is_imported_[entry.row()]) Erase(entry);
  });
}

void Slice::EndImport() {
  if (is_importing_) Settle();
  is_importing_ = is_replacing_ = false;
  is_imported_ = std::vector<bool>();
}

size_t Slice::bookkeeping_bytes() const {
  return sizeof *this + coldest_.bytes() + (sketch_ ? sketch_->bytes() : 0) +
         (log_ ? log_->bytes() : 0);
}

Entry Slice::Insert(Id id, Seconds last_seen) {
  const Entry entry = index_.Insert(id, rows_.Allocate(), last_seen);
  oldest_ = std::min(oldest_, last_seen);
  coldest_.NoteInsert(entry);
  NoteChange(entry);
  return entry;
}

void Slice::Erase(Entry entry) {
  NoteChange(entry);
  rows_.Free(entry.row());
  index_.Erase(entry);
}

size_t Slice::MaxLogged() const { return std::max(kLeastLogBound, kLoggedPerRow * index_.size()); }

// Ids come and go while nobody seals. The next seal starts a new log.
void Slice::DropOverlongLog() {
  if (!log_ || log_->unsealed().size() <= MaxLogged()) return;
  log_.reset();
  index_.ForEach([](Entry entry) { entry.set_changed(false); });
}

}  // namespace monolith
