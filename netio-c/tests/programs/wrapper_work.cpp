#include <atomic>
#include <thread>

#include "wrapper.hpp"

using netio::Options;

static void items_are_settled_in_any_order(const std::string &url) {
    std::promise<netio::Event> failed;
    std::atomic<int> keys = 0, joined = 0, runs = 0, ends = 0;
    const netio::Region region = region_of("lent");
    const auto reactor = start();
    const auto on_event = [&](const netio::Event &event) {
        if (event->kind == NETIO_EVENT_FAILED) failed.set_value(event);
        if (event->kind == NETIO_EVENT_RETURNED && event->delivered) keys += int(event->key);
        joined += event->kind == NETIO_EVENT_CONNECTED && event.peer().name() == "farm 1";
        runs += event->kind == NETIO_EVENT_END_OF_RUN && event->run == 9;
        ends += event->kind == NETIO_EVENT_ENDED;
    };
    netio::Dispatcher dispatcher(reactor, url, on_event, Options().set("attempts", "2"));
    const auto ledger = dispatcher.ledger();
    dispatcher.begin_run(9, "begin"sv);
    uint64_t id = 0;
    EXPECT(dispatcher.offer({10, 3}, "poison"sv, patience) == 0);
    OK(dispatcher.try_offer(11, "good"sv, id));
    EXPECT(id == 1 && dispatcher.offer(12, "better"sv, patience) == 2);
    dispatcher.flush();
    EXPECT(dispatcher.counts().unsettled == 3);

    const netio::Worker worker(reactor, dispatcher.address(), 8, Options().set("name", "farm 1"));
    dispatcher.wait_workers(1, patience);
    const netio::Event begin = watch_for(worker, NETIO_EVENT_BEGIN_OF_RUN);
    EXPECT(begin->run == 9 && begin.info().text() == "begin");
    THROWS(NETIO_INVALID_INPUT, begin.done());
    // The first item is dropped unsettled, on both its attempts.
    for (size_t taken = 0, repeats = 0; taken < 4;) {
        const netio::Event items = next(worker, NETIO_EVENT_ITEMS);
        for (size_t index = items.size(); index-- > 0;) {
            EXPECT(items[index].tag == 10 + items->id + index);
            if (text(items[index]) == "poison") continue;
            std::thread([&] { items.done(index); }).join();
            THROWS(NETIO_INVALID_INPUT, items.fail(index));
        }
        THROWS(NETIO_INVALID_INPUT, items.done(items.size()));
        taken += items.size();
        repeats += items->is_repeat;
        EXPECT(taken < 4 || repeats == 1);
    }
    const netio::Event poison = within_patience(failed);
    EXPECT(poison->id == 0 && poison->cause == NETIO_CAUSE_REJECTED);
    EXPECT(text(poison[0]) == "poison" && poison[0].tag == 10 && poison[0].status == 3);

    dispatcher.offer_spans(0, "h"sv, {region.span(0, 4)}, 1, patience);
    OK(dispatcher.try_offer_spans(0, "h"sv, {region.span(0, 4)}, 2, id));
    dispatcher.end_run("end"sv);
    for (size_t taken = 0; taken < 2;) {
        const netio::Event items = next(worker, NETIO_EVENT_ITEMS);
        EXPECT(text(items[0]) == "hlent");
        items.done();
        taken += items.size();
    }
    EXPECT(next(worker, NETIO_EVENT_END_OF_RUN).info().text() == "end");
    EXPECT(dispatcher.wait_settled(patience).done == 4);
    const auto counts = dispatcher.close(patience);
    EXPECT(counts.offered == 5 && counts.failed == 1 && counts.repeated == 1);
    EXPECT(next(worker, NETIO_EVENT_CLOSED)->totals->received == 6);

    netio::Report report(reactor);
    const size_t plain = reactor.metrics().size();
    ledger.add_to(report);
    EXPECT(report.render().size() > plain && ledger.counts().done == 4);
    netio_source_counts other;
    GIVES(NETIO_INVALID_INPUT, netio_ledger_get_source_counts(ledger.get(), &other, sizeof other));
    reactor.shutdown(patience);
    EXPECT(keys == 3 && joined == 1 && runs == 1 && ends == 1 && worker.is_finished());
}

static void a_lost_workers_item_goes_to_another(const std::string &url) {
    const auto reactor = start();
    netio::Dispatcher dispatcher(reactor, url);
    dispatcher.offer(0, "frame"sv, patience);
    const auto doomed = start();
    const netio::Worker first(doomed, dispatcher.address(), 1);
    const netio::Event held = next(first, NETIO_EVENT_ITEMS);
    netio_reactor_shutdown(doomed.get(), NETIO_SECOND / 4);

    const netio::Worker second(reactor, dispatcher.address(), 4, Options().set("singly", "true"));
    const netio::Event again = next(second, NETIO_EVENT_ITEMS);
    EXPECT(again->is_repeat && !held->is_repeat && again->id == held->id && text(again[0]) == "frame");
    again.done();
    second.close(patience);
    EXPECT(dispatcher.close(patience).done == 1);
}

static void events_are_built_from_their_sources(const std::string &url) {
    std::atomic<int> sources = 0, left = 0, keys = 0, ends = 0;
    const netio::Region region = region_of("lent");
    const auto reactor = start();
    const auto on_event = [&](const netio::Event &event) {
        if (event->kind == NETIO_EVENT_SOURCE_JOINED) sources += 1 << event->source;
        if (event->kind == NETIO_EVENT_RETURNED && event->delivered) keys += int(event->key);
        left += event->kind == NETIO_EVENT_SOURCE_LEFT && event->error == NETIO_OK;
        ends += event->kind == NETIO_EVENT_ENDED && event->error == NETIO_OK;
    };
    const netio::Coordinator coordinator(reactor, url, 2, on_event, Options().set("timeout", "60s"));
    const netio::Builder builder(reactor, coordinator.address(), Options().set("timeout", "60s"));
    coordinator.wait_builders(1, patience);
    netio::Source copied(reactor, url, coordinator.address(), 0, Options().set("memory", "1MiB"));
    netio::Source lent(reactor, url, coordinator.address(), 1, on_event);
    copied.add({1000, 5}, "copy"sv, patience);
    GIVES(NETIO_INVALID_INPUT, copied.try_add(1000, {}));
    copied.skip_to(2000);
    copied.flush();
    lent.add_spans(1000, "h"sv, {region.span(0, 4)}, 1, patience);
    OK(lent.try_add_spans(1500, {}, {region.span(0, 4)}, 2));
    lent.start_close(patience);

    for (int done = 0; done < 2;) {
        const netio::Event event = watch_for(builder, NETIO_EVENT_BUILT);
        EXPECT(event->source_count == 2 && event->missing_count == 0);
        if (event->id == 1000) {
            EXPECT(event.size() == 2 && text(event[0]) == "copy" && event[0].status == 5);
            EXPECT(event[1].tag == 1 && text(event[1]) == "hlent");
        } else {
            EXPECT(event->id == 1500 && event.size() == 1 && event[0].tag == 1);
        }
        const bool retries = event->id == 1500 && !event->is_repeat;
        retries ? event.fail() : event.done();
        done += !retries;
    }
    EXPECT(copied.close(patience).released == 1 && lent.close(patience).released == 2);
    next(builder, NETIO_EVENT_END_OF_RUN);
    const auto counts = coordinator.close(patience);
    EXPECT(counts.complete == 2 && counts.fragments == 3 && counts.repeated == 1);
    EXPECT(coordinator.ledger().counts().events == 2 && lent.ledger().counts().added == 2);
    reactor.shutdown(patience);
    EXPECT(sources == 3 && left == 2 && keys == 3 && ends == 2);
}

static void a_silent_source_is_named(const std::string &url) {
    std::atomic<int> silent = 0;
    const auto reactor = start();
    const auto on_event = [&](const netio::Event &event) {
        if (event->kind == NETIO_EVENT_SOURCE_SILENT) silent |= 1 << event->source;
    };
    const netio::Coordinator coordinator(reactor, url, 2, on_event, Options().set("timeout", "50ms"));
    netio::Source source(reactor, url, coordinator.address(), 0);
    source.add(7, "alone"sv, patience);
    source.start_close(patience);
    const netio::Builder builder(reactor, coordinator.address(), Options().set("timeout", "60s"));
    const netio::Event event = next(builder, NETIO_EVENT_BUILT);
    EXPECT(event.size() == 1 && event->missing_count == 1 && event->missing[0] == 1);
    event.done();
    builder.close(patience);
    source.close(patience);
    EXPECT(coordinator.counts().incomplete == 1);
    coordinator.start_close(0s);
    netio_reactor_shutdown(reactor.get(), PATIENCE);
    EXPECT(silent & 2);
}

static void every_role_checks_its_link_settings(const std::string &url) {
    const auto reactor = start();
    const netio::Coordinator coordinator(reactor, url, 1);
    const std::string there = coordinator.address();
    Options wrong;
    wrong.set("page_size", "1MiB");
    const auto refused = [](auto open) {
        FAILS(NETIO_INVALID_CONFIG, "the reactor's pages", thrown(open));
    };
    refused([&] { netio::Dispatcher(reactor, url, wrong); });
    refused([&] { netio::Worker(reactor, there, 1, wrong); });
    refused([&] { netio::Coordinator(reactor, url, 1, wrong); });
    refused([&] { netio::Source(reactor, url, there, 0, wrong); });
    refused([&] { netio::Builder(reactor, there, wrong); });
    coordinator.start_close(0s);
}

static void room_and_closes_are_watched_through_an_inbox(const std::string &url) {
    const auto reactor = start();
    const netio::Inbox inbox(reactor);
    netio::Dispatcher dispatcher(reactor, url, inbox, Options().set("memory", "1"));
    uint64_t id = 0;
    OK(dispatcher.try_offer(0, "first"sv, id));
    GIVES(NETIO_FULL, dispatcher.try_offer(0, "second"sv, id));
    const netio::Worker worker(reactor, dispatcher.address(), 1);
    watch_for(worker, NETIO_EVENT_ITEMS).done();
    watch_for(inbox, NETIO_EVENT_WRITABLE);
    dispatcher.start_close(patience);
    watch_for(inbox, NETIO_EVENT_ENDED);

    const netio::Inbox of_source(reactor);
    const netio::Coordinator coordinator(reactor, url, 1, inbox);
    netio::Source source(reactor, url, coordinator.address(), 0, of_source);
    watch_for(inbox, NETIO_EVENT_SOURCE_JOINED);
    source.start_close(patience);
    watch_for(of_source, NETIO_EVENT_ENDED).check();
    watch_for(inbox, NETIO_EVENT_ENDED);

    netio::Publisher publisher(reactor, url, inbox);
    const netio::Subscriber subscriber(reactor, NETIO_LOSSLESS);
    subscriber.subscribe(publisher.address(), 7);
    watch_for(inbox, NETIO_EVENT_SUBSCRIBED);
    const std::string page(16 << 10, 'x');
    size_t published = 0;
    while (publisher.try_publish(7, page) == NETIO_OK) published++;
    for (size_t taken = 0; taken < published;) taken += next(subscriber, NETIO_EVENT_PAGE).size();
    watch_for(inbox, NETIO_EVENT_WRITABLE);
    publisher.start_close(patience);
    watch_for(inbox, NETIO_EVENT_CLOSED);

    const auto server = netio::rpc::serve(reactor, url, [](netio::rpc::Call &call) { call.reply({}); });
    const netio::rpc::Client client(reactor, server.address(), 1, inbox);
    watch_for(inbox, NETIO_EVENT_CONNECTED);
}

void test_work(const std::string &url) {
    items_are_settled_in_any_order(url);
    a_lost_workers_item_goes_to_another(url);
    events_are_built_from_their_sources(url);
    a_silent_source_is_named(url);
    every_role_checks_its_link_settings(url);
    room_and_closes_are_watched_through_an_inbox(url);
}
