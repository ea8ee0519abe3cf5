#include <algorithm>

#include "wrapper.hpp"

#if __cplusplus >= 202002L

static_assert(std::is_same_v<decltype(netio::as_span(std::declval<const netio::Region &>())),
                             std::span<const std::byte>>);

void test_std_span(const std::string &url) {
    const auto reactor = start();
    const netio::Receiver receiver(reactor, url);
    netio::Sender sender(reactor, receiver.address());
    const auto arrives = [&](std::string_view expected) {
        const netio::Event page = next(receiver, NETIO_EVENT_PAGE);
        const std::span<const netio::Message> messages = page;
        return std::ranges::equal(netio::as_span(messages[0]), std::as_bytes(std::span(expected)));
    };

    const uint16_t words[] = {0x6161, 0x6262, 0x6363};
    sender.send(0, std::span(words).subspan(1), patience);
    EXPECT(arrives("bbcc"));

    {
        auto space = sender.try_reserve(3);
        std::ranges::fill(netio::as_span(space), std::byte{'s'});
        space.commit(0);
    }
    EXPECT(arrives("sss"));

    netio::Region region(4);
    std::ranges::fill(netio::as_span(region), std::byte{'r'});
    netio::Ring ring(netio::Region(4));
    ring.fill(3);
    ring.advance(3);
    const auto [before, after] = netio::as_spans(ring.space());
    std::ranges::fill(before, std::byte{'x'});
    std::ranges::fill(after, std::byte{'y'});
    ring.fill(4);
    std::array parts{region.span(0, 1), region.span(0, 4), ring.span(4)};
    sender.send_spans(0, {}, std::span(parts).last(2), 0, patience);
    EXPECT(arrives("rrrrxyyy"));
}

#endif
