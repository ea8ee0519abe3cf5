// Regions, rings, slots and spans, for sending and receiving without copies.
#pragma once

#include <initializer_list>
#include <utility>

#include "reactor.hpp"

namespace netio {

// Borrowed items, only for use as a parameter: {a, b}, {pointer, count}, or a vector, std::array or
// std::span.
template <class T>
class List {
public:
    List() = default;
    List(const T *start, size_t count) noexcept : data_(start), size_(count) {}
    List(std::initializer_list<T> items) noexcept : List(items.begin(), items.size()) {}
    List(const std::vector<T> &items) noexcept : List(items.data(), items.size()) {}
    template <class C, class = std::enable_if_t<
                           std::is_convertible_v<decltype(std::declval<const C &>().data()), const T *>>>
    List(const C &items) noexcept : List(items.data(), items.size()) {}

    const T *data() const noexcept { return data_; }
    size_t size() const noexcept { return size_; }

private:
    const T *data_ = nullptr;
    size_t size_ = 0;
};

class Region : public detail::Handle<netio_region, netio_region_free> {
public:
    explicit Region(size_t size) : Handle(detail::result<netio_region *>(netio_region_new, size)) {}

    // Memory that shm:// lends to receivers with no copy. On other schemes it is an ordinary region.
    static Region shared(size_t size) {
        return adopt(detail::result<netio_region *>(netio_region_shared, size));
    }

    // Wraps memory of your own. `owner`, such as a unique_ptr, is destroyed on any thread when
    // the library has finished with the memory.
    template <class Owner>
    Region(void *start, size_t size, Owner owner)
        : Handle(detail::result<netio_region *>(netio_region_wrap, start, size,
                                                detail::share(std::move(owner)),
                                                detail::release<Owner>)) {}

    // Takes over a handle that a C call gave.
    static Region adopt(netio_region *owned) noexcept { return Region(owned, nullptr); }

    // The bytes of a span, only to read, send or expose for reading. They stay while this lives.
    static Region view(const Span &span) {
        return adopt(detail::result<netio_region *>(netio_region_view, &span));
    }

    // Keeps the first `at` bytes, and gives the rest.
    Region split_off(size_t at) {
        return adopt(detail::result<netio_region *>(netio_region_split, get(), at));
    }
    // Takes over the bytes of `next`, which start where these end, and leaves it empty.
    void join(Region &next) { check(netio_region_join(get(), next.get())); }

    void *data() const { return detail::result<void *>(netio_region_data, get()); }
    size_t size() const { return detail::result<size_t>(netio_region_size, get()); }
    bool is_lent() const { return detail::result<bool>(netio_region_is_lent, get()); }
    Span span(size_t offset, size_t size) const noexcept { return {get(), offset, size, nullptr}; }
    void register_with(const Reactor &reactor) const {
        check(netio_region_register(get(), reactor.get()));
    }
    void register_zero_copy_with(const Reactor &reactor) const {
        check(netio_region_register_zero_copy(get(), reactor.get()));
    }

private:
    // The second parameter keeps Region(0) from being ambiguous.
    Region(netio_region *owned, std::nullptr_t) noexcept : Handle(owned) {}
};

class Ring : public detail::Handle<netio_ring, netio_ring_free> {
public:
    explicit Ring(Region region)
        : Handle(detail::result<netio_ring *>(netio_ring_new, region.release())) {}

    size_t capacity() const { return detail::result<size_t>(netio_ring_capacity, get()); }
    netio_ring_bytes space() { return detail::result<netio_ring_bytes>(netio_ring_space, get()); }
    void fill(size_t size) { check(netio_ring_fill(get(), size)); }
    netio_ring_bytes peek(size_t size) const {
        return detail::result<netio_ring_bytes>(netio_ring_peek, get(), size);
    }
    void peek_into(size_t skip, void *data, size_t size) const {
        check(netio_ring_peek_into(get(), skip, data, size));
    }
    // Views of the bytes between two positions, before and after the wrap. While either lives,
    // nothing from `start` on is released.
    std::pair<Region, Region> keep(uint64_t start, uint64_t end) {
        netio_region *first = nullptr, *second = nullptr;
        check(netio_ring_keep(get(), start, end, &first, &second));
        return {Region::adopt(first), Region::adopt(second)};
    }
    // The next `size` bytes, to send before advance(). A send after that refuses the span.
    Span span(size_t size) const noexcept {
        Span next{};
        netio_ring_span(get(), size, &next);
        return next;
    }
    void advance(size_t size) { check(netio_ring_advance(get(), size)); }

    uint64_t filled() const { return detail::result<uint64_t>(netio_ring_filled, get()); }
    uint64_t taken() const { return detail::result<uint64_t>(netio_ring_taken, get()); }
    // These two are not const, because they take back the bytes whose sends are over.
    uint64_t released() { return detail::result<uint64_t>(netio_ring_released, get()); }
    std::vector<Peer> holders(const Reactor &reactor) {
        return detail::list<Peer, netio_peer>(netio_ring_each_holder, get(), reactor.get());
    }
};

// The half of a ring that fills it, for another thread.
class RingProducer : public detail::Handle<netio_ring_producer, netio_ring_producer_free> {
public:
    explicit RingProducer(Ring &ring)
        : Handle(detail::result<netio_ring_producer *>(netio_ring_producer_new, ring.get())) {}

    netio_ring_bytes space() {
        return detail::result<netio_ring_bytes>(netio_ring_producer_space, get());
    }
    void fill(size_t size) { check(netio_ring_producer_fill(get(), size)); }
    uint64_t filled() const { return detail::result<uint64_t>(netio_ring_producer_filled, get()); }
    uint64_t released() { return detail::result<uint64_t>(netio_ring_producer_released, get()); }
};

// A region to receive messages into. Give it to an endpoint with Options::set.
class Slots : public detail::Handle<netio_slots, netio_slots_free> {
public:
    Slots(Region region, size_t slot_size, size_t least_size)
        : Handle(detail::result<netio_slots *>(netio_slots_new, region.release(), slot_size,
                                               least_size)) {}

    size_t count() const { return detail::result<size_t>(netio_slots_count, get()); }
    size_t free_count() const { return detail::result<size_t>(netio_slots_free_count, get()); }
};

inline Options &Options::set(const Slots &slots) {
    check(netio_options_set_slots(get(), slots.get()));
    return *this;
}

}  // namespace netio
