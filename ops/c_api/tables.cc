// Tables, for monolith_ops/table_set.py.
#include <algorithm>

#include "base/require.h"
#include "c_api/failure.h"
#include "c_api/shared_workers.h"
#include "table/registry.h"
#include "table/table_batch.h"
#include "table/table_transfer.h"

namespace monolith {

using Tables = Span<Table* const>;

// These three mirror the structures of monolith_ops/table_config.py.
struct PlainRule {
  const char* name;
  Span<const float> settings;

  Rule ToRule() const { return {name, {settings.begin(), settings.end()}}; }
};

struct PlainSegment {
  int64_t dim;
  PlainRule initializer, optimizer;
};

struct PlainConfig {
  Span<const char> name;
  uint64_t seed;
  Span<const PlainSegment> segments;
  int64_t admit_after, admit_period;
  float admit_probability;
  int64_t ttl, max_rows;
  const char* encoding;
};

namespace {

void RequireRoom(Span<float> rows, const TableBatch& batch) {
  Require(rows.size() == batch.floats(), "the rows take ", batch.floats(), " values");
}

}  // namespace

extern "C" {

Failure monolith_create_table(const PlainConfig* plain, Table** table) {
  return Catching([&] {
    TableConfig config;
    config.name.assign(plain->name.begin(), plain->name.end());
    config.seed = plain->seed;
    for (const PlainSegment& s : plain->segments) {
      config.segments.push_back({s.dim, s.initializer.ToRule(), s.optimizer.ToRule()});
    }
    config.admit_after = plain->admit_after;
    config.admit_period = plain->admit_period;
    config.admit_probability = plain->admit_probability;
    config.ttl = plain->ttl;
    config.max_rows = plain->max_rows;
    config.encoding = plain->encoding;
    *table = RegisterTable(std::move(config));
  });
}

Failure monolith_release_tables(Tables tables) {
  return Catching([&] { std::for_each(tables.begin(), tables.end(), UnregisterTable); });
}

Failure monolith_read(Tables tables, Span<const Id> ids, Span<const int64_t> splits,
                      Span<float> rows) {
  return Catching([&] {
    const TableBatch batch(tables, ids, splits, SharedWorkers());
    RequireRoom(rows, batch);
    batch.Read(rows.data());
  });
}

Failure monolith_read_or_admit(Tables tables, Span<const Id> ids, Span<const int64_t> splits,
                               Span<const int32_t> counts, Span<const int64_t> time,
                               Span<const int64_t> step, Span<float> rows) {
  return Catching([&] {
    const TableBatch batch(tables, ids, splits, SharedWorkers());
    RequireRoom(rows, batch);
    batch.ReadOrAdmit(counts, AtMostOne(time, "time"), AtMostOne(step, "step"), rows.data());
  });
}

Failure monolith_update(Tables tables, Span<const Id> ids, Span<const int64_t> splits,
                        Span<const float> gradients) {
  return Catching([&] { TableBatch(tables, ids, splits, SharedWorkers()).Update(gradients); });
}

Failure monolith_expire(Tables tables, int64_t now) {
  return Catching([&] {
    for (Table* table : tables) table->Expire(now);
  });
}

Failure monolith_seal(Tables tables, int64_t oldest_cursor, int64_t* cursor) {
  return Catching([&] { *cursor = SealTogether(tables, oldest_cursor); });
}

// monolith_end_export must follow a success.
Failure monolith_start_export(Tables tables, int64_t first_slice, int64_t end_slice, int64_t cursor,
                              bool with_slots, int64_t chunk_bytes, Exporter** exporter) {
  return Catching([&] {
    *exporter = new Exporter(
        tables, {cursor, with_slots, size_t(chunk_bytes), int(first_slice), int(end_slice)});
  });
}

// `chunk` lasts until the exporter's next call. It is empty at the end.
Failure monolith_export_chunk(Exporter* exporter, Span<const char>* chunk) {
  return Catching([&] {
    const std::string_view bytes = exporter->NextChunk();
    *chunk = {bytes.data(), bytes.size()};
  });
}

Failure monolith_end_export(Exporter* exporter) {
  return Catching([&] { delete exporter; });
}

Failure monolith_import_chunk(Tables tables, Span<const char> chunk, int64_t first_slice,
                              int64_t end_slice) {
  return Catching(
      [&] { ImportChunk(tables, {chunk.data(), chunk.size()}, first_slice, end_slice); });
}

Failure monolith_end_import(Tables tables, bool is_complete, int64_t first_slice,
                            int64_t end_slice) {
  return Catching([&] { EndImport(tables, is_complete, first_slice, end_slice); });
}

// Table by table, in the order of Python's TableStats.
Failure monolith_stats(Tables tables, Span<int64_t> figures) {
  return Catching([&] {
    std::vector<size_t> all;
    for (const Table* table : tables) {
      const TableStats s = table->Stats();
      all.insert(all.end(),
                 {s.rows, s.bytes, s.refused_gradients, s.admitted, s.expired, s.evicted});
    }
    Require(figures.size() == all.size(), "there are ", all.size(), " figures");
    std::copy(all.begin(), all.end(), figures.begin());
  });
}

}  // extern "C"

}  // namespace monolith
