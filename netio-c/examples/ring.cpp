// Reads standard input into a ring, as a card would, and sends it from there without copying.
// Usage: ring URL [SETTING VALUE]...
#include <algorithm>
#include <cstdio>
#include <iostream>
#include <netio.hpp>

using namespace std::chrono_literals;

constexpr size_t fragment = 24'000;
constexpr auto patience = 60s;

int main(int argc, char **argv) try {
    if (argc % 2) return std::cerr << "usage: ring URL [SETTING VALUE]...\n", 2;
    netio::Config config;
    for (int i = 2; i < argc; i += 2) config.set(argv[i], argv[i + 1]);
    auto reactor = netio::Reactor::start(config);
    netio::Inbox events(reactor);
    netio::Sender sender(reactor, argv[1], events);
    netio::Ring ring(netio::Region(1 << 20));

    bool more = true;
    for (uint64_t number = 0; more || ring.taken() < ring.filled();) {
        while (const auto event = events.try_recv()) event->check();
        const size_t waiting = ring.filled() - ring.taken();
        if (waiting >= fragment || !more) {
            const size_t size = std::min(waiting, fragment);
            sender.send_spans(number % 48, {}, {ring.span(size)}, number, patience);
            ring.advance(size);
            number++;
        } else if (const netio_ring_bytes space = ring.space(); space.first_size > 0) {
            const size_t size = std::fread(space.first, 1, space.first_size, stdin);
            ring.fill(size);
            more = size > 0;
        } else {
            sender.flush();
            events.recv(patience).check();  // A key that returns has freed some of the ring.
        }
    }
    const netio::Totals totals = sender.close(patience);
    if (std::ferror(stdin)) return std::cerr << "ring: cannot read the input\n", 1;
    std::cout << totals.delivered << " messages delivered\n";
} catch (const netio::Error &error) {
    std::cerr << "ring: " << error.what() << "\n";
    return 1;
}
