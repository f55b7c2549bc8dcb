#include <unordered_map>

#include "check.h"
#include "fixtures.h"
#include "table/cuckoo_index.h"

namespace monolith {
namespace {

TEST(IndexAgreesWithAMap) {
  std::mt19937_64 random(1);
  BlockPool pool;
  CuckooIndex index(pool, 0.3);
  std::unordered_map<Id, RowHandle> expected;
  for (RowHandle row = 1; row < 400'000; ++row) {
    const Id id = random() % 100'000 - 50'000;
    const Entry entry = index.Find(id);
    CHECK(bool(entry) == expected.count(id));
    if (!entry) {
      index.Insert(id, expected[id] = row, row);
      continue;
    }
    CHECK(entry.row() == expected[id] && entry.last_seen() == expected[id]);
    if (random() % 3 == 0) index.Erase(entry), expected.erase(id);
  }
  size_t visited = 0;
  index.ForEach([&](Entry entry) { visited += expected.at(entry.id()) == entry.row(); });
  CHECK(visited == expected.size() && index.size() == expected.size());
}

TEST(IndexKeepsIdsThatWereChosenToShareBothBuckets) {
  BlockPool pool;
  CuckooIndex index(pool, 0);
  index.Reserve(100);
  const uint64_t target = index.Hash(0);
  std::vector<Id> ids;
  for (Id id = 0; ids.size() < 60; ++id) {
    const uint64_t hash = index.Hash(id);
    if (index.First(hash) == index.First(target) && index.Second(hash) == index.Second(target)) {
      ids.push_back(id);
    }
  }
  for (size_t i = 0; i < ids.size(); ++i) index.Insert(ids[i], i + 1, 0);
  for (size_t i = 0; i < ids.size(); ++i) CHECK(index.Find(ids[i]).row() == i + 1);
}

// A lookup costs one cache line of the index if the id is in its first bucket, and otherwise two.
TEST(IndexSpreadsIdsThatShareHalfTheirBits) {
  const auto share_in_first_bucket = [](auto id_of) {
    constexpr size_t kIds = 100'000;
    BlockPool pool;
    CuckooIndex index(pool, 0);
    for (size_t i = 0; i < kIds; ++i) index.Insert(id_of(i), 1, 0);
    double first = 0;
    for (size_t i = 0; i < kIds; ++i) {
      first += bool(Entry::In(index.First(index.Hash(id_of(i))), id_of(i)));
    }
    return first / kIds;
  };
  const double of_random = share_in_first_bucket([](Id i) { return Combine(7, i); });
  CHECK(share_in_first_bucket([](Id i) { return i; }) > of_random - 0.01);
  CHECK(share_in_first_bucket([](Id i) { return i << 32; }) > of_random - 0.01);
}

}  // namespace
}  // namespace monolith
