#include "wrapper.hpp"

using netio::group::Group;
namespace remote = netio::remote;

static void members_push_broadcast_and_share_a_buffer(const std::string &url) {
    std::vector<netio::Event> seen;
    const auto reactor = start();
    const auto wrong_window = [&] { Group(reactor, {42, 0, {url}}, netio::Options().set("window", "0")); };
    FAILS(NETIO_INVALID_CONFIG, "window", thrown(wrong_window));
    const Group first(reactor, {42, 0, {url, url, url}});
    EXPECT(first.rank() == 0 && first.size() == 3 && first.members().empty());
    GIVES(NETIO_NOT_CONNECTED, first.try_push(1, 0, {}));
    THROWS(NETIO_NOT_CONNECTED, first.peer(1));
    THROWS(NETIO_TIMED_OUT, first.wait_complete(0s));
    for (const uint32_t wrong : {0u, 3u}) {
        GIVES(NETIO_INVALID_INPUT, first.try_push(wrong, 0, {}));
        THROWS(NETIO_INVALID_INPUT, first.traffic(wrong));
    }
    const Group second(reactor, {42, 1, {first.address(), url, url}});
    const netio::Event joined = next(first, NETIO_EVENT_CONNECTED);
    EXPECT(joined->rank == 1 && joined->peer_id == first.peer(1).id());
    const Group third(reactor, {42, 2, {first.address(), second.address(), url}},
                      [&](const netio::Event &event) { seen.push_back(event); });
    THROWS(NETIO_INVALID_INPUT, third.try_recv());
    for (const Group *member : {&first, &second, &third}) member->wait_complete(patience);
    EXPECT((second.members() == std::vector<uint32_t>{0, 2}));

    second.push(0, {7, 9}, "hello"sv, patience);
    const netio::Event page = next(first, NETIO_EVENT_PAGE);
    EXPECT(page->rank == 1 && page[0].tag == 7 && page[0].status == 9 && text(page[0]) == "hello");
    size_t reached = 0;
    OK(first.try_broadcast(1, "a"sv, &reached));
    first.flush();
    EXPECT(reached == 2 && text(next(second, NETIO_EVENT_PAGE)[0]) == "a");
    EXPECT(first.broadcast(2, "b"sv, patience) == 2 && text(next(second, NETIO_EVENT_PAGE)[0]) == "b");

    remote::Exposed shared(reactor, region_of("shared"), NETIO_ACCESS_READ);
    remote::Exposed other(reactor, region_of("other"), NETIO_ACCESS_READ);
    second.register_buffer(5, shared);
    THROWS(NETIO_IN_USE, second.register_buffer(6, shared));
    THROWS(NETIO_IN_USE, second.register_buffer(5, other));
    EXPECT(other.handle().region_size() == 5 && shared.handle().region_size() == 6);
    const netio::group::Buffer buffer(next(first, NETIO_EVENT_REGISTERED));
    EXPECT(buffer.rank == 1 && buffer.id == 5 && first.buffer(1, 5) && !first.buffer(1, 6));
    EXPECT(first.buffers().size() == 1 && first.buffers()[0].owner.id() == joined->peer_id);
    THROWS(NETIO_INVALID_INPUT, (void)netio::group::Buffer(page));
    const auto read = remote::read(buffer.owner, buffer.handle, 0, netio::Region(6)).recv(patience);
    EXPECT(netio::Bytes(remote::take_region(read)).text() == "shared");
    EXPECT(remote::take_region(std::move(shared).revoke().recv(patience)).size() == 6);
    EXPECT(next(first, NETIO_EVENT_UNREGISTERED)->buffer_id == 5 && !first.buffer(1, 5));

    second.close(patience);
    GIVES(NETIO_CLOSED, second.try_push(0, 0, {}));
    const netio::Event left = next(first, NETIO_EVENT_CLOSED);
    EXPECT(left->rank == 1 && left->totals->received == 1 && left->totals->delivered == 2);
    const netio_traffic traffic = first.traffic(1);
    EXPECT(traffic.received_bytes == 5 && traffic.delivered_bytes == 2 && traffic.read_bytes == 6);
    first.start_close(patience);
    EXPECT(next(first, NETIO_EVENT_CLOSED)->rank == 2);
    reactor.shutdown(patience);
    std::string broadcast;
    for (const auto &event : seen) {
        for (const auto &message : event) broadcast += std::to_string(event->rank) += text(message);
    }
    EXPECT(broadcast == "0a0b");
}

static void a_member_of_another_group_is_refused_at_both_ends(const std::string &url) {
    const auto reactor = start();
    THROWS(NETIO_INVALID_CONFIG, Group(reactor, {42, 2, {url, url}}));
    const Group ours(reactor, {42, 0, {url, url}});
    const Group theirs(reactor, {43, 1, {ours.address(), url}});
    const netio::Event outgoing = next(theirs, NETIO_EVENT_REFUSED);
    EXPECT(outgoing->rank == 0 && outgoing->error == NETIO_REFUSED);
    EXPECT(next(ours, NETIO_EVENT_REFUSED)->rank == NETIO_NO_RANK);
}

void test_group(const std::string &url) {
    members_push_broadcast_and_share_a_buffer(url);
    a_member_of_another_group_is_refused_at_both_ends(url);
}
