#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "wrapper.hpp"

using netio::Options;

static void threads_send_by_address_in_order(const std::string &url) {
    const auto reactor = start();
    const netio::Receiver receiver(reactor, url);
    const netio::Address address(receiver.address());
    const netio::Destinations table(reactor);
    GIVES(NETIO_NOT_OPEN, table.try_send(address, 0, {}));
    THROWS(NETIO_NOT_OPEN, table.keep(address));
    table.open(address, Options().set("name", "12").set("checksum", "true"));
    THROWS(NETIO_ADDRESS_IN_USE, table.open(address));
    EXPECT(table.addresses() == std::vector{netio::Address::unresolved(address.url())});
    EXPECT(netio::Address(watch_for(table, NETIO_EVENT_CONNECTED)->destination) == address);
    EXPECT(watch_for(receiver, NETIO_EVENT_CONNECTED).peer().name() == "12");

    netio::Destination kept = table.keep(address);
    std::thread by_address([&] {
        for (uint64_t tag = 0; tag < 50; tag++) table.send(address, {tag, 0}, "looked up"sv, patience);
        table.flush(address);
    });
    for (uint64_t tag = 0; tag < 50; tag++) kept.send({tag, 1}, "kept"sv, patience);
    kept.flush();
    for (uint64_t expected[2] = {}; expected[0] + expected[1] < 100;) {
        for (const auto &message : next(receiver, NETIO_EVENT_PAGE)) {
            EXPECT(message.tag == expected[message.status]++);
            EXPECT(text(message) == (message.status ? "kept" : "looked up"));
        }
    }
    by_address.join();

    const netio::Region region = region_of("lent");
    for (const uint64_t key : {1, 2}) {
        if (key == 1) table.send_spans(address, 0, "h"sv, {region.span(0, 4)}, key, patience);
        if (key == 2) kept.send_spans(0, "h"sv, {region.span(0, 4)}, key, patience);
        EXPECT(text(next(receiver, NETIO_EVENT_PAGE)[0]) == "hlent");
        const netio::Event returned = next(table, NETIO_EVENT_RETURNED);
        EXPECT(returned->key == key && returned->delivered);
    }
    EXPECT(kept.peer().counters().corrupt_frames == 0);
    EXPECT(kept.peer().tag_counters().at(49).idle_ns < PATIENCE);
    EXPECT(table.close(address, patience).delivered == 102);
    const netio::Event closed = next(table, NETIO_EVENT_CLOSED);
    EXPECT(closed->totals->delivered == 102 && !closed->reopening);
    GIVES(NETIO_CLOSED, kept.try_send(0, {}));
    THROWS(NETIO_NOT_OPEN, table.room(address));

    EXPECT(!receiver.is_finished());
    receiver.close(patience);
    watch_for(receiver, NETIO_EVENT_CLOSED);
    reactor.shutdown(patience);
    EXPECT(receiver.is_finished());
}

static void the_room_is_a_promise_and_has_a_threshold(const std::string &url) {
    const auto reactor = start();
    const netio::Receiver receiver(reactor, url, Options().set("window", "3"));
    const netio::Inbox inbox(reactor);
    netio::Sender sender(reactor, receiver.address(), inbox, Options().set("window", "3"));
    watch_for(inbox, NETIO_EVENT_CONNECTED);
    sender.peer().set_room_threshold(1, 3);
    THROWS(NETIO_INVALID_CONFIG, sender.peer().set_room_threshold(2, 2));
    const netio::Room room = sender.room();
    EXPECT(room.buffers == 3 && sender.peer().room().bytes == room.bytes);
    const std::string page(room.bytes / room.buffers, 'x');
    for (size_t sent = 0; sent < room.buffers; sent++) OK(sender.try_send(0, page));
    sender.flush();
    watch_for(inbox, NETIO_EVENT_ROOM_LOW);
    for (size_t taken = 0; taken < room.buffers;) taken += next(receiver, NETIO_EVENT_PAGE).size();
    watch_for(inbox, NETIO_EVENT_ROOM_RESTORED);
    const netio::Room after = sender.room();
    EXPECT(after.lowest_buffers <= 1 && after.buffers > after.lowest_buffers);

    const netio::Address address(receiver.address());
    const netio::Destinations table(reactor);
    Options options;
    options.set("window", "3").set("mode", "buffered").set("room_low", "1").set("room_high", "3");
    table.open(address, options);
    next(table, NETIO_EVENT_CONNECTED);
    const netio::Region region(8);
    GIVES(NETIO_INVALID_INPUT, table.try_send_spans(address, 0, {}, {region.span(0, 8)}, 0));
    GIVES(NETIO_INVALID_INPUT, table.keep(address).try_send_spans(0, {}, {region.span(0, 8)}, 0));
    EXPECT(table.keep(address).room().buffers == 3 && table.room(address).buffers == 3);
    for (int sent = 0; sent < 3; sent++) OK(table.try_send(address, 0, page));
    table.flush(address);
    next(table, NETIO_EVENT_ROOM_LOW);
    for (size_t taken = 0; taken < 3;) taken += next(receiver, NETIO_EVENT_PAGE).size();
    next(table, NETIO_EVENT_ROOM_RESTORED);
}

static void a_callback_sends_through_its_own_table(const std::string &url) {
    const auto reactor = start();
    const netio::Receiver receiver(reactor, url);
    const netio::Destinations table(reactor, [](const netio::Event &event) {
        if (event->kind != NETIO_EVENT_CONNECTED) return;
        const netio::Destinations own(event);
        const netio::Address address(event->destination);
        OK(own.try_send(address, 1, "hello"sv));
        own.start_close(address, patience);
    });
    THROWS(NETIO_INVALID_INPUT, table.try_recv());
    table.open(netio::Address(receiver.address()));
    const netio::Event page = next(receiver, NETIO_EVENT_PAGE);
    EXPECT(text(page[0]) == "hello");
    THROWS(NETIO_INVALID_INPUT, netio::Destinations{page});
}

static void a_restarted_peer_is_followed(const std::string &url) {
    std::promise<uint64_t> gap;
    const auto reactor = start();
    Options follow;
    follow.set("follow", "true").set("connect_timeout", "forever");
    std::optional<netio::Receiver> receiver(std::in_place, reactor, url);
    const netio::Address address(receiver->address());
    const netio::Destinations table(reactor);
    table.open(address, follow);
    next(table, NETIO_EVENT_CONNECTED);
    receiver->close(patience);
    EXPECT(next(table, NETIO_EVENT_CLOSED)->reopening);
    GIVES(NETIO_NOT_CONNECTED, table.try_send(address, 0, {}));
    receiver.emplace(reactor, address.url());
    table.send(address, 0, "again"sv, patience);
    EXPECT(text(next(*receiver, NETIO_EVENT_PAGE)[0]) == "again");
    const netio::Event back = watch_for(table, NETIO_EVENT_GAP);
    EXPECT(back->gap_ns > 0 && back->unconfirmed == 0);

    const auto name = [](netio::rpc::Call &call) { call.reply(call.peer().name()); };
    auto server = netio::rpc::serve(reactor, url, name, Options().set("name", "server"));
    const auto on_link = [&](const netio::Event &event) {
        if (event->kind == NETIO_EVENT_GAP) gap.set_value(event->gap_ns);
    };
    const netio::rpc::Client client(reactor, server.address(), 1, on_link,
                                    follow.set("name", "client"));
    client.start_call(1, {}, patience);
    client.flush();
    EXPECT(text(watch_for(client, NETIO_EVENT_OUTCOME)[0]) == "client");
    EXPECT(client.peer().name() == "server");
    server.close(patience);
    server = netio::rpc::serve(reactor, server.address(), name);
    EXPECT(within_patience(gap) > 0);
    EXPECT(text(client.call(1, {}, patience)[0]) == "client" && !client.is_finished());
    client.close(patience);
    EXPECT(client.is_finished());
}

static void an_impossible_option_is_named(const std::string &url) {
    const auto reactor = start();
    const std::pair<const char *, std::string> wrong[] = {
        {"window", "many"},   {"window", "0"},    {"page_size", "1MiB"},
        {"peer_timeout", "5"}, {"follow", "true"}, {"name", std::string(64, 'n')},
    };
    for (const auto &[name, value] : wrong) {
        const netio::Status status = thrown([&, option = name, text = value] {
            netio::Receiver(reactor, url, Options().set(option, text));
        });
        FAILS(NETIO_INVALID_CONFIG, name, status);
    }
}

static void a_key_and_a_name_come_from_the_settings(const std::string &url) {
    char path[] = "/tmp/netio-key-XXXXXX";
    const int file = mkstemp(path);
    EXPECT(write(file, "0123456789abcdef\n", 17) == 17 && close(file) == 0);
    const auto with = [](netio::Config &config) {
        config.set("pool_size", "16M").set("page_size", "16k").set("wait", "sleep");
        return netio::Reactor::start(config.set("connect_timeout", "60s").set("peer_timeout", "60s"));
    };
    const auto from_file = with(netio::Config().set_key_file(path).set("name", "7"));
    EXPECT(unlink(path) == 0 && thrown([&] { netio::Config().set_key_file(path); }) != NETIO_OK);
    EXPECT(strstr(netio_last_error(), path));
    const netio::Receiver receiver(from_file, url);

    const auto keyed = with(netio::Config().set_key("0123456789abcdef"sv).set("checksum", "true"));
    const netio::Sender sender(keyed, receiver.address());
    sender.peer().wait_connected(patience);
    EXPECT(sender.peer().name() == "7");

    const auto keyless = start();
    const netio::Destinations table(keyless);
    table.open(netio::Address(receiver.address()));
    GIVES(NETIO_REFUSED, next(table, NETIO_EVENT_REFUSED)->error);
}

static void settings_load_from_the_commands_file(const std::string &url) {
    char name[] = "/tmp/netio-settings-XXXXXX";
    const std::string folder = mkdtemp(name), good = folder + "/good.toml", bad = folder + "/bad.toml";
    std::ofstream(folder + "/key") << "0123456789abcdef\n";
    std::ofstream(good) << "\xef\xbb\xbfpage-size = '16 KiB'\r\nPOOL_SIZE = '16M'\r\nname = 'file'\r\n"
                           "wait = 'Sleep'\r\nkey_file = 'key'\r\nmax_message = 5\r\n";
    std::ofstream(bad) << "name = 'bad'\nwindow = 4KiB\n";

    netio::Config config;
    config.set("connect_timeout", "60s").set("peer_timeout", "60s").set("name", "earlier");
    config.load(good).set("max-message", "20k");
    FAILS(NETIO_INVALID_CONFIG, "bad.toml: line 2", thrown([&] { config.load(bad); }));
    std::filesystem::remove_all(folder);
    FAILS(NETIO_INVALID_CONFIG, "good.toml", thrown([&] { config.load(good); }));

    const auto loaded = netio::Reactor::start(config);
    const netio::Receiver receiver(loaded, url);
    const auto keyed = netio::Reactor::start(config.set_key("0123456789abcdef"sv).set("name", ""));
    netio::Sender sender(keyed, receiver.address());
    sender.peer().wait_connected(patience);
    EXPECT(sender.peer().name() == "file");
    GIVES(NETIO_TOO_LARGE, sender.try_send(0, std::string(20481, 'x')));
    OK(sender.try_send(0, "longer than the file allows"sv));
    EXPECT(next(receiver, NETIO_EVENT_PAGE).size() == 1);
}

void test_sending(const std::string &url) {
    threads_send_by_address_in_order(url);
    the_room_is_a_promise_and_has_a_threshold(url);
    a_callback_sends_through_its_own_table(url);
    a_restarted_peer_is_followed(url);
    an_impossible_option_is_named(url);
    a_key_and_a_name_come_from_the_settings(url);
    settings_load_from_the_commands_file(url);
}
