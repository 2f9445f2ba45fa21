# Knows nothing of omprtl, which comes in through CC.
cmake_minimum_required(VERSION 3.21)
project(parts C)
add_compile_options(--offload-arch=gfx1100 -Werror)
add_library(static STATIC static.c)
add_library(shared SHARED shared.c)
add_executable(main main.c)
target_link_libraries(main static shared)
