cmake_minimum_required(VERSION 3.16)
project(netio_tests C CXX)
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17 CACHE STRING "17, or 20 to test std::span too")
set(CMAKE_CXX_EXTENSIONS OFF)
# The installed headers are checked for warnings too.
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-g -Wall -Wextra -Wpedantic -Wshadow -Werror)

find_package(Threads REQUIRED)
find_package(netio REQUIRED)
add_subdirectory(../examples examples)
link_libraries(netio::netio Threads::Threads)

foreach(name forked host nulls rules steady)
  add_executable(${name} ${name}.c)
endforeach()
add_executable(wrapper wrapper.cpp wrapper_control.cpp wrapper_endpoints.cpp wrapper_group.cpp
  wrapper_memory.cpp wrapper_pubsub.cpp wrapper_remote.cpp wrapper_rpc.cpp wrapper_sending.cpp
  wrapper_std_span.cpp wrapper_work.cpp)
