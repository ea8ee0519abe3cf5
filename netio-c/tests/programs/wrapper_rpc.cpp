#include <atomic>
#include <future>
#include <thread>

#include "wrapper.hpp"

enum Method : uint16_t { echo = 1, fail, later, forget, zeroes, note, absent };

void test_rpc(const std::string &url) {
    std::promise<netio::rpc::Responder> deferred;
    std::atomic<int> notes = 0, readies = 0;
    const netio::Region region(50'000);
    const auto reactor = start();
    const auto server = netio::rpc::serve(reactor, url, [&](netio::rpc::Call &call) {
        EXPECT(call.is_one_way() == (call.method() == note) && call.peer().id() != 0);
        switch (call.method()) {
        case echo:
            call.reply(call.payload());
            return THROWS(NETIO_INVALID_INPUT, call.reply({}));
        case fail: return call.fail(22, "no such channel");
        case later: return deferred.set_value(call.defer());
        case forget: return;
        case zeroes: return call.reply_spans("h"sv, {region.span(0, 50'000)});
        case note: return void(notes++);
        default: return call.unknown_method();
        }
    });
    THROWS(NETIO_INVALID_INPUT, netio::rpc::Client(reactor, server.address(), 0));
    const netio::rpc::Client client(reactor, server.address(), 2);
    client.on_ready([&] { readies++; });

    EXPECT(text(client.call(echo, "hello"sv, patience)[0]) == "hello");
    EXPECT(text(client.call(zeroes, {}, patience)[0]) == "h" + std::string(50'000, 0));
    THROWS(NETIO_UNKNOWN_METHOD, client.call(absent, {}, patience));
    THROWS(NETIO_REMOTE, client.call(forget, {}, patience));
    try {
        client.call(fail, {}, patience);
        EXPECT(false);
    } catch (const netio::Error &error) {
        EXPECT(error.remote_code() == 22 && strstr(error.what(), "no such channel"));
    }

    // The second call overtakes the first, and each outcome has its own ticket.
    const uint64_t slow = client.start_call(later, {}, patience);
    uint64_t quick = client.start_call(fail, {}, patience), third = 0;
    GIVES(NETIO_FULL, client.try_call(echo, {}, patience, third));
    const netio::Event failed = client.recv(patience);
    EXPECT(failed->ticket == quick && failed->error == NETIO_REMOTE && failed->remote_code == 22);
    EXPECT(!client.poll(slow) && !client.try_recv());
    std::thread([&] { deferred.get_future().get().reply("at last"sv); }).join();
    EXPECT(text(client.wait(slow)[0]) == "at last");
    THROWS(NETIO_INVALID_INPUT, client.wait(slow));

    quick = client.start_call(echo, "h"sv, patience, {region.span(0, 9'000)});
    EXPECT(text(client.recv(patience)[0]) == "h" + std::string(9'000, 0));

    client.call_one_way(note, {}, patience);
    OK(client.try_call_one_way(note, {}));
    client.flush();
    client.close(patience);
    reactor.shutdown(patience);
    EXPECT(notes == 2 && readies > 1 && client.peer().totals().unconfirmed == 0);
}
