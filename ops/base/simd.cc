#include "base/simd.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "base/require.h"

namespace monolith {
namespace {

Simd Supported() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    return Simd::kAvx512;
  }
  if (__builtin_cpu_supports("avx2")) return Simd::kAvx2;
#endif
  return Simd::kPortable;
}

Simd Allowed() {
  const char* cap = std::getenv("MONOLITH_SIMD");
  if (!cap) return Simd::kAvx512;
  for (Simd simd : {Simd::kPortable, Simd::kAvx2, Simd::kAvx512}) {
    if (std::string_view(cap) == NameOf(simd)) return simd;
  }
  Refuse("MONOLITH_SIMD must be portable, avx2 or avx512, got '", cap, "'");
}

}  // namespace

Simd BestSimd() {
  static const Simd best = std::min(Supported(), Allowed());
  return best;
}

const char* NameOf(Simd simd) {
  return simd == Simd::kAvx512 ? "avx512" : simd == Simd::kAvx2 ? "avx2" : "portable";
}

}  // namespace monolith
