// A slice goes out and comes in a page at a time, while the table is in use.
#include <algorithm>

#include "check.h"
#include "fixtures.h"

namespace monolith {
namespace {

std::vector<Id> IdsOfSliceZero(std::mt19937_64& random, size_t count) {
  std::vector<Id> ids;
  while (ids.size() < count) {
    if (const Id id = random(); SliceOf(id) == 0) ids.push_back(id);
  }
  return ids;
}

bool HasAll(OneTable& table, const std::vector<Id>& ids) {
  const std::vector<float> rows = table.Read(ids);
  return std::count(rows.begin(), rows.end(), 1.f) == long(ids.size());
}

const TableConfig kOnes = ConfigOf(1, {"sgd", {1}}, {"constant", {1}});

TEST(AnExportHasEveryRowThoughInsertionsMoveThemBetweenItsPages) {
  std::mt19937_64 random(1);
  for (size_t size = 1000; size < 2200; size += 100) {  // At every load of the index.
    OneTable source(kOnes), copy(kOnes);
    const std::vector<Id> ids = IdsOfSliceZero(random, size);
    source.Admit(ids);
    Exporter exporter(source.set(), {0, true, 512, 0, 1});
    for (std::string chunk; !(chunk = exporter.NextChunk()).empty();) {
      CHECK(chunk.size() < 1200);
      ImportChunk(copy.set(), chunk);
      source.Admit(IdsOfSliceZero(random, 4));
    }
    EndImport(copy.set(), true);
    CHECK(HasAll(copy, ids));
  }
}

TEST(AWholeImportHidesNoRowThatStaysAndRemovesTheOthersAtItsEnd) {
  std::mt19937_64 random(2);
  const std::vector<Id> staying = IdsOfSliceZero(random, 900), gone = IdsOfSliceZero(random, 50);
  OneTable source(kOnes), copy(kOnes);
  source.Admit(staying), copy.Admit(staying), copy.Admit(gone);
  for (bool is_complete : {false, true}) {
    Exporter exporter(source.set(), {0, true, 512, 0, 1});
    for (std::string chunk; !(chunk = exporter.NextChunk()).empty();) {
      ImportChunk(copy.set(), chunk);
      CHECK(HasAll(copy, staying));
    }
    EndImport(copy.set(), is_complete);
    CHECK(HasAll(copy, staying) && copy.size() == (is_complete ? 900 : 950));
  }
}

TEST(ThreadsAdmitRowsWhileASliceIsExportedAndExpiredInPages) {
  std::mt19937_64 random(3);
  TableConfig config = kOnes;
  config.ttl = 10;
  OneTable source(config), copy(config);
  const std::vector<Id> old = IdsOfSliceZero(random, 40'000), kept = IdsOfSliceZero(random, 40'000);
  const std::vector<Id> later = IdsOfSliceZero(random, 40'000);
  source.Admit(old, 0), source.Admit(kept, 100);
  std::thread training([&] {
    for (auto at = later.begin(); at < later.end(); at += 100) source.Admit({at, at + 100}, 100);
  });
  CHECK(source.table.Expire(100) == old.size());
  copy.Import(source.Export());
  training.join();
  CHECK(HasAll(copy, kept) && source.size() == kept.size() + later.size());
}

}  // namespace
}  // namespace monolith
