// Writes one sender's messages to standard output. Usage: receive URL [SETTING VALUE]...
#include <iostream>
#include <netio.hpp>

int main(int argc, char **argv) try {
    if (argc % 2) return std::cerr << "usage: receive URL [SETTING VALUE]...\n", 2;
    netio::Config config;
    for (int i = 2; i < argc; i += 2) config.set(argv[i], argv[i + 1]);
    auto reactor = netio::Reactor::start(config);
    netio::Receiver receiver(reactor, argv[1]);
    std::cerr << "listening on " + receiver.address() + "\n";
    for (;;) {
        netio::Event event = receiver.recv(netio::forever);
        event.check();  // Throws if the link was lost.
        for (const netio::Message &message : event) std::cout << netio::Bytes(message).text();
        if (event->kind == NETIO_EVENT_CLOSED) return std::cout.flush() ? 0 : 1;
    }
} catch (const netio::Error &error) {
    std::cerr << "receive: " << error.what() << "\n";
    return 1;
}
