#include "wrapper.hpp"

namespace remote = netio::remote;

static void a_holder_writes_and_reads_until_the_region_is_revoked(const std::string &url) {
    std::promise<netio::Event> notice, called_back;
    const auto owner = start(), holder = start();
    const netio::Receiver receiver(owner, url);
    const netio::Inbox inbox(holder);
    const netio::Sender link(holder, receiver.address(), inbox);
    netio::Region memory(50'000);
    const void *const first_byte = memory.data();
    remote::Exposed exposed(owner, std::move(memory), NETIO_ACCESS_READ_WRITE,
                            [&](const netio::Event &event) { notice.set_value(event); });

    netio::Sender reply(next(receiver, NETIO_EVENT_CONNECTED).peer());
    reply.send(0, exposed.handle(), patience);
    const auto handle = remote::RegionHandle::parse(next(inbox, NETIO_EVENT_PAGE)[0]);
    EXPECT(handle.region_size() == 50'000 && handle.access() == NETIO_ACCESS_READ_WRITE);

    const netio::Region source = region_of(std::string(40'000, 'w'));
    auto write = remote::write_and_notify(link.peer(), handle, 100, source.span(0, 40'000), 7);
    const netio::Event written = write.recv(patience);
    EXPECT(written->kind == NETIO_EVENT_FINISHED && written->outcome == NETIO_OUTCOME_DONE);
    EXPECT(!write.try_recv());
    THROWS(NETIO_INVALID_INPUT, remote::take_region(written));
    const netio::Event told = within_patience(notice);
    EXPECT(told->kind == NETIO_EVENT_NOTICE && told->peer_id == reply.peer().id());
    EXPECT(told->offset == 100 && told->size == 40'000 && told->value == 7);
    std::string seen(3, '-');
    exposed.read(99, seen.data(), seen.size());
    EXPECT(seen == "\0ww"s);
    THROWS(NETIO_INVALID_INPUT, exposed.read(49'998, seen.data(), seen.size()));

    exposed.write(101, "own"sv);
    remote::read(link.peer(), handle, 100, region_of("........"), 2, 5)
        .then([&](const netio::Event &event) { called_back.set_value(event); });
    const netio::Event read = within_patience(called_back);
    EXPECT(netio::Bytes(remote::take_region(read)).text() == "..wownw.");
    THROWS(NETIO_INVALID_INPUT, remote::take_region(read));
    EXPECT(link.peer().counters().read_bytes == 5 && link.peer().counters().written_bytes == 40'000);

    const netio::Region back = remote::take_region(std::move(exposed).revoke().recv(patience));
    EXPECT(back.data() == first_byte && netio::Bytes(back).text().substr(100, 5) == "wownw");
    THROWS(NETIO_NULL_POINTER, exposed.handle());
    const netio::Event late = remote::read(link.peer(), handle, 0, region_of("kept")).recv(patience);
    EXPECT(late->outcome == NETIO_OUTCOME_REFUSED && late->error == NETIO_REFUSED);
    EXPECT(netio::Bytes(remote::take_region(late)).text() == "kept");
}

static void a_wrong_operation_changes_nothing(const std::string &url) {
    const auto reactor = start();
    const netio::Receiver receiver(reactor, url);
    const netio::Sender link(reactor, receiver.address(), [](const netio::Event &) {});
    const remote::Exposed exposed(reactor, region_of("constant"), NETIO_ACCESS_READ);
    const netio::Peer peer = link.peer();
    const remote::RegionHandle handle = exposed.handle();
    const auto refusal = [](remote::Pending pending) {
        const netio::Event result = pending.recv(patience);
        EXPECT(result->outcome == NETIO_OUTCOME_REFUSED);
        return thrown([&] { result.check(); });
    };
    const netio::Region source = region_of("new");
    GIVES(NETIO_REFUSED, refusal(remote::write(peer, handle, 0, source.span(0, 3))));
    GIVES(NETIO_REFUSED, refusal(remote::read(peer, handle, 1, netio::Region(8))));
    GIVES(NETIO_INVALID_INPUT, refusal(remote::read(peer, handle, 0, netio::Region(8), 7, SIZE_MAX)));
    THROWS(NETIO_INVALID_INPUT, remote::RegionHandle::parse("not a handle"sv));
    THROWS(NETIO_INVALID_INPUT, (void)remote::write(peer, netio_region_handle{}, 0, source.span(0, 3)));
    THROWS(NETIO_INVALID_INPUT, remote::Exposed(reactor, netio::Region(8), netio_access(0)));
    netio::Ring ring(netio::Region(8));
    ring.fill(6);
    ring.advance(6);
    ring.fill(4);
    THROWS(NETIO_INVALID_INPUT, (void)remote::write(peer, handle, 0, ring.span(4)));

    const netio::Event read = remote::read(peer, handle, 0, netio::Region(8)).recv(patience);
    EXPECT(netio::Bytes(remote::take_region(read)).text() == "constant");
}

void test_remote(const std::string &url) {
    a_holder_writes_and_reads_until_the_region_is_revoked(url);
    a_wrong_operation_changes_nothing(url);
}
