cmake_minimum_required(VERSION 3.16)
project(netio_examples C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(netio 0.1 REQUIRED)

add_executable(send send.c)
add_executable(receive receive.cpp)
target_link_libraries(send PRIVATE netio::netio)
target_link_libraries(receive PRIVATE netio::netio)

add_executable(epoll epoll.c)
add_executable(ring ring.cpp)
target_link_libraries(epoll PRIVATE netio::static)
target_link_libraries(ring PRIVATE netio::static)
