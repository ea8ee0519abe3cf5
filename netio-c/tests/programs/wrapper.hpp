// What the C++ tests share.
#pragma once

#include <poll.h>

#include <future>
#include <netio.hpp>

#include "expect.h"

using namespace std::literals;

inline constexpr auto patience = 60s;

#define THROWS(expected, ...) GIVES(expected, thrown([&] { __VA_ARGS__; }))

template <class F>
netio::Status thrown(F work) {
    try {
        work();
    } catch (const netio::Error &error) {
        return error.status();
    }
    return NETIO_OK;
}

inline netio::Reactor start() {
    netio::Config config;
    config.set("page_size", "16k").set("pool_size", "16M").set("window", "4").set("wait", "sleep");
    config.set("peer_timeout", "60s").set("connect_timeout", "60s").set("count_tags", "true");
    return netio::Reactor::start(config);
}

inline std::string_view text(const netio::Message &message) { return netio::Bytes(message).text(); }

inline netio::Region region_of(std::string_view bytes) {
    netio::Region region(bytes.size());
    memcpy(region.data(), bytes.data(), bytes.size());
    return region;
}

template <class T>
T within_patience(std::promise<T> &promise) {
    auto future = promise.get_future();
    EXPECT(future.wait_for(patience) == std::future_status::ready);
    return future.get();
}

// Skips events of other kinds.
template <class Queue>
netio::Event next(const Queue &queue, netio_event_kind kind) {
    for (;;) {
        netio::Event event = queue.recv(patience);
        if (event->kind == kind) return event;
        event.check();
    }
}

// As next, but waits on the queue's descriptor.
template <class Queue>
netio::Event watch_for(const Queue &queue, netio_event_kind kind) {
    for (pollfd watched = {queue.fd(), POLLIN, 0};;) {
        EXPECT(poll(&watched, 1, 60'000) == 1);
        while (const auto event = queue.try_recv()) {
            if ((*event)->kind == kind) return *event;
            event->check();
        }
    }
}

void test_control(const std::string &url);
void test_endpoints(const std::string &url);
void test_group(const std::string &url);
void test_memory(const std::string &url);
void test_pubsub(const std::string &url);
void test_remote(const std::string &url);
void test_rpc(const std::string &url);
void test_sending(const std::string &url);
void test_std_span(const std::string &url);
void test_work(const std::string &url);
