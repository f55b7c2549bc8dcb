// Each instruction set that this CPU has must give the portable path's bits.
#include <cmath>

#include "check.h"
#include "fixtures.h"
#include "kernels/dedup.h"
#include "kernels/pooling.h"

namespace monolith {
namespace {

constexpr int kDims[] = {1, 3, 4, 8, 13, 16, 17, 31, 64, 100};

template <class Run>
void CheckAllPathsAgree(Run run) {
  const auto expected = run(Simd::kPortable);
  for (Simd simd : {Simd::kAvx2, Simd::kAvx512}) CHECK(simd > BestSimd() || run(simd) == expected);
}

TEST(SimdOptimizersAndInitializersAgree) {
  const Rule optimizers[] = {{"sgd", {0.1}},
                             {"adagrad", {0.1, 0.1, 1e-7}},
                             {"rowwise_adagrad", {0.1, 0.1, 1e-7}},
                             {"adam", {0.1, 0.9, 0.999, 1e-7, 0.01}},
                             {"ftrl", {0.1, 0.1, 0.2, 0.01, 0.5}}};
  const Rule initializers[] = {{"uniform", {-1, 1}}, {"normal", {1}}, {"constant", {2}}};
  for (const Rule& optimizer : optimizers) {
    for (int dim : kDims) {
      CheckAllPathsAgree([&](Simd simd) {
        std::mt19937_64 random(dim);
        TableConfig config = ConfigOf(dim, optimizer, initializers[dim % 3]);
        config.simd = simd;
        OneTable table(config);
        for (int step = 0; step < 4; ++step) {
          const std::vector<Id> ids = RandomIds(random, 200, 150);
          std::vector<float> gradients = RandomFloats(random, ids.size() * dim);
          gradients[random() % gradients.size()] = NAN;
          table.Admit(ids);
          table.Update(ids, gradients);
        }
        CHECK(table.table.Stats().refused_gradients == 4);
        return table.Export();
      });
    }
  }
}

TEST(SimdPoolingAgrees) {
  for (int dim : kDims) {
    for (Pool pool : {Pool::kSum, Pool::kMean, Pool::kSqrt, Pool::kSequence, Pool::kMask}) {
      for (int shape = 0; shape < 4; ++shape) {
        const bool is_weighted = shape & 1, has_lists = shape & 2;
        CheckAllPathsAgree([&](Simd simd) {
          std::mt19937_64 random(dim);
          const std::vector<int64_t> splits{0, 20};
          std::vector<int32_t> offsets{0}, inverse;
          while (offsets.size() <= 70) {
            for (int n = has_lists ? random() % 6 : 1; n > 0; --n) inverse.push_back(random() % 20);
            offsets.push_back(inverse.size());
          }
          const std::vector<float> weights = RandomFloats(random, is_weighted * inverse.size());
          const PoolingLayout layout({dim + 1}, {{0, 0, 1, dim, pool, 3}}, 1);
          const Workers workers;
          const Pooling pooling(layout, {splits, inverse, weights, offsets}, workers, simd);
          std::vector<float> pooled(70 * layout.width()), gradients(pooling.row_floats());
          pooling.Forward(RandomFloats(random, pooling.row_floats()), pooled.data());
          pooling.Backward(RandomFloats(random, pooled.size()), gradients.data());
          return std::pair(pooled, gradients);
        });
      }
    }
  }
}

}  // namespace
}  // namespace monolith
