# A user's project, which takes netio through FetchContent from the folder NETIO_SOURCE.
cmake_minimum_required(VERSION 3.16)
project(readout C)

include(FetchContent)
FetchContent_Declare(netio SOURCE_DIR "${NETIO_SOURCE}")
FetchContent_MakeAvailable(netio)

add_executable(send ../../examples/send.c)
add_executable(epoll ../../examples/epoll.c)
target_link_libraries(send PRIVATE netio::netio)
target_link_libraries(epoll PRIVATE netio::static)
