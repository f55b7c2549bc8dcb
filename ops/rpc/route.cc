#include "rpc/route.h"

#include <cstring>

#include "rpc/requests.h"
#include "rpc/wire.h"

namespace monolith {
namespace {

template <class T>
void Put(T value, char*& next) {
  std::memcpy(next, &value, sizeof value);
  next += sizeof value;
}

}  // namespace

Route::Route(const RowFormat& format, Span<const Id> ids, Span<const int64_t> splits)
    : format_(format), ids_(ids), splits_(splits), floats_(format.FloatsOf(splits, ids.size())) {
  Require(format.shards >= 1 && format.shards <= kSlices, "there cannot be so many shards");
  shards_.resize(ids.size());
  own_splits_.assign(format.shards, std::vector<int64_t>(splits.size()));
  std::vector<int64_t> sizes(format.shards);
  for (size_t t = 1; t < splits.size(); ++t) {
    for (int64_t i = splits[t - 1]; i < splits[t]; ++i) {
      ++sizes[shards_[i] = format.ShardOf(ids[i])];
    }
    for (int shard = 0; shard < format.shards; ++shard) own_splits_[shard][t] = sizes[shard];
  }
}

template <class Body>
void Route::ForEachRow(Body body) const {
  size_t start = 0;
  for (size_t t = 0; t < format_.dims.size(); ++t) {
    const int dim = format_.dims[t];
    for (int64_t i = splits_[t]; i < splits_[t + 1]; ++i, start += dim)
      body(shards_[i], start, dim);
  }
}

std::vector<char*> Route::WriteRequests(int part, Span<const int32_t> counts, Span<char> buffer,
                                        Span<int64_t> ends) const {
  Require(ends.size() == own_splits_.size(), "each shard needs an end");
  Require(counts.empty() || counts.size() == ids_.size(), "each id needs a count, or none");
  FieldWriter out(buffer);
  std::vector<char*> next_id, next_count, gradients;
  for (size_t shard = 0; shard < ends.size(); ++shard) {
    const std::vector<int64_t>& splits = own_splits_[shard];
    const size_t size = splits.back(), split_bytes = splits.size() * sizeof(int64_t);
    const size_t id_bytes = size * sizeof(Id), count_bytes = counts.empty() ? 0 : size * 4;
    const size_t list = FieldBytes(id_bytes) + FieldBytes(split_bytes) + FieldBytes(count_bytes);
    const size_t row_bytes = format_.BytesOf(format_.FloatsOf(splits, size));
    out.Begin(part, FieldBytes(list) + (part == kPushField ? FieldBytes(row_bytes) : 0));
    out.Begin(kIdListField, list);
    next_id.push_back(out.Field(kIdsField, id_bytes));
    std::memcpy(out.Field(kSplitsField, split_bytes), splits.data(), split_bytes);
    next_count.push_back(out.Field(kCountsField, count_bytes));
    if (part == kPushField) gradients.push_back(out.Field(kRowGradientsField, row_bytes));
    ends[shard] = out.position() - buffer.data();
  }
  for (size_t i = 0; i < ids_.size(); ++i) Put(ids_[i], next_id[shards_[i]]);
  for (size_t i = 0; i < counts.size(); ++i) Put(counts[i], next_count[shards_[i]]);
  return gradients;
}

void Route::WritePulls(Span<const int32_t> counts, Span<char> buffer, Span<int64_t> ends) const {
  WriteRequests(kPullField, counts, buffer, ends);
}

void Route::WritePushes(Span<const float> gradients, Span<char> buffer, Span<int64_t> ends) const {
  Require(gradients.size() == floats_, "the ids need ", floats_, " gradient values");
  std::vector<char*> next = WriteRequests(kPushField, {}, buffer, ends);
  ForEachRow([&](int shard, size_t start, int dim) {
    next[shard] = format_.Encode(&gradients[start], dim, next[shard]);
  });
}

int64_t Route::ReadReplies(Span<const Span<const char>> replies, Span<float> rows,
                           Span<char> weights) const {
  Require(replies.size() == own_splits_.size(), "each shard needs a reply");
  Require(rows.size() == floats_, "the rows take ", floats_, " values");
  std::vector<const char*> next;
  size_t filled = 0;
  int64_t version = 0;
  for (size_t shard = 0; shard < replies.size(); ++shard) {
    std::string_view own_rows, piece;
    for (FieldReader field({replies[shard].data(), replies[shard].size()}); field.Next();) {
      if (field.number() == kRowsField) own_rows = field.bytes();
      if (field.number() == kWeightsField) piece = field.bytes();
      if (field.number() == kVersionField && shard == 0) version = field.varint();
    }
    const std::vector<int64_t>& splits = own_splits_[shard];
    const size_t bytes = format_.BytesOf(format_.FloatsOf(splits, splits.back()));
    Require(own_rows.size() == bytes, "shard ", shard, " sent ", own_rows.size(),
            " bytes of rows instead of ", bytes);
    Require(piece.size() <= weights.size() - filled, "the shards sent too many weights");
    filled += piece.copy(weights.data() + filled, piece.size());
    next.push_back(own_rows.data());
  }
  Require(filled == weights.size(), "the shards sent too few weights");
  ForEachRow([&](int shard, size_t start, int dim) {
    next[shard] = format_.Decode(next[shard], dim, &rows[start]);
  });
  return version;
}

}  // namespace monolith
