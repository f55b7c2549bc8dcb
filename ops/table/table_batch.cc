#include "table/table_batch.h"

#include <algorithm>

#include "base/require.h"

namespace monolith {
namespace {

// Partitions with fewer ids are joined, so that there are enough to prefetch over.
constexpr size_t kMinGroup = 48;

// A read takes so many ids in their own order, under all of the table's locks.
constexpr size_t kReadRun = 2048;

void RequireTrainable(Span<Table* const> tables) {
  for (const Table* table : tables) {
    Require(!table->layout().encoding(), "a table of ", table->config().encoding, " cannot train");
  }
}

}  // namespace

std::optional<int64_t> AtMostOne(Span<const int64_t> values, const char* name) {
  Require(values.size() <= 1, name, " must have at most one value, got ", values.size());
  return values.empty() ? std::nullopt : std::optional(values[0]);
}

TableBatch::TableBatch(Span<Table* const> tables, Span<const Id> ids, Span<const int64_t> splits,
                       const Workers& workers)
    : tables_(tables), ids_(ids), splits_(splits), workers_(workers), row_starts_{0} {
  Require(ids.size() <= INT32_MAX, "one call takes at most 2^31 - 1 ids, got ", ids.size());
  Require(splits.size() == tables.size() + 1 && splits[0] == 0 &&
              splits[tables.size()] == int64_t(ids.size()) &&
              std::is_sorted(splits.begin(), splits.end()),
          "splits must rise from 0 to the number of ids (", ids.size(), ") in ", tables.size() + 1,
          " entries");
  for (size_t t = 0; t < tables.size(); ++t) {
    row_starts_.push_back(floats() + (splits[t + 1] - splits[t]) * tables[t]->layout().dim());
  }
}

// A stable counting sort, into `start`. It fills some of the kPartitions groups from `group` on.
void TableBatch::GroupByPartition(Span<const Id> ids, Request* start, Group* group) {
  std::vector<uint8_t> slices(ids.size());
  size_t sizes[kPartitions] = {};
  for (size_t i = 0; i < ids.size(); ++i) ++sizes[PartitionOf(slices[i] = SliceOf(ids[i]))];
  Request* next[kPartitions];
  for (int p = 0; p < kPartitions; start += sizes[p++]) {
    next[p] = start;
    if (sizes[p] == 0) continue;
    if (group->requests.size() >= kMinGroup) ++group;
    if (group->requests.empty()) *group = {{start, 0}, p, p};
    group->requests = {group->requests.data(), group->requests.size() + sizes[p]};
    group->end = p + 1;
  }
  for (uint32_t i = 0; i < ids.size(); ++i)
    *next[PartitionOf(slices[i])]++ = {ids[i], i, slices[i]};
}

template <class Task>
void TableBatch::ForEachRun(Task task) const {
  const std::unique_ptr<Request[]> all(new Request[ids_.size()]);  // By table, then by partition.
  std::vector<Group> groups(tables_.size() * kPartitions);
  workers_.Run(tables_.size(), ids_.size(), [&](size_t t) {
    GroupByPartition(IdsOf(t), &all[splits_[t]], &groups[t * kPartitions]);
  });
  workers_.Run(groups.size(), ids_.size(), [&](size_t number) {
    const size_t t = number / kPartitions;
    const auto& [requests, first, end] = groups[number];
    if (!requests.empty()) task(t, PartitionRun(*tables_[t], first, end), requests);
  });
}

// Readers do not keep each other out, so they need no sort, and can write their rows in order.
void TableBatch::Read(float* rows) const {
  std::vector<std::pair<size_t, size_t>> runs;  // A table, and a start among its ids.
  for (size_t t = 0; t < tables_.size(); ++t) {
    for (size_t start = 0; start < IdsOf(t).size(); start += kReadRun) runs.emplace_back(t, start);
  }
  workers_.Run(runs.size(), ids_.size(), [&](size_t number) {
    const auto [t, start] = runs[number];
    const Span<const Id> ids = IdsOf(t).Sub(start, std::min(kReadRun, IdsOf(t).size() - start));
    Request requests[kReadRun];
    for (uint32_t i = 0; i < ids.size(); ++i) requests[i] = {ids[i], i, uint32_t(SliceOf(ids[i]))};
    PartitionRun(*tables_[t], 0, kPartitions)
        .Read({requests, ids.size()}, rows + row_starts_[t] + start * tables_[t]->layout().dim());
  });
}

void TableBatch::ReadOrAdmit(Span<const int32_t> counts, std::optional<int64_t> time,
                             std::optional<int64_t> step, float* rows) const {
  Require(counts.empty() || int64_t(counts.size()) == splits_[tables_.size()], "there are ",
          splits_[tables_.size()], " ids but ", counts.size(), " counts");
  Require(std::all_of(counts.begin(), counts.end(), [](int32_t count) { return count > 0; }),
          "counts must be positive");
  RequireTrainable(tables_);
  std::vector<Moment> moments;
  for (Table* table : tables_) moments.push_back(table->Advance(time, step));
  ForEachRun([&](size_t t, PartitionRun run, Span<const Request> requests) {
    const int32_t* table_counts = counts.empty() ? nullptr : counts.data() + splits_[t];
    run.ReadOrAdmit(requests, table_counts, moments[t], rows + row_starts_[t]);
  });
}

void TableBatch::Update(Span<const float> gradients) const {
  Require(gradients.size() == floats(), "the ids need ", floats(), " gradient values, got ",
          gradients.size());
  RequireTrainable(tables_);
  ForEachRun([&](size_t t, PartitionRun run, Span<const Request> requests) {
    run.Update(requests, gradients.data() + row_starts_[t]);
  });
}

}  // namespace monolith
