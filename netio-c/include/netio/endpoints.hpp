// Listeners, receivers and senders.
#pragma once

#include "memory.hpp"

namespace netio {

class Inbox : public detail::Handle<netio_inbox, netio_inbox_free> {
public:
    explicit Inbox(const Reactor &reactor)
        : Handle(detail::result<netio_inbox *>(netio_inbox_new, reactor.get())) {}

    std::optional<Event> try_recv() const {
        return detail::event_if_any(netio_inbox_try_recv, get());
    }
    Event recv(Duration timeout) const {
        return detail::event(netio_inbox_recv, get(), timeout.ns);
    }
    int fd() const { return detail::result<int>(netio_inbox_fd, get()); }
};

namespace detail {

template <class T, class Call>
T *open(Call call, const Reactor &reactor, const std::string &url, const Options &options,
        const netio_handler &handler) {
    return result<T *>(call, reactor.get(), url.c_str(), options.get(), &handler);
}

inline netio_handler feed(const Inbox &inbox) noexcept {
    return {nullptr, nullptr, nullptr, inbox.get()};
}

// Calls `open` with a pointer to the handler that fills `inbox`.
template <class T, class Call, class... Arguments>
T *open_with_inbox(Call open, const Inbox &inbox, Arguments... arguments) {
    const netio_handler made = feed(inbox);
    return result<T *>(open, arguments..., &made);
}

}  // namespace detail

class Listener : public detail::Handle<netio_listener, netio_listener_free> {
public:
    explicit Listener(netio_listener *owned) noexcept : Handle(owned) {}

    // `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Listener(const Reactor &reactor, const std::string &url, F on_event, const Options &options = {})
        : Handle(detail::open<netio_listener>(netio_listen_with, reactor, url, options,
                                              detail::handler(std::move(on_event)))) {}

    Listener(const Reactor &reactor, const std::string &url, const Inbox &inbox,
             const Options &options = {})
        : Handle(detail::open<netio_listener>(netio_listen_with, reactor, url, options,
                                              detail::feed(inbox))) {}

    std::string address() const { return detail::string(netio_listener_address, get()); }
    void start_close(Duration timeout) const {
        check(netio_listener_start_close(get(), timeout.ns));
    }
    void close(Duration timeout) const { check(netio_listener_close(get(), timeout.ns)); }
};

class Receiver : public detail::Handle<netio_receiver, netio_receiver_free> {
public:
    Receiver(const Reactor &reactor, const std::string &url, const Options &options = {})
        : Handle(detail::result<netio_receiver *>(netio_receiver_open_with, reactor.get(),
                                                  url.c_str(), options.get())) {}

    std::string address() const { return detail::string(netio_listener_address, listener()); }
    std::optional<Event> try_recv() const {
        return detail::event_if_any(netio_receiver_try_recv, get());
    }
    Event recv(Duration timeout) const {
        return detail::event(netio_receiver_recv, get(), timeout.ns);
    }
    int fd() const { return detail::result<int>(netio_receiver_fd, get()); }
    bool is_finished() const { return detail::result<bool>(netio_receiver_is_finished, get()); }
    void start_close(Duration timeout) const {
        check(netio_listener_start_close(listener(), timeout.ns));
    }
    void close(Duration timeout) const { check(netio_listener_close(listener(), timeout.ns)); }

private:
    const netio_listener *listener() const {
        return detail::result<const netio_listener *>(netio_receiver_listener, get());
    }
};

// Space for one message, or a refusal. Destroying it without a commit gives the space back. It
// must not outlive its sender.
class [[nodiscard]] Reservation {
public:
    Reservation(const Reservation &) = delete;
    Reservation &operator=(const Reservation &) = delete;
    ~Reservation() {
        if (sender_) netio_sender_cancel(sender_);
    }

    explicit operator bool() const noexcept { return status_ == NETIO_OK; }
    Status status() const noexcept { return status_; }
    void *data() const noexcept { return data_; }
    size_t size() const noexcept { return size_; }

    void commit(Label label) { commit(label, size_); }

    // Sends only the first `size` bytes.
    void commit(Label label, size_t size) {
        if (!sender_) throw Error(NETIO_INVALID_INPUT, "the reservation is not open");
        check(netio_sender_commit(sender_, label.tag, label.status, size));
        sender_ = nullptr;
    }

private:
    friend class Sender;
    Reservation(netio_sender *sender, Status status, void *data, size_t size) noexcept
        : sender_(data ? sender : nullptr), status_(status), data_(data), size_(data ? size : 0) {}

    netio_sender *sender_;
    Status status_;
    void *data_;
    size_t size_;
};

class Sender : public detail::Handle<netio_sender, netio_sender_free> {
public:
    // A link that only sends, and has no events.
    Sender(const Reactor &reactor, const std::string &url, const Options &options = {})
        : Handle(detail::result<netio_sender *>(netio_sender_open_with, reactor.get(),
                                                url.c_str(), options.get())) {}

    // A two-way link. `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Sender(const Reactor &reactor, const std::string &url, F on_event, const Options &options = {})
        : Handle(detail::open<netio_sender>(netio_connect_with, reactor, url, options,
                                            detail::handler(std::move(on_event)))) {}

    Sender(const Reactor &reactor, const std::string &url, const Inbox &inbox,
           const Options &options = {})
        : Handle(detail::open<netio_sender>(netio_connect_with, reactor, url, options,
                                            detail::feed(inbox))) {}

    // Another sender on a link that exists: to reply, or for another thread.
    explicit Sender(const Peer &peer)
        : Handle(detail::result<netio_sender *>(netio_peer_sender, peer.get())) {}

    Peer peer() const { return Peer(detail::result<const netio_peer *>(netio_sender_peer, get())); }

    [[nodiscard]] Status try_send(Label label, Bytes data) noexcept {
        return netio_try_send(get(), label.tag, label.status, data.data, data.size);
    }
    void send(Label label, Bytes data, Duration timeout) {
        check(netio_send(get(), label.tag, label.status, data.data, data.size, timeout.ns));
    }

    [[nodiscard]] Status try_send_spans(Label label, Bytes header, List<Span> spans,
                                        uint64_t key) noexcept {
        return netio_try_send_spans(get(), label.tag, label.status, header.data, header.size,
                                    spans.data(), spans.size(), key);
    }
    void send_spans(Label label, Bytes header, List<Span> spans, uint64_t key, Duration timeout) {
        check(netio_send_spans(get(), label.tag, label.status, header.data, header.size,
                               spans.data(), spans.size(), key, timeout.ns));
    }

    Reservation try_reserve(size_t size) noexcept {
        void *data = nullptr;
        const Status status = netio_sender_try_reserve(get(), size, &data);
        return {get(), status, data, size};
    }
    Reservation try_reserve_page() noexcept {
        void *data = nullptr;
        size_t size = 0;
        const Status status = netio_sender_try_reserve_page(get(), &size, &data);
        return {get(), status, data, size};
    }

    Room room() { return detail::sized<Room>(netio_sender_get_room, get()); }
    void wait_writable(Duration timeout) { check(netio_sender_wait_writable(get(), timeout.ns)); }
    void flush() { check(netio_sender_flush(get())); }

    // Throws unless everything was delivered. peer().totals() then still has the counts.
    Totals close(Duration timeout) {
        check(netio_sender_close(get(), timeout.ns));
        return peer().totals();
    }
};

}  // namespace netio
