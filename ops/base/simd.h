// Run-time choice of vector instructions.
//
// A kernel is written once, as loops of a fixed length, and compiled for each instruction set.
// The build forbids fused multiply-add and reassociation, so every path gives the same bits.
#pragma once

#include <type_traits>

namespace monolith {

enum class Simd { kPortable, kAvx2, kAvx512 };

// The widest set that this CPU has, capped by MONOLITH_SIMD=portable|avx2|avx512.
Simd BestSimd();
const char* NameOf(Simd simd);

template <auto Kernel>
struct Compiled;

template <class Result, class... Args, Result (*Kernel)(Args...)>
struct Compiled<Kernel> {
  using Function = Result (*)(Args...);

  static Function For([[maybe_unused]] Simd simd) {
#ifdef __x86_64__
    if (simd == Simd::kAvx512) return Avx512;
    if (simd == Simd::kAvx2) return Avx2;
#endif
    return Portable;
  }

 private:
  [[gnu::flatten]] static Result Portable(Args... args) { return Kernel(args...); }
#ifdef __x86_64__
  [[gnu::flatten, gnu::target("avx2")]] static Result Avx2(Args... args) { return Kernel(args...); }
  [[gnu::flatten, gnu::target("avx512f,avx512dq,avx512vl")]] static Result Avx512(Args... args) {
    return Kernel(args...);
  }
#endif
};

// Floats that stay in registers. The compiler splits one that is wider than the instruction set.
template <int kWidth>
struct PackOf {
  typedef float Type __attribute__((vector_size(kWidth * sizeof(float))));
};
template <int kWidth>
using Pack = typename PackOf<kWidth>::Type;

// Covers [0, size) with calls of `body(start, width)`, where width is a compile-time constant.
template <class Body>
void ForEachPack(int size, Body body) {
  int start = 0;
  for (; start + 16 <= size; start += 16) body(start, std::integral_constant<int, 16>());
  if (size & 8) body(start, std::integral_constant<int, 8>()), start += 8;
  if (size & 4) body(start, std::integral_constant<int, 4>()), start += 4;
  for (; start < size; ++start) body(start, std::integral_constant<int, 1>());
}

// Calls `body(i)` for i in [0, size), as vectors. No call may depend on another.
template <class Body>
void ForEachLane(int size, Body body) {
  ForEachPack(size, [&](int start, auto width) {
    constexpr int kWidth = width;
#pragma omp simd
    for (int lane = 0; lane < kWidth; ++lane) body(start + lane);
  });
}

}  // namespace monolith
