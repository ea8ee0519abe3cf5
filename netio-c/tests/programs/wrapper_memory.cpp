#include <thread>

#include "wrapper.hpp"

namespace remote = netio::remote;

static void a_stage_receives_into_slots_and_forwards_from_them(const std::string &url) {
    const auto reactor = start();
    netio::Region region(100'000);
    const char *const first_byte = static_cast<char *>(region.data());
    const netio::Slots slots(std::move(region), 50'000, 10);
    const netio::Receiver stage(reactor, url, netio::Options().set(slots)), last(reactor, url);
    netio::Sender source(reactor, stage.address()), onward(reactor, last.address());
    const std::string sent[] = {"head" + std::string(40'000, 'a'), "tiny", "head and more",
                                "head" + std::string(50'000, 'b')};
    for (size_t number = 0; number < 4; number++) {
        source.send(number, sent[number], patience);
        {
            const netio::Event page = next(stage, NETIO_EVENT_PAGE);
            EXPECT(page.size() == 1 && page->in_slot == (number % 2 == 0));
            EXPECT(!page->in_slot || (page->slot == number / 2 &&
                                      page[0].data == first_byte + 50'000 * page->slot));
            THROWS(NETIO_INVALID_INPUT, page.span(1));
            THROWS(NETIO_INVALID_INPUT, page.span(0, 1, page[0].size));
            THROWS(NETIO_INVALID_INPUT, page.span(0, 1, SIZE_MAX));
            onward.send_spans(number, {}, {page.span(0, 4, page[0].size - 4), page.span(0)}, 0, patience);
        }
        EXPECT(number % 2 == 1 || slots.free_count() < slots.count());
        std::string expected = sent[number].substr(4) + sent[number];
        EXPECT(text(next(last, NETIO_EVENT_PAGE)[0]) == expected);
    }
    onward.close(patience);
    EXPECT(slots.count() == 2 && slots.free_count() == 2);
    THROWS(NETIO_INVALID_INPUT, next(last, NETIO_EVENT_CLOSED).span(0));
    THROWS(NETIO_INVALID_INPUT, netio::Slots(netio::Region(10), 11, 1));
}

static void a_server_replies_with_part_of_the_call(const std::string &url) {
    const auto reactor = start();
    const auto server = netio::rpc::serve(reactor, url, [](netio::rpc::Call &call) {
        THROWS(NETIO_INVALID_INPUT, call.span(1, call.payload().size));
        call.reply_spans("re"sv, {call.span(2, call.payload().size - 2)});
    });
    const netio::rpc::Client client(reactor, server.address(), 1);
    const std::string body(30'000, 'x');
    EXPECT(text(client.call(0, "no" + body, patience)[0]) == "re" + body);
}

static void reads_fill_the_parts_of_one_region(const std::string &url) {
    const auto owner = start(), holder = start();
    const netio::Receiver receiver(owner, url);
    const netio::Inbox inbox(holder);
    const netio::Sender link(holder, receiver.address(), inbox);
    const netio::Region letters = region_of("-abcdef");
    const remote::Exposed exposed(owner, netio::Region::view(letters.span(1, 6)), NETIO_ACCESS_READ);
    EXPECT(letters.is_lent());

    netio::Region front(6);
    THROWS(NETIO_INVALID_INPUT, front.split_off(7));
    netio::Region back = front.split_off(2);
    EXPECT(back.data() == static_cast<char *>(front.data()) + 2 && back.size() == 4);
    auto first = remote::read(link.peer(), exposed.handle(), 4, std::move(front));
    auto second = remote::read(link.peer(), exposed.handle(), 0, std::move(back));
    front = remote::take_region(first.recv(patience));
    back = remote::take_region(second.recv(patience));
    THROWS(NETIO_INVALID_INPUT, back.join(front));
    THROWS(NETIO_INVALID_INPUT, front.join(front));
    front.join(back);
    EXPECT(netio::Bytes(front).text() == "efabcd" && back.size() == 0);
}

static void write(netio::RingProducer &producer, std::string_view bytes) {
    netio_ring_bytes space;
    while (space = producer.space(), space.first_size + space.second_size < bytes.size()) {
        std::this_thread::sleep_for(1ms);
    }
    const size_t before = std::min(space.first_size, bytes.size());
    memcpy(space.first, bytes.data(), before);
    memcpy(space.second, bytes.data() + before, bytes.size() - before);
    producer.fill(bytes.size());
}

static void a_ring_is_filled_by_another_thread_and_keeps_what_was_taken(const std::string &url) {
    const auto reactor = start();
    const netio::Receiver receiver(reactor, url);
    netio::Sender sender(reactor, receiver.address());
    netio::Ring ring{netio::Region(8)};
    netio::RingProducer producer(ring);
    THROWS(NETIO_IN_USE, ring.fill(1));
    THROWS(NETIO_IN_USE, netio::RingProducer{ring});
    std::thread filling([&] {
        write(producer, "abcdef");
        write(producer, "ghijk");
    });
    const auto await = [&](uint64_t filled) {
        while (ring.filled() < filled) std::this_thread::sleep_for(1ms);
    };
    await(6);
    std::optional history = ring.keep(4, 4);
    ring.advance(6);
    await(11);
    filling.join();

    char header[3];
    ring.peek_into(1, header, sizeof header);
    EXPECT(std::string_view(header, sizeof header) == "hij");
    THROWS(NETIO_INVALID_INPUT, ring.peek_into(3, header, sizeof header));
    ring.advance(5);
    THROWS(NETIO_INVALID_INPUT, ring.keep(3, 5));
    {
        const auto [first, second] = ring.keep(5, 10);
        history.reset();
        sender.send_spans(0, {}, {first.span(0, first.size()), second.span(0, second.size())}, 0, patience);
    }
    EXPECT(producer.released() == 5 && producer.filled() == 11);
    EXPECT(text(next(receiver, NETIO_EVENT_PAGE)[0]) == "fghij");
    sender.close(patience);
    EXPECT(producer.released() == 11);
}

void test_memory(const std::string &url) {
    a_stage_receives_into_slots_and_forwards_from_them(url);
    a_server_replies_with_part_of_the_call(url);
    reads_fill_the_parts_of_one_region(url);
    a_ring_is_filled_by_another_thread_and_keeps_what_was_taken(url);
}
