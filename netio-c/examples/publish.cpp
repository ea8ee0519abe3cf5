// Publishes from a mapped ring without copying, as a readout does from a card's DMA buffer. Standard
// input plays the card. Usage: publish URL [SETTING VALUE]...
#include <sys/mman.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <iostream>
#include <mutex>
#include <netio.hpp>

using namespace std::chrono_literals;

constexpr size_t ring_size = 1 << 20, fragment = 24'000, channels = 48;
constexpr auto patience = 60s;

// A readout passes the card's descriptor here, in place of MAP_ANONYMOUS and -1.
static netio::Region map_buffer() {
    void *start = mmap(nullptr, ring_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) throw std::runtime_error("cannot map the buffer");
    // netio destroys this owner after the last send from the memory.
    std::shared_ptr<void> owner(start, [](void *mapped) { munmap(mapped, ring_size); });
    return netio::Region(start, ring_size, std::move(owner));
}

int main(int argc, char **argv) try {
    if (argc % 2) return std::cerr << "usage: publish URL [SETTING VALUE]...\n", 2;
    netio::Config config;
    for (int i = 2; i < argc; i += 2) config.set(argv[i], argv[i + 1]);

    std::mutex mutex;
    std::condition_variable returned;
    const auto reactor = netio::Reactor::start(config);
    netio::Publisher publisher(reactor, argv[1], [&](const netio::Event &event) {
        if (event->kind != NETIO_EVENT_RETURNED) return;
        const std::lock_guard lock(mutex);
        returned.notify_one();
    });
    netio::Region buffer = map_buffer();
    buffer.register_with(reactor);  // If the memory cannot be pinned, this says so before the run.
    netio::Ring ring(std::move(buffer));
    std::cerr << "listening on " + publisher.address() + "\n";
    publisher.wait_subscribers(1, patience);

    uint64_t number = 0, unwanted = 0;
    for (bool more = true; more || ring.taken() < ring.filled();) {
        const size_t waiting = ring.filled() - ring.taken();
        if (waiting >= fragment || !more) {
            const size_t size = std::min(waiting, fragment);
            const uint64_t channel = number % channels;
            unwanted += !publisher.publish_spans(channel, {}, {ring.span(size)}, number++, patience);
            ring.advance(size);
        } else if (const netio_ring_bytes space = ring.space(); space.first_size > 0) {
            // A readout writes ring.released() to the card, and fills as far as the card has written.
            const size_t size = std::fread(space.first, 1, space.first_size, stdin);
            ring.fill(size);
            more = size > 0;
        } else {
            publisher.flush();
            std::unique_lock lock(mutex);
            const auto has_room = [&] { return ring.filled() - ring.released() < ring.capacity(); };
            if (!returned.wait_for(lock, patience, has_room)) {
                throw std::runtime_error("a subscriber has stopped taking messages");
            }
        }
    }
    if (std::ferror(stdin)) throw std::runtime_error("cannot read the input");
    publisher.end_run(1, patience);
    publisher.close(patience);
    std::cout << number << " fragments, of which nobody wanted " << unwanted << "\n";
} catch (const std::exception &error) {
    std::cerr << "publish: " << error.what() << "\n";
    return 1;
}
