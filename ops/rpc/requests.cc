#include "rpc/requests.h"

#include <algorithm>

#include "rpc/wire.h"

namespace monolith {
namespace {

constexpr int64_t kMaxStep = int64_t{1} << 60;

void CheckIds(const Receiver& receiver, StepRequest& request) {
  const RowFormat& format = receiver.format;
  const IdList& list = request.list;
  request.floats = format.FloatsOf(list.splits, list.ids.size());
  Require(format.BytesOf(request.floats) <= size_t(format.max_bytes),
          "the rows of these ids would take over ", format.max_bytes >> 20,
          " MiB; send fewer, as with a lower train.batch_size");
  const auto is_ours = [&](Id id) { return format.ShardOf(id) == receiver.shard; };
  Require(format.shards == 1 || std::all_of(list.ids.begin(), list.ids.end(), is_ours),
          "ids has some that are not of this shard, ", receiver.shard, " of ", format.shards);
  Require(std::all_of(list.counts.begin(), list.counts.end(), [](int32_t n) { return n > 0; }),
          "counts must be positive");
}

void CheckWorkers(const Receiver& receiver, std::vector<uint32_t>& workers) {
  std::sort(workers.begin(), workers.end());
  Require(!workers.empty() && workers.back() < receiver.workers &&
              std::adjacent_find(workers.begin(), workers.end()) == workers.end(),
          "workers must be some of the job's");
}

// Reads the fields that pulls and pushes share, and gives the others to `read_own`. A message that
// comes in several parts is their union, as in every parser of protobuf.
template <class ReadOwn>
bool ParseStep(const Receiver& receiver, std::string_view exchange, uint32_t part,
               StepRequest& request, ReadOwn read_own) {
  bool is_there = false;
  uint64_t shard = 0;
  std::string_view ids, splits, counts;
  for (FieldReader outer(exchange); outer.Next();) {
    if (outer.number() != part) continue;
    is_there = true;
    for (FieldReader field(outer.bytes()); field.Next();) {
      if (field.number() == 1) shard = field.varint();
      if (field.number() == 2) field.AppendTo(request.workers, receiver.workers, "workers");
      if (field.number() == 3) request.step = field.varint();
      if (field.number() > kIdListField) read_own(field);
      if (field.number() != kIdListField) continue;
      for (FieldReader array(field.bytes()); array.Next();) {
        if (array.number() == kIdsField) ids = array.bytes();
        if (array.number() == kSplitsField) splits = array.bytes();
        if (array.number() == kCountsField) counts = array.bytes();
      }
    }
  }
  if (!is_there) return false;
  const bool is_pull = part == kPullField;  // A pull of step 0 only reads, and so counts nothing.
  Require(request.step >= !is_pull && request.step < kMaxStep, "there is no step ", request.step);
  Require(shard == uint64_t(receiver.shard), "this is shard ", receiver.shard);
  CheckWorkers(receiver, request.workers);
  const size_t size = ids.size() / sizeof(Id);
  request.list = {ArrayOf<Id>(ids, size, "ids"),
                  ArrayOf<int64_t>(splits, receiver.format.dims.size() + 1, "splits"),
                  ArrayOf<int32_t>(counts, is_pull && request.step ? size : 0, "counts")};
  CheckIds(receiver, request);
  return true;
}

}  // namespace

std::optional<PullRequest> ParsePull(const Receiver& receiver, std::string_view exchange) {
  PullRequest pull;
  const auto read_own = [&](const FieldReader& field) {
    if (field.number() == 5) pull.time = field.varint();
    if (field.number() == 6) pull.expire = field.varint();
    if (field.number() == 7) pull.is_ahead = field.varint();
  };
  if (!ParseStep(receiver, exchange, kPullField, pull, read_own)) return std::nullopt;
  Require(uint64_t(pull.time.value_or(0)) <= UINT32_MAX, "a time must be in seconds since 1970");
  return pull;
}

std::optional<PushRequest> ParsePush(const Receiver& receiver, std::string_view exchange) {
  PushRequest push;
  const auto read_own = [&](const FieldReader& field) {
    if (field.number() == kRowGradientsField) push.row_gradients = field.bytes();
    if (field.number() == 6) push.dense_gradients = field.bytes();
    if (field.number() == 7) push.dense_state = field.bytes();
    if (field.number() == 8) push.examples = field.varint();
    if (field.number() == 9) push.version = field.varint();
  };
  if (!ParseStep(receiver, exchange, kPushField, push, read_own)) return std::nullopt;
  const size_t bytes = receiver.format.BytesOf(push.floats);
  Require(push.row_gradients.size() == bytes, "row gradients must have ", bytes, " bytes, got ",
          push.row_gradients.size());
  Require(push.dense_gradients.size() % sizeof(float) == 0, "dense gradients must be float32");
  return push;
}

std::string_view ParseRun(std::string_view read) {
  std::string_view run;
  for (FieldReader field(read); field.Next();) {
    if (field.number() == 1) run = field.bytes();
  }
  return run;
}

PullRequest ParseRead(const Receiver& receiver, std::string_view read) {
  const size_t tables = receiver.format.dims.size();
  std::string_view ids;
  std::vector<uint32_t> counts;
  for (FieldReader field(read); field.Next();) {
    if (field.number() == 2) ids = field.bytes();
    if (field.number() == 3) field.AppendTo(counts, tables, "counts");
  }
  Require(counts.size() == tables, "counts must have ", tables, " values, one a table");
  PullRequest pull;
  std::vector<int64_t>& splits = pull.list.splits = {0};
  for (uint32_t count : counts) splits.push_back(splits.back() + count);
  pull.list.ids = ArrayOf<Id>(ids, splits.back(), "ids");
  CheckIds(receiver, pull);
  return pull;
}

}  // namespace monolith
