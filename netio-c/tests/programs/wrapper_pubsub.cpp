#include <poll.h>

#include <set>
#include <thread>

#include "wrapper.hpp"

static void each_subscriber_gets_its_tags(const std::string &url) {
    std::vector<netio::Event> seen;
    const auto reactor = start();
    netio::Publisher publisher(reactor, url, [&](const netio::Event &event) { seen.push_back(event); });
    EXPECT(!publisher.publish(1, "unwanted"sv, patience));
    netio::Subscriber subscriber(reactor, NETIO_LOSSLESS);
    THROWS(NETIO_INVALID_INPUT, subscriber.subscribe(publisher.address(), netio::Tags().add(9, 5)));
    const uint64_t request = subscriber.subscribe(publisher.address(), netio::Tags().add(5, 9).add(1));
    EXPECT(next(subscriber, NETIO_EVENT_CONFIRMED)->request == request);
    subscriber.unsubscribe(publisher.address(), 6);
    subscriber.wait_confirmed(patience);
    publisher.wait_subscribers(1, patience);
    EXPECT(publisher.subscribers().size() == 1);

    netio::Region region(8192);
    memset(region.data(), 'z', 8192);
    GIVES(NETIO_NO_SUBSCRIBERS, publisher.try_publish(6, "unwanted"sv));
    EXPECT(publisher.publish_spans({9, 2}, "h"sv, {region.span(0, 8192)}, 77, patience));
    publisher.end_run(42, patience);
    const netio::Event page = next(subscriber, NETIO_EVENT_PAGE);
    EXPECT(page[0].tag == 9 && page[0].status == 2 && text(page[0]) == "h" + std::string(8192, 'z'));
    EXPECT(next(subscriber, NETIO_EVENT_END_OF_RUN)->run == 42);
    publisher.close(patience);
    EXPECT(next(subscriber, NETIO_EVENT_CLOSED)->totals->received == 1);
    subscriber.start_close(patience);
    reactor.shutdown(patience);

    EXPECT(seen.size() == 4 && seen[0]->kind == NETIO_EVENT_SUBSCRIBED);
    EXPECT(seen[0]->tag_range_count == 2 && seen[0]->tags[1].first == 5 && seen[0]->tags[1].last == 9);
    EXPECT(seen[1]->kind == NETIO_EVENT_UNSUBSCRIBED && seen[1]->tags[0].first == 6);
    EXPECT(seen[2]->kind == NETIO_EVENT_RETURNED && seen[2]->key == 77 && seen[2]->delivered);
    EXPECT(seen[3]->kind == NETIO_EVENT_CLOSED && seen[3]->totals->delivered == 1);
}

static void a_lossy_subscriber_is_told_what_it_missed(const std::string &url) {
    const auto reactor = start();
    netio::Publisher publisher(reactor, url);
    const std::string address = publisher.address();
    netio::Subscriber subscriber(reactor, NETIO_LOSSY);
    subscriber.subscribe(address, netio::Tags::all());
    subscriber.wait_confirmed(patience);
    for (uint64_t tag = 0; tag < 200; tag++) OK(publisher.try_publish(tag, std::string(8000, 'x')));
    OK(publisher.try_end_run(1));
    uint64_t received = 0, dropped = 0;
    for (bool over = false; !over;) {
        const netio::Event event = subscriber.recv(patience);
        received += event.size();
        dropped += event->dropped;
        over = event->kind == NETIO_EVENT_END_OF_RUN;
    }
    EXPECT(dropped > 0 && received + dropped == 200);

    publisher.close(patience);
    publisher = netio::Publisher(reactor, address);
    netio::Event event = subscriber.recv(patience);
    while (event->kind != NETIO_EVENT_GAP) event = subscriber.recv(patience);
    EXPECT(event->gap_ns > 0 && event.peer().address() == address);
    subscriber.disconnect(address, patience);
    next(subscriber, NETIO_EVENT_CLOSED);
}

static void a_listener_of_another_kind_is_unreachable(const std::string &url) {
    const auto reactor = start();
    netio::Receiver receiver(reactor, url);
    netio::Subscriber subscriber(reactor, NETIO_LOSSLESS);
    subscriber.subscribe(receiver.address(), 1);
    const netio::Event event = next(subscriber, NETIO_EVENT_UNREACHABLE);
    EXPECT(event->address == receiver.address() && event->peer == nullptr);
    THROWS(NETIO_REFUSED, event.check());
}

static std::string spelled(const netio::Tags &tags) {
    std::string list;
    for (const auto &range : tags.ranges()) {
        list += std::to_string(range.first) + "-" + std::to_string(range.last) + " ";
    }
    return list;
}

static void tags_come_from_a_number_a_list_or_text() {
    EXPECT(spelled(0) == "0-0 " && spelled({}).empty() && spelled({1, 5, 9}) == "1-1 5-5 9-9 ");
    EXPECT(spelled("1,5-9") == "1-1 5-9 " && spelled("0x1f, 2,3"s) == "2-3 31-31 ");
    EXPECT(spelled("all"sv) == spelled(netio::Tags::all()));
    for (const char *wrong : {"", "9-5", "1,,2", "x"}) THROWS(NETIO_INVALID_INPUT, spelled(wrong));
    netio_tag_range one;
    size_t count;
    GIVES(NETIO_TOO_LARGE, netio_tags_parse("1,3", &one, 1, &count));
}

static void closing_a_subscriber_confirms_only_the_pages_that_it_took(const std::string &url) {
    const auto reactor = start();
    for (const bool takes_all : {true, false}) {
        netio::Publisher publisher(reactor, url);
        const netio::Subscriber subscriber(reactor, NETIO_LOSSLESS);
        subscriber.subscribe(std::as_const(publisher).address(), "1-2");
        subscriber.wait_confirmed(patience);
        const netio::Peer link = std::as_const(publisher).subscribers().at(0);
        publisher.publish(1, "taken"sv, patience);
        next(subscriber, NETIO_EVENT_PAGE);
        if (!takes_all) publisher.publish(2, "left"sv, patience);
        THROWS(takes_all ? NETIO_OK : NETIO_PEER_LOST, subscriber.close(patience));
        THROWS(NETIO_CLOSED, subscriber.recv(patience));
        thrown([&] { link.close(patience); });
        EXPECT(link.totals().delivered == 1 && link.totals().unconfirmed == (takes_all ? 0 : 1));
    }

    const auto own = netio::Reactor::on_this_thread();
    const netio::Subscriber subscriber(own, NETIO_LOSSLESS);
    THROWS(NETIO_WOULD_DEADLOCK, subscriber.close(patience));
}

static void a_callback_gets_every_event_on_the_reactors_thread(const std::string &url) {
    for (const bool closes : {true, false}) {
        uint64_t received = 0, ends = 0;
        std::set<std::thread::id> threads;
        const auto sending = start(), receiving = start();
        netio::Publisher publisher(sending, url);
        auto token = std::make_shared<int>();
        const std::weak_ptr<int> unreleased = token;
        auto on_event = [&, token = std::move(token)](const netio::Event &event) {
            threads.insert(std::this_thread::get_id());
            for (const auto &message : event) EXPECT(message.tag == received++);
            ends += event->kind == NETIO_EVENT_CLOSED;
        };
        const netio::Subscriber subscriber(receiving, NETIO_LOSSLESS, std::move(on_event));
        THROWS(NETIO_INVALID_INPUT, subscriber.try_recv());
        THROWS(NETIO_INVALID_INPUT, subscriber.fd());
        subscriber.subscribe(publisher.address(), "all");
        subscriber.wait_confirmed(patience);
        // This is many windows, so the callback must run meanwhile.
        for (uint64_t tag = 0; tag < 60; tag++) publisher.publish(tag, std::string(8000, 'x'), patience);
        if (closes) subscriber.close(patience);
        if (closes) EXPECT(received == 60 && ends == 1);
        receiving.shutdown(patience);
        EXPECT(received == 60 && ends == 1 && unreleased.expired());
        EXPECT(threads.size() == 1 && !threads.count(std::this_thread::get_id()));
    }
}

static void a_descriptor_is_readable_while_events_wait(const std::string &url) {
    const auto reactor = start();
    netio::Publisher publisher(reactor, url);
    const netio::Subscriber subscriber(reactor, NETIO_LOSSLESS);
    subscriber.subscribe(publisher.address(), {1, 5, 9});
    subscriber.wait_confirmed(patience);
    // The confirmation is waiting before the descriptor exists.
    pollfd watched = {subscriber.fd(), POLLIN, 0};
    const auto takes = [&](netio_event_kind kind) {
        for (bool found = false; !found;) {
            EXPECT(poll(&watched, 1, 60'000) == 1 && watched.revents == POLLIN);
            while (const auto event = subscriber.try_recv()) found |= (*event)->kind == kind;
        }
    };
    takes(NETIO_EVENT_CONFIRMED);
    for (int round = 0; round < 20; round++) {
        publisher.publish(5, "fragment"sv, patience);
        takes(NETIO_EVENT_PAGE);
    }
    // The wake-up for the last page may come after the page was taken.
    for (int spurious = 0; poll(&watched, 1, 50) == 1; spurious++) {
        EXPECT(spurious < 2 && !subscriber.try_recv());
    }
    EXPECT(subscriber.fd() == watched.fd);
    reactor.shutdown(patience);
    takes(NETIO_EVENT_CLOSED);
}

void test_pubsub(const std::string &url) {
    a_callback_gets_every_event_on_the_reactors_thread(url);
    a_descriptor_is_readable_while_events_wait(url);
    tags_come_from_a_number_a_list_or_text();
    closing_a_subscriber_confirms_only_the_pages_that_it_took(url);
    each_subscriber_gets_its_tags(url);
    a_lossy_subscriber_is_told_what_it_missed(url);
    a_listener_of_another_kind_is_unreachable(url);
}
