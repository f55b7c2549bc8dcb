#include "rpc/answers.h"

#include <algorithm>
#include <memory>

#include "kernels/merge.h"
#include "kernels/row_copies.h"
#include "rpc/wire.h"
#include "table/table_batch.h"

namespace monolith {
namespace {

// Not zeroed, since each is about to be written.
class Floats {
 public:
  explicit Floats(size_t size) : values_(new float[size]), size_(size) {}
  float* data() const { return values_.get(); }
  operator Span<const float>() const { return {data(), size_}; }

 private:
  std::unique_ptr<float[]> values_;
  size_t size_;
};

struct Merged {
  IdList list;
  std::vector<int64_t> places;  // Of the requests' ids, one after another, within the list.
};

template <class Request>
Merged Merge(Span<const Request> requests) {
  std::vector<Id> ids;
  std::vector<int64_t> lengths;
  for (const Request& request : requests) {
    const IdList& own = request.list;
    ids.insert(ids.end(), own.ids.begin(), own.ids.end());
    for (size_t t = 1; t < own.splits.size(); ++t) {
      lengths.push_back(own.splits[t] - own.splits[t - 1]);
    }
  }
  Merged merged{{ids, requests[0].list.splits, {}}, std::vector<int64_t>(ids.size())};
  IdList& list = merged.list;
  MergeIds(ids, lengths, {list.ids, list.splits, merged.places});
  list.ids.resize(list.splits.back());
  return merged;
}

void SumCounts(Span<const PullRequest> pulls, Merged& merged) {
  std::vector<int32_t>& sums = merged.list.counts;
  sums.assign(merged.list.ids.size(), 0);
  auto place = merged.places.begin();
  for (const PullRequest& pull : pulls) {
    for (int64_t count : pull.list.counts) {
      int32_t& sum = sums[*place++];
      sum = std::min<int64_t>(sum + count, INT32_MAX);
    }
  }
}

Floats LookUp(Span<Table* const> tables, const IdList& list, Span<const PullRequest> pulls,
              bool admit, const Workers& workers) {
  const TableBatch batch(tables, list.ids, list.splits, workers);
  Floats rows(batch.floats());
  if (!admit || list.ids.empty()) {
    batch.Read(rows.data());
    return rows;
  }
  std::optional<int64_t> time;
  for (const PullRequest& pull : pulls) {
    if (pull.time && (!time || pull.time < time)) time = pull.time;
  }
  batch.ReadOrAdmit(list.counts, time, pulls[0].step, rows.data());
  return rows;
}

// Each pull's rows, one after another.
Floats RowsOf(Span<Table* const> tables, const RowFormat& format, Span<const PullRequest> pulls,
              bool admit, const Workers& workers) {
  if (pulls.size() == 1) return LookUp(tables, pulls[0].list, pulls, admit, workers);
  Merged merged = Merge(pulls);
  if (admit) SumCounts(pulls, merged);
  const RowCopies copies(format.dims, merged.list.splits, merged.places);
  Floats rows(copies.part_floats());
  copies.Take(LookUp(tables, merged.list, pulls, admit, workers), rows.data());
  return rows;
}

void RequireDims(Span<Table* const> tables, const RowFormat& format) {
  const auto fits = [](const Table* table, int32_t dim) { return table->layout().dim() == dim; };
  Require(std::equal(tables.begin(), tables.end(), format.dims.begin(), format.dims.end(), fits),
          "the format's dims must be the tables'");
}

}  // namespace

size_t RowsFieldBytes(const RowFormat& format, const PullRequest& pull) {
  return FieldBytes(format.BytesOf(pull.floats));
}

void AnswerPulls(Span<Table* const> tables, const RowFormat& format, Span<const PullRequest> pulls,
                 bool admit, Span<const Span<char>> replies, const Workers& workers) {
  Require(!pulls.empty() && replies.size() == pulls.size(), "each pull needs a reply");
  RequireDims(tables, format);
  const Floats rows = RowsOf(tables, format, pulls, admit, workers);
  const float* next = rows.data();
  for (size_t i = 0; i < pulls.size(); next += pulls[i++].floats) {
    const size_t floats = pulls[i].floats;
    format.Encode(next, floats, FieldWriter(replies[i]).Field(kRowsField, format.BytesOf(floats)));
  }
}

void ApplyPushes(Span<Table* const> tables, const RowFormat& format, Span<const PushRequest> pushes,
                 const Workers& workers) {
  Require(!pushes.empty(), "there is no push");
  RequireDims(tables, format);
  size_t floats = 0;
  for (const PushRequest& push : pushes) floats += push.floats;
  const Floats gradients(floats);
  float* next = gradients.data();
  for (const PushRequest& push : pushes) {
    format.Decode(push.row_gradients.data(), push.floats, next);
    next += push.floats;
  }
  if (const IdList& list = pushes[0].list; pushes.size() == 1) {
    return TableBatch(tables, list.ids, list.splits, workers).Update(gradients);
  }
  const Merged merged = Merge(pushes);
  const RowCopies copies(format.dims, merged.list.splits, merged.places);
  const Floats sums(copies.list_floats());
  copies.Sum(gradients, sums.data());
  TableBatch(tables, merged.list.ids, merged.list.splits, workers).Update(sums);
}

}  // namespace monolith
