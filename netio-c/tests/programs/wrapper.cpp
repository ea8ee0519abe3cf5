// The C++ classes, and through them the calls of the C interface. Usage: wrapper URL
#include "wrapper.hpp"

static_assert(netio::Duration(1500us).ns == 1'500'000 && netio::Duration(0.5s).ns == 500'000'000);
static_assert(netio::Duration(-1s).ns == 0 && netio::forever.ns == NETIO_FOREVER);
static_assert(!std::is_copy_constructible_v<netio::Sender>);
static_assert(std::is_nothrow_move_constructible_v<netio::Sender>);
static_assert(std::is_nothrow_move_constructible_v<netio::Event>);
static_assert(!std::is_constructible_v<netio::rpc::Responder, netio::rpc::Call &&>);
static_assert(!std::is_convertible_v<const char *, netio::Bytes>);

// Destroyed after main has returned, and after the thread's own variables.
static std::optional<netio::Reactor> late;

int main(int argc, char **argv) {
    EXPECT(argc == 2);
    test_endpoints(argv[1]);
    test_sending(argv[1]);
    test_memory(argv[1]);
    test_control(argv[1]);
    test_pubsub(argv[1]);
    test_work(argv[1]);
    test_rpc(argv[1]);
    test_remote(argv[1]);
    test_group(argv[1]);
#if __cplusplus >= 202002L
    test_std_span(argv[1]);
#endif
    late = start();
}
