// One-sided reads and writes of another process's memory.
#pragma once

#include "memory.hpp"

namespace netio::remote {

// Names an exposed region. It converts to Bytes, so it can be sent as a message.
class RegionHandle {
public:
    RegionHandle(const netio_region_handle &handle) noexcept : handle_(handle) {}
    // Throws if the bytes are not a handle.
    static RegionHandle parse(Bytes data) {
        return detail::result<netio_region_handle>(netio_region_handle_parse, data.data, data.size);
    }

    operator Bytes() const noexcept { return {handle_.bytes, sizeof handle_.bytes}; }
    const netio_region_handle *get() const noexcept { return &handle_; }
    uint64_t region_size() const { return detail::result<uint64_t>(netio_region_handle_size, get()); }
    netio_access access() const {
        return detail::result<netio_access>(netio_region_handle_access, get());
    }

private:
    netio_region_handle handle_;
};

// Takes the region out of the result of a read or a revocation, whatever its outcome.
inline Region take_region(const Event &result) {
    return Region::adopt(detail::result<netio_region *>(netio_event_take_region, result.get()));
}

// An operation that has been started. Its result is one event, which holds any error: call its
// check(). Destroying this does not stop the operation.
class [[nodiscard]] Pending : public detail::Handle<netio_pending, netio_pending_free> {
public:
    explicit Pending(netio_pending *owned) noexcept : Handle(owned) {}

    std::optional<Event> try_recv() { return detail::event_if_any(netio_pending_try_recv, get()); }
    Event recv(Duration timeout) { return detail::event(netio_pending_recv, get(), timeout.ns); }

    // `on_event` takes the result as a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    void then(F on_event) && {
        const netio_handler handler = detail::handler(std::move(on_event));
        check(netio_pending_then(release(), &handler));
    }
};

// A region that peers can reach. Destroying it revokes the region.
class Exposed : public detail::Handle<netio_exposed, netio_exposed_free> {
public:
    Exposed(const Reactor &reactor, Region region, netio_access access)
        : Handle(detail::result<netio_exposed *>(netio_expose, reactor.get(), region.release(),
                                                 access, nullptr)) {}

    // `on_notice` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Exposed(const Reactor &reactor, Region region, netio_access access, F on_notice)
        : Handle(open(reactor, region, access, detail::handler(std::move(on_notice)))) {}

    RegionHandle handle() const {
        return detail::result<netio_region_handle>(netio_exposed_handle, get());
    }
    void read(size_t offset, void *into, size_t size) const {
        check(netio_exposed_read(get(), offset, into, size));
    }
    void write(size_t offset, Bytes data) const {
        check(netio_exposed_write(get(), offset, data.data, data.size));
    }
    Pending revoke() && {
        return Pending(detail::result<netio_pending *>(netio_exposed_revoke, release()));
    }

private:
    static netio_exposed *open(const Reactor &reactor, Region &region, netio_access access,
                               const netio_handler &handler) {
        return detail::result<netio_exposed *>(netio_expose, reactor.get(), region.release(),
                                               access, &handler);
    }
};

// Fills `size` bytes of `into`, from `into_offset` on.
inline Pending read(const Peer &owner, const RegionHandle &from, uint64_t offset, Region into,
                    size_t into_offset, size_t size) {
    return Pending(detail::result<netio_pending *>(netio_peer_read, owner.get(), from.get(), offset,
                                                   into.release(), into_offset, size));
}

// Fills all of `into`.
inline Pending read(const Peer &owner, const RegionHandle &from, uint64_t offset, Region into) {
    const size_t size = into.size();
    return read(owner, from, offset, std::move(into), 0, size);
}

inline Pending write(const Peer &owner, const RegionHandle &to, uint64_t offset, Span from) {
    return Pending(
        detail::result<netio_pending *>(netio_peer_write, owner.get(), to.get(), offset, &from));
}

inline Pending write_and_notify(const Peer &owner, const RegionHandle &to, uint64_t offset,
                                Span from, uint64_t value) {
    return Pending(detail::result<netio_pending *>(netio_peer_write_and_notify, owner.get(),
                                                   to.get(), offset, &from, value));
}

}  // namespace netio::remote
