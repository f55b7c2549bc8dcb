#include "base/workers.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>

namespace monolith {
namespace {

// Waking a thread takes about as long as handling this many ids.
constexpr size_t kElementsPerThread = 4096;

// Shared with the pool, whose threads may arrive after the job is over and find nothing to take.
class Job {
 public:
  Job(size_t tasks, const std::function<void(size_t)>& task) : tasks_(tasks), task_(&task) {}

  void Work() {
    size_t done = 0;
    std::exception_ptr error;
    for (size_t i; (i = next_.fetch_add(1, std::memory_order_relaxed)) < tasks_; ++done) {
      try {
        (*task_)(i);
      } catch (...) {
        error = std::current_exception();
      }
    }
    std::lock_guard lock(mutex_);
    if (!error_) error_ = std::move(error);
    error = nullptr;
    if ((done_ += done) == tasks_) finished_.notify_one();
  }

  void Wait() {
    std::unique_lock lock(mutex_);
    finished_.wait(lock, [&] { return done_ == tasks_; });
    if (auto error = std::move(error_)) std::rethrow_exception(error);
  }

 private:
  const size_t tasks_;
  const std::function<void(size_t)>* task_;
  std::atomic<size_t> next_{0};
  std::mutex mutex_;
  std::condition_variable finished_;
  size_t done_ = 0;
  std::exception_ptr error_;
};

}  // namespace

void Workers::Run(size_t tasks, size_t elements, const std::function<void(size_t)>& task) const {
  const size_t threads = std::min({size_t(threads_), tasks, elements / kElementsPerThread});
  if (threads <= 1) {
    for (size_t i = 0; i < tasks; ++i) task(i);
    return;
  }
  auto job = std::make_shared<Job>(tasks, task);
  for (size_t i = 1; i < threads; ++i) schedule_([job] { job->Work(); });
  job->Work();
  job->Wait();
}

}  // namespace monolith
