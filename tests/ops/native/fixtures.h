#pragma once

#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "table/table_batch.h"
#include "table/table_transfer.h"

namespace monolith {

// Real threads behind a Workers, joined at the end.
class Threads {
 public:
  ~Threads() {
    for (std::thread& thread : threads_) thread.join();
  }

  const Workers workers{4, [this](std::function<void()> task) {
                          std::lock_guard lock(mutex_);
                          threads_.emplace_back(std::move(task));
                        }};

 private:
  std::mutex mutex_;
  std::vector<std::thread> threads_;
};

inline TableConfig ConfigOf(int dim, Rule optimizer = {"sgd", {1}},
                            Rule initializer = {"constant", {0}}) {
  TableConfig config;
  config.name = "t";
  config.segments = {{dim, initializer, optimizer}};
  return config;
}

// A table with the calls of one.
class OneTable {
 public:
  explicit OneTable(const TableConfig& config, Workers workers = {})
      : table(config), workers_(std::move(workers)) {}

  std::vector<float> Read(const std::vector<Id>& ids) {
    return Rows(ids, [](const TableBatch& batch, float* rows) { batch.Read(rows); });
  }
  std::vector<float> Admit(const std::vector<Id>& ids, int64_t time = 0) {
    return Rows(ids, [&](const TableBatch& batch, float* rows) {
      batch.ReadOrAdmit({}, time, std::nullopt, rows);
    });
  }
  void Update(const std::vector<Id>& ids, const std::vector<float>& gradients) {
    Rows(ids, [&](const TableBatch& batch, float*) { batch.Update(gradients); });
  }

  Sequence Seal(Sequence oldest_cursor = 0) { return SealTogether(set(), oldest_cursor); }
  std::string Export(Sequence cursor = 0, bool with_slots = true) {
    return std::string(Exporter(set(), {cursor, with_slots, SIZE_MAX}).NextChunk());
  }
  void Import(const std::string& chunk) {
    ImportChunk(set(), chunk);
    EndImport(set(), true);
  }
  Span<Table* const> set() const { return {&address_, 1}; }
  size_t size() const { return table.Stats().rows; }

  Table table;

 private:
  template <class Use>
  std::vector<float> Rows(const std::vector<Id>& ids, Use use) {
    const std::vector<int64_t> splits{0, int64_t(ids.size())};
    const TableBatch batch(set(), ids, splits, workers_);
    std::vector<float> rows(batch.floats());
    use(batch, rows.data());
    return rows;
  }

  Table* const address_ = &table;
  const Workers workers_;
};

inline std::vector<Id> RandomIds(std::mt19937_64& random, size_t count, Id below = UINT64_MAX) {
  std::vector<Id> ids(count);
  for (Id& id : ids) id = random() % below;
  return ids;
}

inline std::vector<float> RandomFloats(std::mt19937_64& random, size_t count) {
  std::vector<float> floats(count);
  for (float& value : floats) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return floats;
}

}  // namespace monolith
