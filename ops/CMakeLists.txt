# The table, the kernels and their C API: plain C++, with no TensorFlow.
find_package(Threads REQUIRED)
file(GLOB core_sources CONFIGURE_DEPENDS base/*.cc table/*.cc kernels/*.cc rpc/*.cc c_api/*.cc)
if(SKBUILD)
  # Python and the ops load this one library, and so share its tables.
  add_library(monolith_core SHARED ${core_sources})
  set_target_properties(monolith_core PROPERTIES PREFIX "_" CXX_VISIBILITY_PRESET default)
  # Its calls to its own functions stay direct, and can be inlined.
  target_compile_options(monolith_core PRIVATE -fno-semantic-interposition)
  target_link_options(monolith_core PRIVATE -Wl,-Bsymbolic)
  install(TARGETS monolith_core DESTINATION monolith_ops)
  set(CMAKE_INSTALL_RPATH "$ORIGIN")
else()
  add_library(monolith_core STATIC ${core_sources})
endif()
target_include_directories(monolith_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(monolith_core PUBLIC Threads::Threads)
# Without contraction every SIMD path rounds alike. The other flags only let loops vectorize.
target_compile_options(monolith_core PRIVATE
  -Wall -Wextra -ffp-contract=off -fno-math-errno -fno-trapping-math -fopenmp-simd)

if(NOT SKBUILD)
  return()
endif()

# The TensorFlow ops, built against the TensorFlow of the Python that builds the wheel.
function(tensorflow_flags kind result)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import tensorflow as tf; print(*tf.sysconfig.get_${kind}_flags(), sep=';', end='')"
    OUTPUT_VARIABLE flags ERROR_VARIABLE log RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Building the ops needs TensorFlow:\n${log}")
  endif()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()
tensorflow_flags(compile compile_flags)
tensorflow_flags(link link_flags)
list(TRANSFORM compile_flags REPLACE "^-I" "-isystem")

file(GLOB glue_sources CONFIGURE_DEPENDS tf/*.cc)
add_library(_ops MODULE ${glue_sources})
set_target_properties(_ops PROPERTIES PREFIX "")
target_compile_options(_ops PRIVATE ${compile_flags} -DNDEBUG -Wall -fopenmp-simd)
target_link_libraries(_ops PRIVATE monolith_core ${link_flags})
install(TARGETS _ops DESTINATION monolith_ops)

# The GPU kernels of the same ops, in a library of their own.
option(MONOLITH_CUDA "Builds the CUDA kernels. It needs nvcc." OFF)
if(MONOLITH_CUDA)
  set(CMAKE_CUDA_ARCHITECTURES 80 90 CACHE STRING "")
  enable_language(CUDA)
  file(GLOB gpu_sources CONFIGURE_DEPENDS cuda/*.cu tf/gpu/*.cc)
  add_library(_gpu_ops MODULE ${gpu_sources})
  set_target_properties(_gpu_ops PROPERTIES PREFIX "" CUDA_STANDARD 17)
  target_compile_options(_gpu_ops PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${compile_flags};-DNDEBUG;-Wall>"
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--Werror=all-warnings>")
  target_link_libraries(_gpu_ops PRIVATE monolith_core ${link_flags})
  install(TARGETS _gpu_ops DESTINATION monolith_ops)
endif()
