// Our own parsers on random input. These matter most under the address sanitizer.
#include <cmath>
#include <cstring>
#include <string>

#include "check.h"
#include "fixtures.h"
#include "kernels/id_mapping.h"
#include "kernels/pooling.h"
#include "kernels/transforms.h"

namespace monolith {
namespace {

TEST(FuzzChunksAreTakenWholeOrRefused) {
  std::mt19937_64 random(4);
  TableConfig config = ConfigOf(3, {"adagrad", {0.1, 0.1, 1e-7}});
  config.admit_after = 2, config.max_rows = 300, config.ttl = 1;
  OneTable source(config);
  source.Admit(RandomIds(random, 600, 400));
  const std::string whole = source.Export();
  int refused = 0;
  for (int trial = 0; trial < 1500; ++trial) {
    std::string chunk = whole;
    for (int n = 1 + random() % 3; n > 0; --n) chunk[random() % chunk.size()] = random();
    if (trial % 5 == 0) chunk.resize(random() % chunk.size());
    OneTable table(config);
    if (Refuses([&] { table.Import(chunk); })) {
      CHECK(table.size() == 0);
      ++refused;
    }
    table.Admit(RandomIds(random, 100, 400));
    table.table.Expire(UINT32_MAX);
  }
  CHECK(refused > 300 && refused < 1500);
}

TEST(FuzzEncodedRowsAreFiniteWhateverComesIn) {
  std::mt19937_64 random(6);
  for (const char* encoding : {"float16", "int8"}) {
    for (int dim : {1, 2, 3, 5, 17}) {
      TableConfig config = ConfigOf(dim, {"frozen", {}});
      OneTable source(config);
      const std::vector<Id> ids = RandomIds(random, 1);
      source.Admit(ids);
      std::string chunk = source.Export();
      config.encoding = encoding;
      OneTable table(config);
      const size_t values = chunk.find(std::string_view((const char*)ids.data(), 8)) + 16;
      for (int trial = 0; trial < 200; ++trial) {
        for (size_t i = 0; i < dim * sizeof(float); ++i) chunk[values + i] = random() | trial;
        table.Import(chunk);
        for (float value : table.Read(ids)) CHECK(std::isfinite(value));
      }
      CHECK(table.size() == 1 && !table.Export().empty());
    }
  }
}

std::string RandomText(std::mt19937_64& random) {
  constexpr char kLetters[] = "0011223456789999--+..eE |,\tna\0\xff";
  std::string text(random() % 24, ' ');
  for (char& letter : text) letter = kLetters[random() % (sizeof kLetters - 1)];
  return text;
}

TEST(FuzzIdsAndNumbersOfText) {
  std::mt19937_64 random(5);
  for (int trial = 0; trial < 200'000; ++trial) {
    const std::string text = RandomText(random);
    const std::vector<char> exact(text.begin(), text.end());  // Nothing to read past its end.
    const std::string_view view = Trimmed({exact.data(), exact.size()});
    const Id id = IdOfText(view);
    const std::optional<double> number = NumberOfText(view);
    CHECK(id == Fingerprint(view) || *number == double(id) || *number == double(int64_t(id)));

    const Id whole = random() >> random() % 64;
    CHECK(IdOfText(std::to_string(whole)) == whole);
    CHECK(IdOfText(std::to_string(int64_t(-whole)) + ".00") == -whole);
    const double any = AsNumber(random());
    CHECK(IdOfFloat(any, false).has_value() == (std::fabs(any) < 0x1p53));
  }
}

TEST(FuzzTransformsKeepTheirOffsetsInOrder) {
  constexpr const char* kNames[] = {
      "split", "id",        "number", "mask",   "truncate",          "log1p",
      "cross", "bucketize", "hash",   "modulo", "quotient_remainder"};
  std::mt19937_64 random(6);
  const Workers workers;
  for (int trial = 0; trial < 20'000; ++trial) {
    const size_t rows = random() % 5;
    const std::string text = RandomText(random) + "x";
    std::vector<int32_t> offsets{0}, new_offsets(rows + 1);
    while (offsets.size() <= 2 * rows) offsets.push_back(offsets.back() + random() % 3);
    std::vector<Cell> cells(offsets.back()), out;
    for (Cell& cell : cells) {
      cell = random() % 20 ? TextCell(random() % text.size(), random() % 3) : random();
    }
    const std::vector<Cell> settings = RandomIds(random, random() % 3, random() % 2 ? 3 : 128);
    const std::vector<Step> steps{
        {{{cells.data(), offsets.data()}, {cells.data(), offsets.data() + rows}},
         settings,
         CellKind(random() % 5)}};
    Problems problems;
    const auto allocate = [&](size_t size) { return out.resize(size), out.data(); };
    const bool refused = Refuses([&] {
      Transform(kNames[trial % std::size(kNames)],
                {steps, rows, text, workers, problems, allocate, new_offsets.data()});
    });
    CHECK(refused || AreOffsets(new_offsets, out.size()));
  }
}

TEST(FuzzPoolingRefusesListsThatDoNotFit) {
  std::mt19937_64 random(7);
  const Workers workers;
  int refused = 0;
  for (int trial = 0; trial < 5000; ++trial) {
    std::vector<int32_t> offsets{0, 1, 2, 3, 4, 4, 7}, inverse{0, 1, 2, 2, 1, 0, 1};
    std::vector<int32_t>& damaged = trial % 2 ? offsets : inverse;
    damaged[random() % 7] = random() % 4 ? int(random() % 10) - 1 : random();
    const std::vector<int64_t> splits{0, 3};
    const PoolingLayout layout({5},
                               {{0, 0, 0, 4, Pool::kMean, 0}, {1, 0, 4, 1, Pool(trial % 5), 2}}, 2);
    std::vector<float> rows(15), pooled(3 * layout.width());
    refused += Refuses([&] {
      const Pooling pooling(layout, {splits, inverse, {}, offsets}, workers);
      trial % 4 < 2 ? pooling.Forward(rows, pooled.data()) : pooling.Backward(pooled, rows.data());
    });
  }
  CHECK(refused > 1000 && refused < 5000);
}

}  // namespace
}  // namespace monolith
