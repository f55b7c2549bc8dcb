#pragma once

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "base/thread_pool.h"

namespace monolith {

// The variable that caps TensorFlow's pool caps this one too.
inline int SharedThreads() {
  const char* given = std::getenv("TF_NUM_INTRAOP_THREADS");
  const int threads = given ? std::atoi(given) : 0;
  return threads > 0 ? threads : std::max(1u, std::thread::hardware_concurrency());
}

inline const Workers& SharedWorkers() {
  // Never destroyed, since a call may be under way while the process exits.
  static auto& pool = *new ThreadPool(SharedThreads());
  static auto& workers = *new Workers(pool.workers());
  return workers;
}

}  // namespace monolith
