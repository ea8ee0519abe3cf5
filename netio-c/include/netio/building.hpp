// Event building that survives a builder's death.
#pragma once

#include "work.hpp"

namespace netio {

class Coordinator : public detail::Handle<netio_coordinator, netio_coordinator_free> {
public:
    using Counts = netio_event_counts;

    Coordinator(const Reactor &reactor, const std::string &url, uint32_t sources,
                const Options &options = {})
        : Handle(detail::result<netio_coordinator *>(
              netio_coordinator_open, reactor.get(), url.c_str(), sources,
              options.get(), nullptr)) {}

    // `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Coordinator(const Reactor &reactor, const std::string &url, uint32_t sources,
                F on_event, const Options &options = {})
        : Handle(detail::open_with_handler<netio_coordinator>(
              netio_coordinator_open, std::move(on_event), reactor.get(), url.c_str(),
              sources, options.get())) {}

    Coordinator(const Reactor &reactor, const std::string &url, uint32_t sources,
                const Inbox &inbox, const Options &options = {})
        : Handle(detail::open_with_inbox<netio_coordinator>(
              netio_coordinator_open, inbox, reactor.get(), url.c_str(), sources, options.get())) {}

    std::string address() const { return detail::string(netio_coordinator_address, get()); }
    Counts counts() const { return detail::sized<Counts>(netio_coordinator_get_counts, get()); }
    Ledger<Counts> ledger() const {
        return {detail::result<netio_ledger *>(netio_coordinator_ledger, get()),
                netio_ledger_get_event_counts};
    }
    void wait_builders(size_t count, Duration timeout) const {
        check(netio_coordinator_wait_builders(get(), count, timeout.ns));
    }
    void start_close(Duration timeout) const {
        check(netio_coordinator_start_close(get(), timeout.ns));
    }
    // If this throws, counts() says where things stood.
    Counts close(Duration timeout) const {
        check(netio_coordinator_close(get(), timeout.ns));
        return counts();
    }
};

// A fragment's label is its event's number, or {number, status}.
class Source : public detail::Handle<netio_source, netio_source_free> {
public:
    using Counts = netio_source_counts;

    Source(const Reactor &reactor, const std::string &url, const std::string &coordinator,
           uint32_t number, const Options &options = {})
        : Handle(detail::result<netio_source *>(
              netio_source_open, reactor.get(), url.c_str(), coordinator.c_str(), number,
              options.get(), nullptr)) {}

    // `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Source(const Reactor &reactor, const std::string &url, const std::string &coordinator,
           uint32_t number, F on_event, const Options &options = {})
        : Handle(detail::open_with_handler<netio_source>(
              netio_source_open, std::move(on_event), reactor.get(), url.c_str(),
              coordinator.c_str(), number, options.get())) {}

    Source(const Reactor &reactor, const std::string &url, const std::string &coordinator,
           uint32_t number, const Inbox &inbox, const Options &options = {})
        : Handle(detail::open_with_inbox<netio_source>(netio_source_open, inbox, reactor.get(),
                                                       url.c_str(), coordinator.c_str(), number,
                                                       options.get())) {}

    std::string address() const { return detail::string(netio_source_address, get()); }
    Counts counts() const { return detail::sized<Counts>(netio_source_get_counts, get()); }
    Ledger<Counts> ledger() const {
        return {detail::result<netio_ledger *>(netio_source_ledger, get()),
                netio_ledger_get_source_counts};
    }

    [[nodiscard]] Status try_add(Label label, Bytes data) noexcept {
        return netio_source_try_add(get(), label.tag, label.status, data.data, data.size);
    }
    void add(Label label, Bytes data, Duration timeout) {
        check(netio_source_add(get(), label.tag, label.status, data.data, data.size, timeout.ns));
    }

    [[nodiscard]] Status try_add_spans(Label label, Bytes header, List<Span> spans,
                                       uint64_t key) noexcept {
        return netio_source_try_add_spans(get(), label.tag, label.status, header.data, header.size,
                                          spans.data(), spans.size(), key);
    }
    void add_spans(Label label, Bytes header, List<Span> spans, uint64_t key, Duration timeout) {
        check(netio_source_add_spans(get(), label.tag, label.status, header.data, header.size,
                                     spans.data(), spans.size(), key, timeout.ns));
    }

    void skip_to(uint64_t number) { check(netio_source_skip_to(get(), number)); }
    void flush() { check(netio_source_flush(get())); }
    void start_close(Duration timeout) {
        check(netio_source_start_close(get(), timeout.ns));
    }
    // If this throws, counts() says where things stood.
    Counts close(Duration timeout) {
        check(netio_source_close(get(), timeout.ns));
        return counts();
    }
};

// Events come as NETIO_EVENT_BUILT. Settle each with its done or fail.
class Builder : public detail::Handle<netio_builder, netio_builder_free> {
public:
    Builder(const Reactor &reactor, const std::string &coordinator, const Options &options = {})
        : Handle(detail::result<netio_builder *>(netio_builder_open, reactor.get(),
                                                 coordinator.c_str(), options.get())) {}

    Peer peer() const { return Peer(detail::result<const netio_peer *>(netio_builder_peer, get())); }
    std::optional<Event> try_recv() const {
        return detail::event_if_any(netio_builder_try_recv, get());
    }
    Event recv(Duration timeout) const {
        return detail::event(netio_builder_recv, get(), timeout.ns);
    }
    int fd() const { return detail::result<int>(netio_builder_fd, get()); }
    bool is_finished() const { return detail::result<bool>(netio_builder_is_finished, get()); }
    void start_close(Duration timeout) const { check(netio_builder_start_close(get(), timeout.ns)); }
    void close(Duration timeout) const { check(netio_builder_close(get(), timeout.ns)); }
};

}  // namespace netio
