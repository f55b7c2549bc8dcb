#pragma once

#include <cstddef>
#include <functional>

namespace monolith {

// Spreads tasks over the calling thread and a pool that someone else owns.
class Workers {
 public:
  using Schedule = std::function<void(std::function<void()>)>;

  Workers() = default;  // Runs everything on the calling thread.
  Workers(int threads, Schedule schedule) : threads_(threads), schedule_(std::move(schedule)) {}

  int threads() const { return threads_; }

  // Runs `task(0)` to `task(tasks - 1)` and rethrows the first exception. `elements` is the size
  // of the whole job, and decides how many threads are worth waking. The caller never waits for a
  // thread that has not started, so a busy pool cannot hold it up.
  void Run(size_t tasks, size_t elements, const std::function<void(size_t)>& task) const;

 private:
  int threads_ = 1;
  Schedule schedule_;
};

}  // namespace monolith
