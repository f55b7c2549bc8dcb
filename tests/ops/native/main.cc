// native_tests [PREFIX] runs the tests whose names start so.
#include <cstdio>
#include <cstdlib>

#include "check.h"

void monolith::Fail(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  std::abort();
}

int main(int argc, char** argv) {
  int count = 0;
  for (const auto& [name, test] : monolith::Tests()) {
    if (argc > 1 && name.rfind(argv[1], 0) != 0) continue;
    std::fprintf(stderr, "%s\n", name.c_str());
    test();
    ++count;
  }
  std::printf("%d passed\n", count);
  return count == 0;
}
