// Publishing and subscribing by tag.
#pragma once

#include "directory.hpp"
#include "endpoints.hpp"

namespace netio {

// One subscriber of a publisher, as netio_subscriber_status describes it.
struct SubscriberStatus {
    explicit SubscriberStatus(const netio_subscriber_status *from)
        : peer(from->peer), mode(from->mode), held_up(from->held_up_ns) {
        if (from->holding_up) holding_up.emplace(from->holding_up_ns);
    }

    Peer peer;
    netio_mode mode;
    std::chrono::nanoseconds held_up;
    std::optional<std::chrono::nanoseconds> holding_up;
};

// Reads a publisher's state on any thread.
class Observer : public detail::Handle<netio_observer, netio_observer_free> {
public:
    explicit Observer(netio_observer *owned) noexcept : Handle(owned) {}

    netio_publisher_status status() const {
        return detail::sized<netio_publisher_status>(netio_observer_get_status, get());
    }
    std::vector<SubscriberStatus> subscribers() const {
        return detail::list<SubscriberStatus, netio_subscriber_status>(
            netio_observer_each_subscriber, get());
    }
    Tags missing_tags() const { return detail::tags(netio_observer_each_missing, get()); }
    void add_to(Report &report) const { check(netio_report_add_publisher(report.get(), get())); }
};

class Publisher : public detail::Handle<netio_publisher, netio_publisher_free> {
public:
    Publisher(const Reactor &reactor, const std::string &url, const Options &options = {})
        : Handle(detail::result<netio_publisher *>(netio_publisher_open_with, reactor.get(),
                                                   url.c_str(), options.get(), nullptr)) {}

    // `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Publisher(const Reactor &reactor, const std::string &url, F on_event, const Options &options = {})
        : Handle(detail::open<netio_publisher>(netio_publisher_open_with, reactor, url, options,
                                               detail::handler(std::move(on_event)))) {}

    Publisher(const Reactor &reactor, const std::string &url, const Inbox &inbox,
              const Options &options = {})
        : Handle(detail::open<netio_publisher>(netio_publisher_open_with, reactor, url, options,
                                               detail::feed(inbox))) {}

    // Another handle, for another thread.
    Publisher clone() {
        return Publisher(detail::result<netio_publisher *>(netio_publisher_clone, get()));
    }
    Observer observer() {
        return Observer(detail::result<netio_observer *>(netio_publisher_observer, get()));
    }

    // With a `url`, subscribers are told that in place of address().
    void announce(const Directory &directory, const Tags &tags, const std::string &url = {}) {
        check(netio_publisher_announce(get(), directory.get(), url.empty() ? nullptr : url.c_str(),
                                       tags.ranges().data(), tags.ranges().size()));
    }
    void require(const Tags &tags) {
        check(netio_publisher_require(get(), tags.ranges().data(), tags.ranges().size()));
    }
    void wait_required(Duration timeout) { check(netio_publisher_wait_required(get(), timeout.ns)); }

    std::string address() const { return detail::string(netio_publisher_address, get()); }
    std::vector<Peer> subscribers() const {
        return detail::list<Peer, netio_peer>(netio_publisher_each_subscriber, get());
    }
    void wait_subscribers(size_t count, Duration timeout) const {
        check(netio_publisher_wait_subscribers(get(), count, timeout.ns));
    }

    [[nodiscard]] Status try_publish(Label label, Bytes data) noexcept {
        return netio_try_publish(get(), label.tag, label.status, data.data, data.size);
    }
    // False if nobody is subscribed to the tag.
    bool publish(Label label, Bytes data, Duration timeout) {
        return wanted(
            netio_publish(get(), label.tag, label.status, data.data, data.size, timeout.ns));
    }

    [[nodiscard]] Status try_publish_spans(Label label, Bytes header, List<Span> spans,
                                           uint64_t key) noexcept {
        return netio_try_publish_spans(get(), label.tag, label.status, header.data, header.size,
                                       spans.data(), spans.size(), key);
    }
    // False if nobody is subscribed to the tag. The key then does not come back.
    bool publish_spans(Label label, Bytes header, List<Span> spans, uint64_t key,
                       Duration timeout) {
        return wanted(netio_publish_spans(get(), label.tag, label.status, header.data, header.size,
                                          spans.data(), spans.size(), key, timeout.ns));
    }

    void wait_writable(Duration timeout) const {
        check(netio_publisher_wait_writable(get(), timeout.ns));
    }
    void flush() { check(netio_publisher_flush(get())); }
    Room room() { return detail::sized<Room>(netio_publisher_get_room, get()); }
    void set_room_threshold(size_t low, size_t high) {
        check(netio_publisher_set_room_threshold(get(), low, high));
    }

    [[nodiscard]] Status try_begin_run(uint64_t run, Bytes info) noexcept {
        return netio_publisher_try_begin_run(get(), run, info.data, info.size);
    }
    void begin_run(uint64_t run, Bytes info, Duration timeout) {
        check(netio_publisher_begin_run(get(), run, info.data, info.size, timeout.ns));
    }
    [[nodiscard]] Status try_abort_run(uint64_t run, const std::string &cause) noexcept {
        return netio_publisher_try_abort_run(get(), run, cause.c_str());
    }
    void abort_run(uint64_t run, const std::string &cause, Duration timeout) {
        check(netio_publisher_abort_run(get(), run, cause.c_str(), timeout.ns));
    }
    [[nodiscard]] Status try_end_run(uint64_t run) noexcept {
        return netio_publisher_try_end_run(get(), run);
    }
    void end_run(uint64_t run, Duration timeout) {
        check(netio_publisher_end_run(get(), run, timeout.ns));
    }
    void start_close(Duration timeout) { check(netio_publisher_start_close(get(), timeout.ns)); }
    void close(Duration timeout) { check(netio_publisher_close(get(), timeout.ns)); }

private:
    explicit Publisher(netio_publisher *owned) noexcept : Handle(owned) {}

    static bool wanted(Status status) {
        if (status != NETIO_NO_SUBSCRIBERS) check(status);
        return status == NETIO_OK;
    }
};

class Subscriber : public detail::Handle<netio_subscriber, netio_subscriber_free> {
public:
    Subscriber(const Reactor &reactor, netio_mode mode, const Options &options = {})
        : Handle(detail::result<netio_subscriber *>(netio_subscriber_open_with, reactor.get(), mode,
                                                    options.get(), nullptr)) {}

    // `on_event` takes a `const Event &`, in place of try_recv, recv and fd.
    template <class F, class = detail::if_handler<F>>
    Subscriber(const Reactor &reactor, netio_mode mode, F on_event, const Options &options = {})
        : Handle(detail::open_with_handler<netio_subscriber>(
              netio_subscriber_open_with, std::move(on_event), reactor.get(), mode, options.get())) {}

    void subscribe_in(const Directory &directory, const Tags &tags) const {
        check(netio_subscribe_in(get(), directory.get(), tags.ranges().data(), tags.ranges().size()));
    }
    Tags unoffered() const { return detail::tags(netio_subscriber_each_unoffered, get()); }
    void wait_offered(Duration timeout) const {
        check(netio_subscriber_wait_offered(get(), timeout.ns));
    }
    std::vector<Address> publishers() const {
        return detail::list<Address, netio_address>(netio_subscriber_each_publisher, get());
    }

    // These two return the request's number.
    uint64_t subscribe(const std::string &url, const Tags &tags) const {
        return detail::result<uint64_t>(netio_subscribe, get(), url.c_str(), tags.ranges().data(),
                                        tags.ranges().size());
    }
    uint64_t unsubscribe(const std::string &url, const Tags &tags) const {
        return detail::result<uint64_t>(netio_unsubscribe, get(), url.c_str(), tags.ranges().data(),
                                        tags.ranges().size());
    }

    void wait_confirmed(Duration timeout) const {
        check(netio_subscriber_wait_confirmed(get(), timeout.ns));
    }
    std::optional<Event> try_recv() const {
        return detail::event_if_any(netio_subscriber_try_recv, get());
    }
    Event recv(Duration timeout) const {
        return detail::event(netio_subscriber_recv, get(), timeout.ns);
    }
    // When it is readable, call try_recv until that gives nothing.
    int fd() const { return detail::result<int>(netio_subscriber_fd, get()); }
    bool is_finished() const { return detail::result<bool>(netio_subscriber_is_finished, get()); }
    void disconnect(const std::string &url, Duration timeout) const {
        check(netio_subscriber_disconnect(get(), url.c_str(), timeout.ns));
    }
    void start_close(Duration timeout) const {
        check(netio_subscriber_start_close(get(), timeout.ns));
    }
    // Throws unless every link ended cleanly, with all its pages taken.
    void close(Duration timeout) const { check(netio_subscriber_close(get(), timeout.ns)); }
};

}  // namespace netio
