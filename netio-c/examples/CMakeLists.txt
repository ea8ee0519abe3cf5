cmake_minimum_required(VERSION 3.16)
project(netio_examples C CXX)
set(CMAKE_CXX_STANDARD 17)

find_package(netio 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(send send.c)
add_executable(receive receive.cpp)
add_executable(publish publish.cpp)
target_link_libraries(send PRIVATE netio::netio)
target_link_libraries(receive PRIVATE netio::netio)
target_link_libraries(publish PRIVATE netio::netio Threads::Threads)

add_executable(epoll epoll.c)
add_executable(ring ring.cpp)
target_link_libraries(epoll PRIVATE netio::static)
target_link_libraries(ring PRIVATE netio::static)
