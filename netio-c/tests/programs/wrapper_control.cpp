#include <unistd.h>

#include <mutex>
#include <thread>

#include "wrapper.hpp"

using netio::Options;

static bool is_range(const netio::Tags &tags, uint64_t first, uint64_t last) {
    const auto &ranges = tags.ranges();
    return ranges.size() == 1 && ranges[0].first == first && ranges[0].last == last;
}

static void publishers_are_found_in(const netio::Directory &directory, const std::string &url) {
    const auto reactor = start();
    netio::Publisher publisher(reactor, url, Options().set("name", "crate 7"));
    publisher.announce(directory, "0-47");
    const auto entries = directory.list();
    EXPECT(entries.size() == 1 && entries[0].address == publisher.address());
    EXPECT(entries[0].name == "crate 7" && is_range(entries[0].tags, 0, 47));

    const netio::Subscriber subscriber(reactor, NETIO_LOSSLESS);
    subscriber.subscribe_in(directory, "40-49");
    subscriber.wait_confirmed(patience);
    const netio::Event found = next(subscriber, NETIO_EVENT_FOUND);
    EXPECT(found->address == publisher.address() && found->name == "crate 7"sv);
    EXPECT(is_range(netio::Tags::of(found->tags, found->tag_range_count), 40, 47));
    EXPECT(is_range(subscriber.unoffered(), 48, 49));
    FAILS(NETIO_TIMED_OUT, "48-49", netio_subscriber_wait_offered(subscriber.get(), 0));
    EXPECT(subscriber.publishers() == std::vector{netio::Address(publisher.address())});
    publisher.publish(40, "fragment"sv, patience);
    EXPECT(text(next(subscriber, NETIO_EVENT_PAGE)[0]) == "fragment");

    publisher.announce(directory, "0-49", publisher.address());
    subscriber.wait_offered(patience);
    std::thread closing([&] { publisher.close(patience); });
    EXPECT(next(subscriber, NETIO_EVENT_WITHDRAWN)->address == entries[0].address);
    closing.join();
    EXPECT(directory.list().empty());
}

// A directory of the program's own, with room for one entry.
struct Service {
    std::mutex lock;
    std::optional<netio::Entry> entry;
    bool is_down = false;
    std::promise<void> released;
};

static netio::Directory directory_of(Service &own) {
    const auto announce = [](void *user, const netio_entry *entry, uint64_t *lease_ns) {
        Service &service = *static_cast<Service *>(user);
        const std::lock_guard locked(service.lock);
        service.entry.emplace(entry);
        *lease_ns = PATIENCE;
        return true;
    };
    const auto withdraw = [](void *user, const netio_entry *) {
        Service &service = *static_cast<Service *>(user);
        const std::lock_guard locked(service.lock);
        service.entry.reset();
        return true;
    };
    const auto list = [](void *user, netio_entry_fn add, void *listing) {
        Service &service = *static_cast<Service *>(user);
        const std::lock_guard locked(service.lock);
        if (const auto &it = service.entry) {
            const auto &tags = it->tags.ranges();
            const netio_entry entry = {it->address.c_str(), it->name.c_str(), tags.data(), tags.size()};
            add(listing, &entry);
        }
        return !service.is_down;
    };
    const auto release = [](void *user) { static_cast<Service *>(user)->released.set_value(); };
    netio_directory *made;
    OK(netio_directory_new(announce, withdraw, list, &own, release, &made));
    return netio::Directory(made);
}

static void a_program_can_be_its_own_directory(const std::string &url) {
    Service service, faulty;
    publishers_are_found_in(directory_of(service), url);
    within_patience(service.released);

    const netio::Directory directory = directory_of(faulty);
    const netio_entry nowhere = {"no address", "", nullptr, 0};
    faulty.entry.emplace(&nowhere);
    FAILS(NETIO_INVALID_INPUT, "bad entry", thrown([&] { directory.list(); }));
    faulty.is_down = true;
    THROWS(NETIO_UNAVAILABLE, directory.list());
}

static void a_run_waits_for_its_handler_and_names_it(const std::string &url) {
    std::promise<std::string> low;
    std::promise<void> restored;
    std::promise<uint64_t> held_up;
    const auto reactor = start();
    netio::Publisher publisher(reactor, url, [&, changes = 0](const netio::Event &event) mutable {
        if (event->kind == NETIO_EVENT_ROOM_LOW && changes++ == 0) low.set_value(event.peer().name());
        if (event->kind == NETIO_EVENT_ROOM_RESTORED && changes++ == 1) restored.set_value();
        if (event->kind == NETIO_EVENT_LOST) held_up.set_value(event->held_up_ns);
    });
    const netio::Observer observer = publisher.observer();
    publisher.require("5-6");
    publisher.set_room_threshold(1, 3);
    GIVES(NETIO_NOT_CONNECTED, publisher.try_publish(5, {}));
    THROWS(NETIO_TIMED_OUT, publisher.wait_required(1ms));
    EXPECT(is_range(observer.missing_tags(), 5, 6) && publisher.room().buffers == SIZE_MAX);

    const netio::Subscriber stalled(reactor, NETIO_LOSSLESS, Options().set("name", "disk 3"));
    stalled.subscribe(publisher.address(), "5-6");
    publisher.wait_required(patience);
    EXPECT(observer.missing_tags().ranges().empty() && observer.status().waited_for_tags_ns > 0);
    EXPECT(publisher.room().buffers == 4 && !observer.subscribers().at(0).holding_up);
    while (publisher.try_publish(5, std::string(16'000, 'x')) == NETIO_OK) continue;
    EXPECT(within_patience(low) == "disk 3");
    const auto culprit = observer.subscribers().at(0);
    EXPECT(culprit.peer.name() == "disk 3" && culprit.mode == NETIO_LOSSLESS && culprit.holding_up);
    netio::Report report(reactor);
    observer.add_to(report);
    EXPECT(report.render().find("netio_publisher_missing_tags") != std::string::npos);
    THROWS(NETIO_INVALID_INPUT, report.render());

    const netio::Subscriber successor(reactor, NETIO_LOSSLESS,
                                      Options().set("name", "disk 3").set("replace", "true"));
    successor.subscribe(publisher.address(), "5-6");
    EXPECT(within_patience(held_up) >= uint64_t(culprit.held_up.count()) && culprit.held_up > 0ns);
    within_patience(restored);
}

static void runs_begin_and_abort_and_threads_share_them(const std::string &url) {
    const auto reactor = start();
    netio::Publisher publisher(reactor, url);
    OK(publisher.try_begin_run(1, "cosmics"sv));
    EXPECT(publisher.observer().status().in_run && publisher.observer().status().run == 1);
    const netio::Subscriber subscriber(reactor, NETIO_LOSSLESS);
    subscriber.subscribe(publisher.address(), "all");
    subscriber.wait_confirmed(patience);
    const netio::Event late = next(subscriber, NETIO_EVENT_BEGIN_OF_RUN);
    EXPECT(late->run == 1 && late->late && late.info().text() == "cosmics");
    publisher.abort_run(1, "magnet trip", patience);
    EXPECT(next(subscriber, NETIO_EVENT_END_OF_RUN)->aborted == "magnet trip"sv);

    THROWS(NETIO_TOO_LARGE, publisher.begin_run(2, std::string(401, 'x'), patience));
    publisher.begin_run(2, {}, patience);
    const auto publish = [](netio::Publisher own, uint8_t thread) {
        for (uint64_t tag = 0; tag < 50; tag++) own.publish({tag, thread}, "x"sv, patience);
    };
    std::thread other(publish, publisher.clone(), 1);
    publish(publisher.clone(), 0);
    EXPECT(!next(subscriber, NETIO_EVENT_BEGIN_OF_RUN)->late);
    for (uint64_t expected[2] = {}; expected[0] + expected[1] < 100;) {
        for (const auto &message : next(subscriber, NETIO_EVENT_PAGE)) {
            EXPECT(message.tag == expected[message.status]++);
        }
    }
    other.join();
    publisher.end_run(2, patience);
    EXPECT(!next(subscriber, NETIO_EVENT_END_OF_RUN)->aborted);
    OK(publisher.try_abort_run(3, "\xff"));
    EXPECT(next(subscriber, NETIO_EVENT_END_OF_RUN)->aborted && !publisher.observer().status().in_run);
}

static void a_display_gets_the_latest_message(const std::string &url) {
    const auto reactor = start();
    netio::Publisher publisher(reactor, url);
    const netio::Subscriber display(reactor, NETIO_LATEST);
    display.subscribe(publisher.address(), 7);
    display.wait_confirmed(patience);
    EXPECT(publisher.observer().subscribers().at(0).mode == NETIO_LATEST);
    for (int count = 1; count <= 200; count++) OK(publisher.try_publish(7, std::to_string(count)));
    int shown = 1;
    while (text(next(display, NETIO_EVENT_PAGE)[0]) != "200") shown++;
    EXPECT(shown <= 2);
}

void test_control(const std::string &url) {
    char folder[] = "/tmp/netio-directory-XXXXXX";
    EXPECT(mkdtemp(folder));
    publishers_are_found_in(netio::Directory::folder(folder, 60s), url);
    a_program_can_be_its_own_directory(url);
    a_run_waits_for_its_handler_and_names_it(url);
    runs_begin_and_abort_and_threads_share_them(url);
    a_display_gets_the_latest_message(url);
    EXPECT(rmdir(folder) == 0);
}
