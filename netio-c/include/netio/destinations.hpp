// Sending by address.
#pragma once

#include "endpoints.hpp"

namespace netio {

// One destination, kept so that a send needs no look-up. Each thread takes its own.
class Destination : public detail::Handle<netio_destination, netio_destination_free> {
public:
    explicit Destination(netio_destination *owned) noexcept : Handle(owned) {}

    Peer peer() {
        const std::unique_ptr<netio_peer, Status (*)(netio_peer *)> link(
            detail::result<netio_peer *>(netio_destination_peer, get()), netio_peer_free);
        return Peer(link.get());
    }

    [[nodiscard]] Status try_send(Label label, Bytes data) noexcept {
        return netio_destination_try_send(get(), label.tag, label.status, data.data, data.size);
    }
    void send(Label label, Bytes data, Duration timeout) {
        check(netio_destination_send(get(), label.tag, label.status, data.data, data.size,
                                     timeout.ns));
    }

    [[nodiscard]] Status try_send_spans(Label label, Bytes header, List<Span> spans,
                                        uint64_t key) noexcept {
        return netio_destination_try_send_spans(get(), label.tag, label.status, header.data,
                                                header.size, spans.data(), spans.size(), key);
    }
    void send_spans(Label label, Bytes header, List<Span> spans, uint64_t key, Duration timeout) {
        check(netio_destination_send_spans(get(), label.tag, label.status, header.data, header.size,
                                           spans.data(), spans.size(), key, timeout.ns));
    }

    void flush() { check(netio_destination_flush(get())); }
    Room room() { return detail::sized<Room>(netio_destination_get_room, get()); }
};

class Destinations : public detail::Handle<netio_destinations, netio_destinations_free> {
public:
    // The events wait for try_recv and recv.
    explicit Destinations(const Reactor &reactor)
        : Handle(detail::result<netio_destinations *>(netio_destinations_new, reactor.get(),
                                                      nullptr)) {}

    // `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Destinations(const Reactor &reactor, F on_event)
        : Handle(detail::open_with_handler<netio_destinations>(
              netio_destinations_new, std::move(on_event), reactor.get())) {}

    // For that callback: the table that its event came from.
    explicit Destinations(const Event &event)
        : Handle(detail::result<netio_destinations *>(netio_event_destinations, event.get())) {}

    void open(const Address &address, const Options &options = {}) const {
        check(netio_destinations_open(get(), address.get(), options.get()));
    }
    Destination keep(const Address &address) const {
        return Destination(
            detail::result<netio_destination *>(netio_destinations_get, get(), address.get()));
    }
    std::vector<Address> addresses() const {
        return detail::list<Address, netio_address>(netio_destinations_each_address, get());
    }

    [[nodiscard]] Status try_send(const Address &address, Label label, Bytes data) const noexcept {
        return netio_destinations_try_send(get(), address.get(), label.tag, label.status, data.data,
                                           data.size);
    }
    void send(const Address &address, Label label, Bytes data, Duration timeout) const {
        check(netio_destinations_send(get(), address.get(), label.tag, label.status, data.data,
                                      data.size, timeout.ns));
    }

    [[nodiscard]] Status try_send_spans(const Address &address, Label label, Bytes header,
                                        List<Span> spans, uint64_t key) const noexcept {
        return netio_destinations_try_send_spans(get(), address.get(), label.tag, label.status,
                                                 header.data, header.size, spans.data(),
                                                 spans.size(), key);
    }
    void send_spans(const Address &address, Label label, Bytes header, List<Span> spans,
                    uint64_t key, Duration timeout) const {
        check(netio_destinations_send_spans(get(), address.get(), label.tag, label.status,
                                            header.data, header.size, spans.data(), spans.size(),
                                            key, timeout.ns));
    }

    void flush(const Address &address) const {
        check(netio_destinations_flush(get(), address.get()));
    }
    Room room(const Address &address) const {
        return detail::sized<Room>(netio_destinations_get_room, get(), address.get());
    }
    void start_close(const Address &address, Duration timeout) const {
        check(netio_destinations_start_close(get(), address.get(), timeout.ns));
    }
    // Throws unless everything was delivered. The events then still have the counts.
    Totals close(const Address &address, Duration timeout) const {
        return detail::sized<Totals>(netio_destinations_close, get(), address.get(), timeout.ns);
    }

    std::optional<Event> try_recv() const {
        return detail::event_if_any(netio_destinations_try_recv, get());
    }
    Event recv(Duration timeout) const {
        return detail::event(netio_destinations_recv, get(), timeout.ns);
    }
    int fd() const { return detail::result<int>(netio_destinations_fd, get()); }
    bool is_finished() const { return detail::result<bool>(netio_destinations_is_finished, get()); }
};

}  // namespace netio
