#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

namespace monolith {

constexpr size_t kCacheLine = 64;

// One table's memory. Full-size blocks are cut from huge pages, and serve for rows and for the
// index alike, so what a growing index gives back is soon filled with rows. Other sizes come from
// the heap, so a small table maps no huge page.
class BlockPool {
 public:
  static constexpr size_t kBlockBytes = 64 << 10;

  struct GiveBack {
    BlockPool* pool;
    size_t bytes;
    void operator()(char* memory) const { pool->Free(memory, bytes); }
  };
  using Block = std::unique_ptr<char, GiveBack>;

  ~BlockPool();

  // Aligned to a cache line, with undefined contents. Thread-safe.
  Block Allocate(size_t bytes);

  // What is handed out or waits for reuse.
  size_t bytes() const { return bytes_; }

 private:
  struct Region {
    void* start;
    size_t bytes;
  };

  char* TakeBlock();
  void MapRegion();
  void Free(char* memory, size_t bytes);

  std::mutex mutex_;
  std::vector<Region> regions_;
  char* free_ = nullptr;  // Each free block starts with the address of the next.
  char* next_ = nullptr;
  char* end_ = nullptr;
  std::atomic<size_t> bytes_{0};
};

}  // namespace monolith
