# cmake -B build && cmake --build build && build/runtime
cmake_minimum_required(VERSION 3.16)
project(runtime C CXX)

set(CMAKE_CXX_STANDARD 17)
set(PYTHON python3 CACHE STRING "A Python that has tensor-codegen")
set(KERNEL_TARGET portable CACHE STRING "sse2 or neon give vector code with no further flag")
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

add_executable(runtime main.cpp)
target_include_directories(runtime PRIVATE ${CMAKE_BINARY_DIR}/kernels)
target_compile_options(runtime PRIVATE -Wall -Wextra -Werror)

# Only this step needs Python. Check its files in, and the build needs none.
function(emit name)
  add_custom_command(
    OUTPUT kernels/${name}.c kernels/${name}.h
    COMMAND ${PYTHON} -m codegen emit ${ARGN} --shape n,n,n,n --dtype float32 --name ${name} -o kernels
    VERBATIM)
  target_sources(runtime PRIVATE ${CMAKE_BINARY_DIR}/kernels/${name}.c)
endfunction()

# Four ways to store a feature map. Each is indexed as (batch, channel, row, column).
emit(plain access --axes NCHW)
emit(padded access --axes NCHW --strides n,n,n,4)
emit(padded_nhwc access --axes NCHW --strides n,4,n,n)
emit(blocked access --axes NCHW --order NCHW8c)
emit(filter access --axes OIHW --order OHWI)
emit(to_nhwc relayout --from NCHW --from-strides n,n,n,4 --to NHWC --to-strides n,n,n,4
     --target ${KERNEL_TARGET})
