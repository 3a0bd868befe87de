cmake_minimum_required(VERSION 3.18...3.31)
project(clipaug LANGUAGES CXX)

option(CLIPAUG_WERROR "Treat warnings as errors" OFF)
option(CLIPAUG_REPLAY "Build the tests' replay program instead of the Python module" OFF)

if(WIN32 OR NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "The native backend needs GCC or Clang, on Linux or macOS.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
find_package(Threads REQUIRED)

set(csrc ${CMAKE_CURRENT_SOURCE_DIR}/clipaug/backends/native/csrc)
# No fused multiply-add: every instruction set gives the same bits, and so does a fused plan.
set(options -ffp-contract=off -fno-trapping-math -fno-math-errno -Wall -Wextra -Wshadow)
if(CLIPAUG_WERROR)
  list(APPEND options -Werror)
endif()

add_library(core STATIC
  ${csrc}/checks.cpp ${csrc}/memory.cpp ${csrc}/prepared.cpp ${csrc}/program.cpp
  ${csrc}/scratch.cpp ${csrc}/stage.cpp ${csrc}/statistics.cpp ${csrc}/taps.cpp ${csrc}/threads.cpp)
target_compile_options(core PUBLIC ${options})
target_include_directories(core INTERFACE ${csrc})
target_link_libraries(core PUBLIC Threads::Threads)

function(add_kernel isa)
  string(TOUPPER ${isa} macro)
  add_library(kernel_${isa} OBJECT ${csrc}/kernel.cpp)
  target_compile_definitions(kernel_${isa} PRIVATE CLIPAUG_ISA=${isa} CLIPAUG_${macro})
  target_compile_options(kernel_${isa} PRIVATE ${options} ${ARGN})
  target_sources(core PRIVATE $<TARGET_OBJECTS:kernel_${isa}>)
endfunction()

add_kernel(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  add_kernel(avx2 -mavx2)
  add_kernel(avx512 -mavx512bw -mavx512vl -mavx512dq)
  target_compile_definitions(core PRIVATE CLIPAUG_HAS_X86_KERNELS)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernel(neon)
  target_compile_definitions(core PRIVATE CLIPAUG_HAS_NEON_KERNELS)
endif()

if(CLIPAUG_REPLAY)
  add_executable(replay tests/native/replay.cpp)
  target_link_libraries(replay PRIVATE core)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_kernels NB_SUPPRESS_WARNINGS ${csrc}/module.cpp)
  target_link_libraries(_kernels PRIVATE core)
  install(TARGETS _kernels LIBRARY DESTINATION clipaug/backends/native)
endif()
