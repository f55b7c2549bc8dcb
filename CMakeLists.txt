cmake_minimum_required(VERSION 3.25)
project(monolith CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)

if(SKBUILD)
  # pip is building the wheel: the ops, and Python code for the protos.
  find_package(Python REQUIRED COMPONENTS Interpreter)
  add_subdirectory(ops)
  add_subdirectory(ps)
else()
  add_subdirectory(ops)
  add_subdirectory(tests/ops/native)
endif()
