// How many cache lines all cores can fetch from random places, with no table in the way.
#include <sys/mman.h>

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <thread>
#include <vector>

constexpr size_t kLine = 64, kCall = 65'536, kCalls = 60, kAhead = 32;

// Takes the bytes to read among. Prints millions of lines a second for each line of its input.
int main(int, char** arguments) {
  const size_t lines = std::atoll(arguments[1]) / kLine;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  char* memory = static_cast<char*>(mmap(0, lines * kLine, PROT_READ | PROT_WRITE, flags, -1, 0));
  madvise(memory, lines * kLine, MADV_HUGEPAGE);
  std::memset(memory, 1, lines * kLine);
  std::mt19937_64 random(0);
  std::vector<uint32_t> places(kCall * kCalls + kAhead);
  for (uint32_t& place : places) place = random() % lines;
  const size_t cores = std::thread::hardware_concurrency(), share = kCall * kCalls / cores;
  std::vector<char> out(cores * kCall * kLine);
  while (std::getchar() != EOF) {
    const auto started = std::chrono::steady_clock::now();
    std::vector<std::thread> threads;
    for (size_t core = 0; core < cores; ++core) {
      threads.emplace_back([&, core] {
        for (size_t i = core * share; i < (core + 1) * share; ++i) {
          __builtin_prefetch(memory + places[i + kAhead] * kLine);
          std::memcpy(&out[(core * kCall + i % kCall) * kLine], memory + places[i] * kLine, kLine);
        }
      });
    }
    for (std::thread& thread : threads) thread.join();
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - started;
    std::printf("%f\n", cores * share / seconds.count() / 1e6);
    std::fflush(stdout);
  }
}
