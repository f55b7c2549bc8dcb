// Requests from a socket, and the way from a worker's ids to the shards' rows and back.
#include <array>
#include <cmath>
#include <string>

#include "check.h"
#include "fixtures.h"
#include "rpc/answers.h"
#include "rpc/route.h"

namespace monolith {
namespace {

const std::vector<int32_t> kDims{3};
const TableConfig kConfig = ConfigOf(3, {"sgd", {1}}, {"uniform", {-1, 1}});

RowFormat FormatOf(int shards, bool is_bfloat16 = false) {
  return {kDims, shards, 1 << 20, is_bfloat16};
}

// The fields `shard`, `workers` and `step` of a push or a pull, to append to its arrays.
std::string Header(int part, char shard, char worker, char step) {
  return {char(part << 3 | 2), 6, 1 << 3, shard, 2 << 3, worker, 3 << 3, step};
}

// Each shard's ExchangeRequest: a pull, or with `gradients` a push.
std::vector<std::string> Requests(const RowFormat& format, const std::vector<Id>& ids,
                                  const std::vector<float>* gradients, char worker = 0) {
  const std::vector<int64_t> splits{0, int64_t(ids.size())};
  const Route route(format, ids, splits);
  std::vector<char> buffer(ids.size() * 20 + format.shards * 100);
  std::vector<int64_t> ends(format.shards);
  gradients ? route.WritePushes(*gradients, buffer, ends)
            : route.WritePulls(std::vector<int32_t>(ids.size(), 1), buffer, ends);
  std::vector<std::string> requests;
  for (int shard = 0; shard < format.shards; ++shard) {
    requests.emplace_back(&buffer[shard ? ends[shard - 1] : 0], &buffer[ends[shard]]);
    requests.back() += Header(gradients ? kPushField : kPullField, shard, worker, 1);
  }
  return requests;
}

std::vector<char> Answer(OneTable& table, const RowFormat& format, const PullRequest& pull) {
  std::vector<char> reply(RowsFieldBytes(format, pull));
  const Span<char> buffer(reply);
  AnswerPulls(table.set(), format, {&pull, 1}, pull.step > 0, {&buffer, 1}, {});
  return reply;
}

// In a buffer of its exact size, so that the sanitizer sees a read past its end.
std::vector<char> Damaged(std::string bytes, std::mt19937_64& random) {
  for (int n = random() % 4; n > 0 && !bytes.empty(); --n) {
    // The tags and lengths are at both ends.
    const size_t near = random() % std::min<size_t>(bytes.size(), random() % 2 ? 12 : SIZE_MAX);
    const size_t at = random() % 2 ? near : bytes.size() - 1 - near;
    switch (random() % 5) {
      case 0:
        bytes.resize(at);
        break;
      case 1:
        bytes.insert(at, random() % 11, '\xff');
        break;
      case 2:
        bytes += bytes.substr(at);
        break;
      default:
        bytes[at] = random();
    }
  }
  return {bytes.begin(), bytes.end()};
}

TEST(ShardsThatMergeTwoWorkersGiveTheRowsOfOneTable) {
  std::mt19937_64 random(1);
  const RowFormat format = FormatOf(3);
  OneTable whole(kConfig), shards[] = {OneTable(kConfig), OneTable(kConfig), OneTable(kConfig)};
  std::vector<Id> ids(200);
  for (size_t i = 0; i < ids.size(); ++i) ids[i] = i;
  const std::vector<float> first = RandomFloats(random, 600), second = RandomFloats(random, 600);
  std::vector<float> sums(600), rows(600);
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = first[i] + second[i];
  whole.Admit(ids), whole.Update(ids, sums);

  const auto pulls = Requests(format, ids, nullptr);
  const std::array pushes{Requests(format, ids, &first, 0), Requests(format, ids, &second, 1)};
  std::vector<std::vector<char>> replies;
  for (int s = 0; s < 3; ++s) {
    const Receiver receiver{format, s, 2};
    Answer(shards[s], format, *ParsePull(receiver, pulls[s]));
    const std::vector both{*ParsePush(receiver, pushes[0][s]), *ParsePush(receiver, pushes[1][s])};
    ApplyPushes(shards[s].set(), format, both, {});
    replies.push_back(Answer(shards[s], format, *ParsePull(receiver, pulls[s])));
    CHECK(Refuses([&] { ParsePull(receiver, pulls[(s + 1) % 3]); }));
  }
  const std::vector<Span<const char>> spans(replies.begin(), replies.end());
  const std::vector<int64_t> splits{0, 200};
  Route(format, ids, splits).ReadReplies(spans, rows, {});
  CHECK(rows == whole.Read(ids));
}

TEST(Bfloat16RoundsToEvenAndKeepsNan) {
  const float values[] = {1 + 0x1p-8f, 1 + 0x3p-8f, -2.5f, NAN};
  char bytes[8];
  float back[4];
  FormatOf(1, true).Encode(values, 4, bytes), FormatOf(1, true).Decode(bytes, 4, back);
  CHECK(back[0] == 1 && back[1] == 1 + 0x1p-6f && back[2] == -2.5f && std::isnan(back[3]));
}

TEST(FuzzRequestsAreAnsweredOrRefused) {
  std::mt19937_64 random(2);
  OneTable table(kConfig);
  int refused = 0;
  constexpr int kTrials = 60'000;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Receiver receiver{FormatOf(1 + random() % 2, random() % 2), 0, 2};
    const RowFormat& format = receiver.format;
    const std::vector<Id> ids = RandomIds(random, random() % 20, 50);
    const std::vector<float> gradients = RandomFloats(random, 3 * ids.size());
    std::string valid = Requests(format, ids, &gradients)[0] + Requests(format, ids, nullptr)[0];
    if (trial % 3 == 0) valid = std::string("\x0a\x01r\x12\x08\x07\0\0\0\0\0\0\0\x1a\x01\x01", 16);
    const std::vector<char> bytes = Damaged(valid, random);
    const std::string_view request(bytes.data(), bytes.size());
    refused += Refuses([&] {
      if (trial % 3 == 0) {
        CHECK(ParseRun(request).size() <= request.size());
        return void(Answer(table, format, ParseRead(receiver, request)));
      }
      if (const auto push = ParsePush(receiver, request)) {
        ApplyPushes(table.set(), format, std::vector{*push, *push}, {});
      }
      if (const auto pull = ParsePull(receiver, request)) Answer(table, format, *pull);
    });
  }
  CHECK(refused > kTrials / 3 && refused < kTrials * 9 / 10);
}

TEST(FuzzRepliesAreReadOrRefused) {
  std::mt19937_64 random(3);
  OneTable table(kConfig);
  int refused = 0;
  for (int trial = 0; trial < 20'000; ++trial) {
    const RowFormat format = FormatOf(1, trial % 2);
    const std::vector<Id> ids = RandomIds(random, random() % 20);
    const std::string request = Requests(format, ids, nullptr)[0];
    const std::vector<char> whole = Answer(table, format, *ParsePull({format, 0, 1}, request));
    const std::string valid = std::string(whole.begin(), whole.end()) + "\x12\x04wxyz\x18\x05";
    const std::vector<char> bytes = Damaged(valid, random);
    const Span<const char> reply(bytes);
    const std::vector<int64_t> splits{0, int64_t(ids.size())};
    std::vector<float> rows(3 * ids.size());
    std::vector<char> weights(4);
    refused += Refuses([&] { Route(format, ids, splits).ReadReplies({&reply, 1}, rows, weights); });
  }
  CHECK(refused > 5000 && refused < 18'000);
}

}  // namespace
}  // namespace monolith
