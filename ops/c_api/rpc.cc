// Requests and replies as bytes, for monolith_ops/rpc.py, which mirrors the structures.
#include <algorithm>

#include "base/require.h"
#include "c_api/failure.h"
#include "c_api/shared_workers.h"
#include "rpc/answers.h"
#include "rpc/route.h"

namespace monolith {

using Bytes = Span<const char>;
using Tables = Span<Table* const>;

// What Python needs to know of a pull or a push, to decide when it acts.
struct Summary {
  int64_t workers;  // How many, or 0 if there is no such request.
  int64_t step, ids;
  int64_t time;  // Or -1.
  int64_t expire, is_ahead, reply_bytes;
  int64_t examples, version;
  int64_t gradients_start, gradients_size, state_start, state_size;  // Dense, in the message.
};

namespace {

std::string_view View(Bytes bytes) { return {bytes.data(), bytes.size()}; }

void Summarize(const StepRequest& request, Span<int64_t> workers, Summary& summary) {
  Require(request.workers.size() <= workers.size(), "there is no room for the workers");
  std::copy(request.workers.begin(), request.workers.end(), workers.begin());
  summary.workers = request.workers.size();
  summary.step = request.step, summary.ids = request.list.ids.size();
}

template <class Parse>
auto ParseAll(Parse parse, const Receiver& receiver, Span<const Bytes> exchanges) {
  std::vector<typename decltype(parse(receiver, {}))::value_type> requests;
  for (Bytes exchange : exchanges) requests.push_back(parse(receiver, View(exchange)).value());
  return requests;
}

}  // namespace

extern "C" {

Failure monolith_check_pull(const Receiver* receiver, Bytes exchange, Span<int64_t> workers,
                            Summary* summary) {
  return Catching([&] {
    if (const std::optional<PullRequest> pull = ParsePull(*receiver, View(exchange))) {
      Summarize(*pull, workers, *summary);
      summary->time = pull->time.value_or(-1);
      summary->expire = pull->expire, summary->is_ahead = pull->is_ahead;
      summary->reply_bytes = RowsFieldBytes(receiver->format, *pull);
    }
  });
}

Failure monolith_check_push(const Receiver* receiver, Bytes exchange, Span<int64_t> workers,
                            Summary* summary) {
  return Catching([&] {
    if (const std::optional<PushRequest> push = ParsePush(*receiver, View(exchange))) {
      const auto start = [&](std::string_view part) {
        return part.empty() ? 0 : part.data() - exchange.data();
      };
      Summarize(*push, workers, *summary);
      summary->examples = push->examples, summary->version = push->version;
      summary->gradients_start = start(push->dense_gradients);
      summary->gradients_size = push->dense_gradients.size();
      summary->state_start = start(push->dense_state);
      summary->state_size = push->dense_state.size();
    }
  });
}

// Each reply gets its rows, and ends with `rest`.
Failure monolith_answer_pulls(Tables tables, const Receiver* receiver, Span<const Bytes> exchanges,
                              bool admit, Bytes rest, Span<const Span<char>> replies) {
  return Catching([&] {
    const std::vector<PullRequest> pulls = ParseAll(ParsePull, *receiver, exchanges);
    AnswerPulls(tables, receiver->format, pulls, admit, replies, SharedWorkers());
    for (size_t i = 0; i < pulls.size(); ++i) {
      const size_t start = RowsFieldBytes(receiver->format, pulls[i]);
      Require(replies[i].size() - start == rest.size(), "a reply has the wrong size");
      std::copy(rest.begin(), rest.end(), replies[i].data() + start);
    }
  });
}

Failure monolith_apply_pushes(Tables tables, const Receiver* receiver,
                              Span<const Bytes> exchanges) {
  return Catching([&] {
    const std::vector<PushRequest> pushes = ParseAll(ParsePush, *receiver, exchanges);
    ApplyPushes(tables, receiver->format, pushes, SharedWorkers());
  });
}

Failure monolith_run_of_read(Bytes read, Bytes* run) {
  return Catching([&] {
    const std::string_view found = ParseRun(View(read));
    *run = {found.data(), found.size()};
  });
}

Failure monolith_check_read(const Receiver* receiver, Bytes read, int64_t* reply_bytes) {
  return Catching(
      [&] { *reply_bytes = RowsFieldBytes(receiver->format, ParseRead(*receiver, View(read))); });
}

Failure monolith_answer_read(Tables tables, const Receiver* receiver, Bytes read,
                             Span<char> reply) {
  return Catching([&] {
    const PullRequest pull = ParseRead(*receiver, View(read));
    AnswerPulls(tables, receiver->format, {&pull, 1}, false, {&reply, 1}, SharedWorkers());
  });
}

Failure monolith_write_pulls(const RowFormat* format, Span<const Id> ids,
                             Span<const int64_t> splits, Span<const int32_t> counts,
                             Span<char> buffer, Span<int64_t> ends) {
  return Catching([&] { Route(*format, ids, splits).WritePulls(counts, buffer, ends); });
}

Failure monolith_write_pushes(const RowFormat* format, Span<const Id> ids,
                              Span<const int64_t> splits, Span<const float> gradients,
                              Span<char> buffer, Span<int64_t> ends) {
  return Catching([&] { Route(*format, ids, splits).WritePushes(gradients, buffer, ends); });
}

Failure monolith_read_replies(const RowFormat* format, Span<const Id> ids,
                              Span<const int64_t> splits, Span<const Bytes> replies,
                              Span<float> rows, Span<char> weights, int64_t* version) {
  return Catching(
      [&] { *version = Route(*format, ids, splits).ReadReplies(replies, rows, weights); });
}

}  // extern "C"

}  // namespace monolith
