// A full mesh of known members, which push messages to each other and share buffers.
#pragma once

#include "remote.hpp"

namespace netio::group {

// A group's id, which member we are, and every member's address, in order of rank.
struct Membership {
    uint64_t id;
    uint32_t rank;
    std::vector<std::string> urls;
};

// Another member's buffer, with all that remote::read and remote::write need.
struct Buffer {
    // From NETIO_EVENT_REGISTERED or NETIO_EVENT_UNREGISTERED.
    explicit Buffer(const Event &event) : Buffer(event.get()) {}
    explicit Buffer(const netio_event *event)
        : handle(handle_of(event)), owner(event->peer), id(event->buffer_id), rank(event->rank) {}

    remote::RegionHandle handle;
    Peer owner;
    uint64_t id;
    uint32_t rank;

private:
    static const netio_region_handle &handle_of(const netio_event *event) {
        if (!event || !event->handle) throw Error(NETIO_INVALID_INPUT, "the event has no buffer");
        return *event->handle;
    }
};

// Our place in a group. Destroying it leaves the group.
class Group : public detail::Handle<netio_group, netio_group_free> {
public:
    // The events wait for try_recv and recv.
    Group(const Reactor &reactor, const Membership &membership, const Options &options = {})
        : Handle(join(reactor, membership, options, std::nullopt)) {}

    // `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Group(const Reactor &reactor, const Membership &membership, F on_event,
          const Options &options = {})
        : Handle(join(reactor, membership, options, detail::handler(std::move(on_event)))) {}

    uint32_t rank() const { return detail::result<uint32_t>(netio_group_rank, get()); }
    uint32_t size() const { return detail::result<uint32_t>(netio_group_size, get()); }
    std::string address() const { return detail::string(netio_group_address, get()); }
    std::vector<uint32_t> members() const {
        std::vector<uint32_t> ranks(size());
        ranks.resize(detail::result<size_t>(netio_group_members, get(), ranks.data(), ranks.size()));
        return ranks;
    }
    // Throws NETIO_NOT_CONNECTED while that member is not here.
    Peer peer(uint32_t member) const {
        const std::unique_ptr<netio_peer, Status (*)(netio_peer *)> owned(
            detail::result<netio_peer *>(netio_group_peer, get(), member), netio_peer_free);
        return Peer(owned.get());
    }
    netio_traffic traffic(uint32_t member) const {
        netio_traffic out{};
        check(netio_group_get_traffic(get(), member, &out, sizeof out));
        return out;
    }
    void wait_complete(Duration timeout) const {
        check(netio_group_wait_complete(get(), timeout.ns));
    }

    [[nodiscard]] Status try_push(uint32_t member, Label label, Bytes data) const noexcept {
        return netio_group_try_push(get(), member, label.tag, label.status, data.data, data.size);
    }
    void push(uint32_t member, Label label, Bytes data, Duration timeout) const {
        check(netio_group_push(get(), member, label.tag, label.status, data.data, data.size,
                               timeout.ns));
    }
    [[nodiscard]] Status try_broadcast(Label label, Bytes data,
                                       size_t *reached = nullptr) const noexcept {
        return netio_group_try_broadcast(get(), label.tag, label.status, data.data, data.size,
                                         reached);
    }
    // Returns how many members get it.
    size_t broadcast(Label label, Bytes data, Duration timeout) const {
        return detail::result<size_t>(netio_group_broadcast, get(), label.tag, label.status,
                                      data.data, data.size, timeout.ns);
    }
    void flush() const { check(netio_group_flush(get())); }

    std::optional<Event> try_recv() const {
        return detail::event_if_any(netio_group_try_recv, get());
    }
    Event recv(Duration timeout) const { return detail::event(netio_group_recv, get(), timeout.ns); }
    int fd() const { return detail::result<int>(netio_group_fd, get()); }
    bool is_finished() const { return detail::result<bool>(netio_group_is_finished, get()); }

    // Revoking or destroying `exposed` withdraws the buffer.
    void register_buffer(uint64_t id, remote::Exposed &exposed) const {
        check(netio_group_register(get(), id, exposed.get()));
    }
    // The handle of a member's buffer, if we have heard of it. Use it with peer(member).
    std::optional<remote::RegionHandle> buffer(uint32_t member, uint64_t id) const {
        netio_region_handle handle{};
        const Status status = netio_group_buffer(get(), member, id, &handle);
        if (status == NETIO_EMPTY) return std::nullopt;
        check(status);
        return handle;
    }
    std::vector<Buffer> buffers() const {
        return detail::list<Buffer, netio_event>(netio_group_each_buffer, get());
    }

    void start_close(Duration timeout) const { check(netio_group_start_close(get(), timeout.ns)); }
    void close(Duration timeout) const { check(netio_group_close(get(), timeout.ns)); }

private:
    static netio_group *join(const Reactor &reactor, const Membership &membership,
                             const Options &options, const std::optional<netio_handler> &handler) {
        std::vector<const char *> urls;
        for (const std::string &url : membership.urls) urls.push_back(url.c_str());
        return detail::result<netio_group *>(netio_group_join_with, reactor.get(), membership.id,
                                             membership.rank, urls.data(), urls.size(),
                                             options.get(), handler ? &*handler : nullptr);
    }
};

}  // namespace netio::group
