// Peers and events.
#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "base.hpp"

namespace netio {

using Message = netio_message;
using Room = netio_room;
using Span = netio_span;
using Totals = netio_totals;

// The other end of a link. Copies name the same link.
class Peer : public detail::Handle<netio_peer, netio_peer_free> {
public:
    explicit Peer(const netio_peer *borrowed)
        : Handle(detail::result<netio_peer *>(netio_peer_keep, borrowed)) {}
    Peer(const Peer &other) : Peer(other.get()) {}
    Peer(Peer &&) = default;
    Peer &operator=(const Peer &other) { return *this = Peer(other); }
    Peer &operator=(Peer &&) = default;

    uint64_t id() const { return detail::result<uint64_t>(netio_peer_id, get()); }
    std::string address() const { return detail::string(netio_peer_address, get()); }
    std::string name() const { return detail::string(netio_peer_name, get()); }
    Room room() const { return detail::sized<Room>(netio_peer_get_room, get()); }
    void set_room_threshold(size_t low, size_t high) const {
        check(netio_peer_set_room_threshold(get(), low, high));
    }
    Status status() const noexcept { return netio_peer_status(get()); }
    size_t max_message() const { return detail::result<size_t>(netio_peer_max_message, get()); }
    void wait_connected(Duration timeout) const {
        check(netio_peer_wait_connected(get(), timeout.ns));
    }
    void start_close(Duration timeout) const { check(netio_peer_start_close(get(), timeout.ns)); }

    // Throws unless everything was delivered. totals() then still has the counts.
    Totals close(Duration timeout) const {
        check(netio_peer_close(get(), timeout.ns));
        return totals();
    }

    Totals totals() const { return detail::sized<Totals>(netio_peer_get_totals, get()); }
    netio_peer_counters counters() const {
        return detail::sized<netio_peer_counters>(netio_peer_get_counters, get());
    }
    std::vector<netio_tag_counters> tag_counters() const;
};

// A parsed URL. Copies are cheap.
class Address : public detail::Handle<netio_address, netio_address_free> {
public:
    explicit Address(const std::string &url) : Address(netio_address_parse, url.c_str()) {}
    // As in Address(event->destination).
    explicit Address(const netio_address *borrowed) : Address(netio_address_keep, borrowed) {}
    static Address unresolved(const std::string &url) {
        return Address(netio_address_unresolved, url.c_str());
    }
    Address(const Address &other) : Address(other.get()) {}
    Address(Address &&) = default;
    Address &operator=(const Address &other) { return *this = Address(other); }
    Address &operator=(Address &&) = default;

    std::string url() const { return detail::string(netio_address_url, get()); }
    bool operator==(const Address &other) const {
        return detail::result<bool>(netio_address_equal, get(), other.get());
    }
    bool operator!=(const Address &other) const { return !(*this == other); }

private:
    template <class From>
    Address(Status (*make)(From, netio_address **), From from)
        : Handle(detail::result<netio_address *>(make, from)) {}
};

// Something that happened: `event->kind` and the other fields of netio_event, and a range of
// messages. A copy keeps the event and its page, and copies no data.
class Event : public detail::Handle<netio_event, netio_event_free> {
public:
    explicit Event(netio_event *owned) noexcept : Handle(owned) {}
    Event(const Event &other)
        : Handle(detail::result<netio_event *>(netio_event_keep, other.get())) {}
    Event(Event &&) = default;
    Event &operator=(const Event &other) { return *this = Event(other); }
    Event &operator=(Event &&) = default;

    const netio_event *operator->() const noexcept { return get(); }
    const Message *begin() const noexcept { return get() ? get()->messages : nullptr; }
    const Message *end() const noexcept { return begin() + size(); }
    size_t size() const noexcept { return get() ? get()->message_count : 0; }
    const Message &operator[](size_t index) const noexcept { return begin()[index]; }
    // A page's message, or part of it, for zero-copy sends that start while this event lives.
    Span span(size_t index) const { return span(index, 0, index < size() ? begin()[index].size : 0); }
    Span span(size_t index, size_t offset, size_t length) const {
        return detail::result<Span>(netio_event_span, get(), index, offset, length);
    }
    // What came with the marker of a run.
    Bytes info() const noexcept { return get() ? Bytes(get()->info, get()->info_size) : Bytes(); }
    Peer peer() const { return Peer(get() ? get()->peer : nullptr); }

    // These settle a worker's items, or one of them, or a built event. What has been settled must
    // not be read. What the last copy of an event leaves unsettled counts as failed.
    void done() const { netio::check(netio_event_settle(get(), true)); }
    void fail() const { netio::check(netio_event_settle(get(), false)); }
    void done(size_t index) const { netio::check(netio_event_settle_item(get(), index, true)); }
    void fail(size_t index) const { netio::check(netio_event_settle_item(get(), index, false)); }

    // Throws the event's error, if it has one.
    void check() const {
        if (get() && get()->error != NETIO_OK) {
            throw Error(get()->error, get()->error_message, get()->remote_code);
        }
    }
};

namespace detail {

template <class Call, class... Arguments>
Event event(Call call, Arguments... arguments) {
    return Event(result<netio_event *>(call, arguments...));
}

template <class Call, class... Arguments>
std::optional<Event> event_if_any(Call call, Arguments... arguments) {
    netio_event *taken = nullptr;
    const Status status = call(arguments..., &taken);
    if (status == NETIO_EMPTY) return std::nullopt;
    check(status);
    return Event(taken);
}

// What a netio_*_each_* call visits. An exception waits until the library has returned.
template <class Item, class Raw, class Call, class... Arguments>
std::vector<Item> list(Call call, Arguments... arguments) {
    struct List {
        std::vector<Item> items;
        std::exception_ptr failure;
    } found;
    const auto visit = [](void *user, const Raw *raw) noexcept {
        List &list = *static_cast<List *>(user);
        try {
            if constexpr (std::is_same_v<Item, Raw>) {
                list.items.push_back(*raw);
            } else {
                list.items.emplace_back(raw);
            }
        } catch (...) {
            list.failure = std::current_exception();
        }
    };
    check(call(arguments..., visit, &found));
    if (found.failure) std::rethrow_exception(found.failure);
    return std::move(found.items);
}

template <class F>
using if_handler = std::enable_if_t<std::is_invocable_v<F &, const Event &>>;

template <class F>
netio_handler handler(F on_event) {
    const auto call = [](void *user, const netio_event *borrowed) noexcept {
        Event event(const_cast<netio_event *>(borrowed));
        (*static_cast<F *>(user))(std::as_const(event));
        event.release();
    };
    return {call, share(std::move(on_event)), release<F>, nullptr};
}

// Calls `open` with a pointer to the handler for `on_event`.
template <class T, class Call, class F, class... Arguments>
T *open_with_handler(Call open, F on_event, Arguments... arguments) {
    const netio_handler made = handler(std::move(on_event));
    return result<T *>(open, arguments..., &made);
}

}  // namespace detail

inline std::vector<netio_tag_counters> Peer::tag_counters() const {
    return detail::list<netio_tag_counters, netio_tag_counters>(netio_peer_each_tag, get());
}

}  // namespace netio
