// Publishing and subscribing by tag.
#pragma once

#include <algorithm>

#include "endpoints.hpp"

namespace netio {

// Tags to subscribe to, as in 7, {1, 5, 9}, "1,5-9" or Tags().add(1).add(5, 9).
class Tags {
public:
    Tags() = default;
    Tags(uint64_t tag) { add(tag); }
    Tags(std::initializer_list<uint64_t> tags) {
        for (const uint64_t tag : tags) add(tag);
    }
    // "all", or a list such as "1,5-9,0x1f". It is a template so that the tag 0 is not taken for a
    // null pointer.
    template <class Text,
              class = std::enable_if_t<std::is_convertible_v<const Text &, std::string_view>>>
    Tags(const Text &list) {
        const std::string text(std::string_view{list});
        ranges_.resize(1 + static_cast<size_t>(std::count(text.begin(), text.end(), ',')));
        ranges_.resize(
            detail::result<size_t>(netio_tags_parse, text.c_str(), ranges_.data(), ranges_.size()));
    }
    static Tags all() { return Tags().add(0, UINT64_MAX); }

    Tags &add(uint64_t tag) { return add(tag, tag); }
    // Both ends are included.
    Tags &add(uint64_t first, uint64_t last) {
        ranges_.push_back({first, last});
        return *this;
    }

    const std::vector<netio_tag_range> &ranges() const noexcept { return ranges_; }

private:
    std::vector<netio_tag_range> ranges_;
};

class Publisher : public detail::Handle<netio_publisher, netio_publisher_free> {
public:
    Publisher(const Reactor &reactor, const std::string &url)
        : Handle(detail::result<netio_publisher *>(netio_publisher_open, reactor.get(), url.c_str(),
                                                   nullptr)) {}

    // `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Publisher(const Reactor &reactor, const std::string &url, F on_event)
        : Handle(detail::open_with_handler<netio_publisher>(
              netio_publisher_open, std::move(on_event), reactor.get(), url.c_str())) {}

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
    [[nodiscard]] Status try_end_run(uint64_t run) noexcept {
        return netio_publisher_try_end_run(get(), run);
    }
    void end_run(uint64_t run, Duration timeout) {
        check(netio_publisher_end_run(get(), run, timeout.ns));
    }
    void start_close(Duration timeout) { check(netio_publisher_start_close(get(), timeout.ns)); }
    void close(Duration timeout) { check(netio_publisher_close(get(), timeout.ns)); }

private:
    static bool wanted(Status status) {
        if (status != NETIO_NO_SUBSCRIBERS) check(status);
        return status == NETIO_OK;
    }
};

class Subscriber : public detail::Handle<netio_subscriber, netio_subscriber_free> {
public:
    Subscriber(const Reactor &reactor, netio_mode mode)
        : Handle(detail::result<netio_subscriber *>(netio_subscriber_new, reactor.get(), mode)) {}

    // `on_event` takes a `const Event &`, in place of try_recv, recv and fd.
    template <class F, class = detail::if_handler<F>>
    Subscriber(const Reactor &reactor, netio_mode mode, F on_event)
        : Handle(open(reactor, mode, detail::handler(std::move(on_event)))) {}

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

private:
    static netio_subscriber *open(const Reactor &reactor, netio_mode mode,
                                  const netio_handler &handler) {
        return detail::result<netio_subscriber *>(netio_subscriber_with_handler, reactor.get(), mode,
                                                  &handler);
    }
};

}  // namespace netio
