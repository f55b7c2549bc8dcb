# tests/ops/test_native.py builds this once for each set of sanitizers.
file(GLOB test_sources CONFIGURE_DEPENDS *.cc)
add_executable(native_tests ${test_sources})
target_compile_options(native_tests PRIVATE -Wall -Wextra)
target_link_libraries(native_tests PRIVATE monolith_core)
