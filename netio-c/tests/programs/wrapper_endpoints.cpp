#include <unistd.h>

#include <thread>

#include "wrapper.hpp"

static void a_listener_replies_from_its_callback(const netio::Reactor &reactor, const std::string &url) {
    netio::Listener listener(reactor, url, [reply = std::optional<netio::Sender>()](
                                               const netio::Event &event) mutable {
        if (event->kind == NETIO_EVENT_CONNECTED) reply.emplace(event.peer());
        if (event->kind == NETIO_EVENT_BATCH_END && reply) reply->flush();
        for (const auto &message : event) OK(reply->try_send({message.tag + 1, message.status}, message));
    });
    netio::Inbox inbox(reactor);
    netio::Sender sender(reactor, listener.address(), inbox);
    sender.send({7, 9}, "ping"sv, patience);
    const netio::Event pong = next(inbox, NETIO_EVENT_PAGE);
    EXPECT(pong.size() == 1 && pong[0].tag == 8 && pong[0].status == 9 && text(pong[0]) == "ping");

    const netio::Peer peer = sender.peer();
    EXPECT(pong->peer_id == peer.id() && peer.address() == listener.address());
    EXPECT(peer.max_message() == 64 << 20 && reactor.peers().size() == 2);
    OK(peer.status());
    THROWS(NETIO_EMPTY, peer.totals());
    const netio::Totals totals = sender.close(patience);
    EXPECT(totals.accepted == 1 && totals.delivered == 1 && totals.received == 1);
    GIVES(NETIO_CLOSED, peer.status());
    const auto tags = peer.tag_counters();
    EXPECT(tags.size() == 2 && tags[0].tag == 7 && tags[0].submitted_bytes == 4);
    EXPECT(tags[1].tag == 8 && tags[1].received == 1);
    EXPECT(peer.counters().delivered_bytes == 4 && peer.counters().page_size == 16384);
    listener.close(patience);
    EXPECT(reactor.counters().peers_closed == 2 && reactor.counters().peers == 0);
    EXPECT(reactor.metrics().find("# TYPE netio_") != std::string::npos);

    const netio::Sender moved = std::move(sender);
    THROWS(NETIO_NULL_POINTER, sender.flush());
}

static void kept_pages_stay_intact_and_hold_the_sender_back(const netio::Reactor &reactor,
                                                            const std::string &url) {
    netio::Receiver receiver(reactor, url);
    netio::Sender sender(reactor, receiver.address());
    sender.peer().wait_connected(patience);
    { const auto abandoned = sender.try_reserve(10); }
    uint64_t sent = 0;
    for (; auto space = sender.try_reserve_page(); sent++) {
        memset(space.data(), static_cast<char>(sent), space.size());
        space.commit(sent, space.size() - 1);
    }
    GIVES(NETIO_FULL, sender.try_reserve_page().status());

    std::vector<netio::Event> kept;
    const netio::Event first = next(receiver, NETIO_EVENT_PAGE);
    kept.push_back(first);
    std::thread closer([peer = sender.peer()] { peer.close(patience); });
    for (uint64_t number = 1; number < sent; number++) {
        const netio::Event page = next(receiver, NETIO_EVENT_PAGE);
        EXPECT(page.size() == 1 && text(page[0]) == std::string(16383, static_cast<char>(number)));
    }
    closer.join();
    receiver.close(patience);
    EXPECT(kept[0].begin() == first.begin() && text(kept[0][0]) == std::string(16383, 0));
    EXPECT(next(receiver, NETIO_EVENT_CLOSED)->totals->received == sent);
    THROWS(NETIO_CLOSED, receiver.recv(patience));
}

static void foreign_memory_is_released_after_its_last_send(const netio::Reactor &reactor,
                                                           const std::string &url) {
    netio::Receiver receiver(reactor, url);
    netio::Inbox inbox(reactor);
    netio::Sender sender(reactor, receiver.address(), inbox);
    auto memory = std::make_shared<std::string>(std::string(40'000, 'a') + std::string(9'000, 'b'));
    const std::weak_ptr<std::string> alive = memory;
    {
        void *start = memory->data();
        netio::Region region(start, 49'000, std::move(memory));
        region.register_with(reactor);
        region.register_zero_copy_with(reactor);
        EXPECT(region.data() == start && region.size() == 49'000 && !region.is_lent());
        // More spans than the library keeps on its stack.
        const std::vector<netio::Span> many(40, region.span(0, 1));
        sender.send_spans(1, "h"sv, {region.span(40'000, 9'000), region.span(0, 40'000)}, 11, patience);
        sender.send_spans(2, {}, many, 12, patience);
        EXPECT(region.is_lent());
    }
    EXPECT(!alive.expired());
    const auto expected = "h" + std::string(9'000, 'b') + std::string(40'000, 'a');
    EXPECT(text(next(receiver, NETIO_EVENT_PAGE)[0]) == expected);
    EXPECT(text(next(receiver, NETIO_EVENT_PAGE)[0]) == std::string(40, 'a'));
    for (const uint64_t key : {11, 12}) {
        const netio::Event event = next(inbox, NETIO_EVENT_RETURNED);
        EXPECT(event->key == key && event->delivered && event->peer_id == sender.peer().id());
    }
    while (!alive.expired()) std::this_thread::sleep_for(1ms);
}

static void a_shared_region_is_lent_until_its_page_is_freed(const netio::Reactor &reactor) {
    netio::Receiver receiver(reactor, "shm://wrapper-" + std::to_string(getpid()));
    netio::Inbox inbox(reactor);
    netio::Sender sender(reactor, receiver.address(), inbox);
    const auto region = netio::Region::shared(100'000);
    memset(region.data(), 'a', region.size());
    sender.send_spans(1, {}, {region.span(7, 90'000)}, 11, patience);
    {
        const netio::Event page = next(receiver, NETIO_EVENT_PAGE);
        EXPECT(sender.close(patience).delivered == 1 && region.is_lent());
        EXPECT(text(page[0]) == std::string(90'000, 'a'));
    }
    EXPECT(next(inbox, NETIO_EVENT_RETURNED)->key == 11);
}

static void a_ring_sends_across_its_wrap(const netio::Reactor &reactor, const std::string &url) {
    netio::Receiver receiver(reactor, url);
    netio::Sender sender(reactor, receiver.address());
    netio::Ring ring(netio::Region(20'000));
    ring.fill(15'000);
    ring.advance(15'000);
    const netio_ring_bytes space = ring.space();
    EXPECT(space.first_size == 5'000 && space.second_size == 15'000);
    memset(space.first, 'a', space.first_size);
    memset(space.second, 'b', space.second_size);
    ring.fill(12'000);
    THROWS(NETIO_INVALID_INPUT, ring.fill(8'001));
    GIVES(NETIO_INVALID_INPUT, sender.try_send_spans(0, {}, {ring.span(12'001)}, 0));
    EXPECT(ring.peek(12'000).second == space.second && ring.peek(12'000).second_size == 7'000);
    sender.send_spans(0, {}, {ring.span(12'000)}, 0, patience);
    ring.advance(12'000);
    EXPECT(ring.filled() == 27'000 && ring.taken() == 27'000 && ring.released() == 15'000);
    EXPECT(ring.holders(reactor).at(0).id() == sender.peer().id());
    const auto expected = std::string(5'000, 'a') + std::string(7'000, 'b');
    EXPECT(text(next(receiver, NETIO_EVENT_PAGE)[0]) == expected);
    while (ring.released() < 27'000) std::this_thread::sleep_for(1ms);
}

static void a_span_of_a_ring_never_stands_for_other_bytes(const netio::Reactor &reactor,
                                                          const std::string &url) {
    netio::Receiver receiver(reactor, url);
    netio::Sender sender(reactor, receiver.address());
    netio::Ring ring(region_of("abcdefghijklmnopqrstuvwxyz"));
    EXPECT(ring.capacity() == 26);
    ring.fill(26);
    const netio::Span early = ring.span(3);
    ring.advance(5);
    const netio::Span current = ring.span(3);
    THROWS(NETIO_INVALID_INPUT, sender.send_spans(0, {}, {early, current}, 0, patience));
    EXPECT(strstr(netio_last_error(), "advanced"));
    const netio::Span written_in_c = {nullptr, 0, 2, ring.get()};
    sender.send_spans(0, {}, {current, written_in_c}, 0, patience);
    EXPECT(text(next(receiver, NETIO_EVENT_PAGE)[0]) == "fghfg");
    THROWS(NETIO_INVALID_INPUT, sender.send_spans(0, {}, {{nullptr, 5, 2, ring.get()}}, 0, patience));
}

static void timers_and_descriptors_run_on_the_reactors_thread() {
    int ticks = 0, ends[2];
    char byte = 0;
    EXPECT(pipe(ends) == 0);
    const auto reactor = netio::Reactor::on_this_thread();
    const auto cancelled = reactor.after(0s, [] { EXPECT(false); }).release();
    OK(netio_watch_free(cancelled));
    const auto timer = reactor.every(1ms, [&] {
        if (++ticks == 3) EXPECT(write(ends[1], "x", 1) == 1);
    });
    const auto watch = reactor.watch(ends[0], [&] {
        EXPECT(read(ends[0], &byte, 1) == 1);
        reactor.stop();
    });
    reactor.run();
    EXPECT(ticks >= 3 && byte == 'x');
}

void test_endpoints(const std::string &url) {
    const auto reactor = start();
    a_listener_replies_from_its_callback(reactor, url);
    kept_pages_stay_intact_and_hold_the_sender_back(reactor, url);
    foreign_memory_is_released_after_its_last_send(reactor, url);
    a_shared_region_is_lent_until_its_page_is_freed(reactor);
    a_ring_sends_across_its_wrap(reactor, url);
    a_span_of_a_ring_never_stands_for_other_bytes(reactor, url);
    timers_and_descriptors_run_on_the_reactors_thread();
}
