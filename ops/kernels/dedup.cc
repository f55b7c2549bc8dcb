#include "kernels/dedup.h"

#include <algorithm>
#include <memory>

#include "base/id_numbering.h"

namespace monolith {
namespace {

[[gnu::noinline]] IdNumbering& ThreadNumbering() {
  thread_local IdNumbering numbering;
  return numbering;
}

void Check(const DedupInput& in) {
  Require(in.lengths.size() == in.rows * in.table_of.size(), "lengths must be [rows, features]");
  Require(in.weights.empty() || in.weights.size() == in.ids.size(), "there are ", in.ids.size(),
          " ids but ", in.weights.size(), " weights");
  Require(std::is_sorted(in.table_of.begin(), in.table_of.end()) &&
              std::all_of(in.table_of.begin(), in.table_of.end(),
                          [&](int32_t table) { return size_t(table) < in.tables; }),
          "features must be in the order of their tables");
}

// Writes the offsets of the lists by feature, and returns where each list starts by example.
std::unique_ptr<int32_t[]> Transpose(const DedupInput& in, int32_t* offsets) {
  const size_t features = in.table_of.size();
  std::unique_ptr<int32_t[]> sources(new int32_t[in.lengths.size()]);
  size_t total = 0;
  bool negative = false;
  for (size_t i = 0; i < in.lengths.size(); total += in.lengths[i++]) {
    sources[i] = static_cast<int32_t>(total);
    negative |= in.lengths[i] < 0;
  }
  Require(!negative && total == in.ids.size(), "lengths must add up to the ", in.ids.size(),
          " ids");
  CheckedOffset(total);
  int32_t at = *offsets++ = 0;
  for (size_t f = 0; f < features; ++f) {
    for (size_t r = 0; r < in.rows; ++r) *offsets++ = at += in.lengths[r * features + f];
  }
  return sources;
}

}  // namespace

void Dedup(const DedupInput& in, const DedupOutput& out, const Workers& workers) {
  Check(in);
  const size_t features = in.table_of.size(), rows = in.rows;
  const std::unique_ptr<int32_t[]> sources = Transpose(in, out.offsets);
  const auto first_feature = [&](int32_t table) -> size_t {
    return std::lower_bound(in.table_of.begin(), in.table_of.end(), table) - in.table_of.begin();
  };
  const auto start_of = [&](size_t table) { return out.offsets[first_feature(table) * rows]; };

  std::vector<std::vector<Id>> distinct(in.tables);
  workers.Run(in.tables, in.ids.size(), [&](size_t t) {
    IdNumbering& numbering = ThreadNumbering();
    numbering.Reset(start_of(t + 1) - start_of(t));
    for (size_t f = first_feature(t), end = first_feature(t + 1); f < end; ++f) {
      const int32_t* offsets = out.offsets + f * rows;
      for (size_t r = 0; r < rows; ++r) {
        int32_t source = sources[r * features + f];
        for (int32_t at = offsets[r], stop = offsets[r + 1]; at < stop; ++at, ++source) {
          out.inverse[at] = numbering.Number(in.ids[source]);
          if (!in.weights.empty()) out.weights[at] = in.weights[source];
        }
      }
    }
    distinct[t].assign(numbering.ids().begin(), numbering.ids().end());
  });

  out.splits[0] = 0;
  for (size_t t = 0; t < in.tables; ++t) out.splits[t + 1] = out.splits[t] + distinct[t].size();
  Id* ids = out.distinct(out.splits[in.tables]);
  int32_t* all_counts = out.counts(out.splits[in.tables]);
  workers.Run(in.tables, in.ids.size() / 8, [&](size_t t) {
    std::copy(distinct[t].begin(), distinct[t].end(), ids + out.splits[t]);
    int32_t* counts = all_counts + out.splits[t];
    std::fill_n(counts, distinct[t].size(), 0);
    for (int32_t at = start_of(t), end = start_of(t + 1); at < end; ++at) ++counts[out.inverse[at]];
  });
}

}  // namespace monolith
