// The requests with rows of shard.proto and lookup.proto, parsed and checked. They point into the
// message's bytes.
#pragma once

#include <optional>
#include <string_view>

#include "rpc/row_format.h"

namespace monolith {

// Field numbers that both ends use.
constexpr int kPushField = 1, kPullField = 2;                        // Of an ExchangeRequest.
constexpr int kIdListField = 4, kRowGradientsField = 5;              // Of those two.
constexpr int kIdsField = 1, kSplitsField = 2, kCountsField = 3;     // Of Ids.
constexpr int kRowsField = 1, kWeightsField = 2, kVersionField = 3;  // Of a reply.

// Who gets a request.
struct Receiver {
  RowFormat format;
  int64_t shard;
  int64_t workers;  // Of the job.
};

struct StepRequest {
  std::vector<uint32_t> workers;
  int64_t step = 0;
  IdList list;
  size_t floats = 0;  // Of the rows of its ids.
};

struct PullRequest : StepRequest {
  std::optional<int64_t> time;
  bool expire = false, is_ahead = false;
};

struct PushRequest : StepRequest {
  std::string_view row_gradients, dense_gradients, dense_state;
  uint32_t examples = 0;
  int64_t version = 0;
};

// Each takes an ExchangeRequest, which need not have both.
std::optional<PullRequest> ParsePull(const Receiver& receiver, std::string_view exchange);
std::optional<PushRequest> ParsePush(const Receiver& receiver, std::string_view exchange);

// These take a ReadRequest.
std::string_view ParseRun(std::string_view read);
PullRequest ParseRead(const Receiver& receiver, std::string_view read);

}  // namespace monolith
