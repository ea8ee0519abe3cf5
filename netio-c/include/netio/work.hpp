// Work distribution that survives a worker's death.
#pragma once

#include "endpoints.hpp"

namespace netio {

// Reads the counts of a dispatcher, a coordinator or a source, on any thread.
template <class Counts>
class Ledger : public detail::Handle<netio_ledger, netio_ledger_free> {
public:
    using Read = Status (*)(const netio_ledger *, Counts *, size_t);
    Ledger(netio_ledger *owned, Read read) noexcept : Handle(owned), read_(read) {}

    Counts counts() const { return detail::sized<Counts>(read_, get()); }
    void add_to(Report &report) const { check(netio_report_add_ledger(report.get(), get())); }

private:
    Read read_;
};

class Dispatcher : public detail::Handle<netio_dispatcher, netio_dispatcher_free> {
public:
    using Counts = netio_work_counts;

    Dispatcher(const Reactor &reactor, const std::string &url,
               const Options &options = {})
        : Handle(detail::result<netio_dispatcher *>(
              netio_dispatcher_open, reactor.get(), url.c_str(),
              options.get(), nullptr)) {}

    // `on_event` takes a `const Event &`.
    template <class F, class = detail::if_handler<F>>
    Dispatcher(const Reactor &reactor, const std::string &url,
               F on_event, const Options &options = {})
        : Handle(detail::open_with_handler<netio_dispatcher>(
              netio_dispatcher_open, std::move(on_event), reactor.get(), url.c_str(),
              options.get())) {}

    Dispatcher(const Reactor &reactor, const std::string &url, const Inbox &inbox,
               const Options &options = {})
        : Handle(detail::open<netio_dispatcher>(netio_dispatcher_open, reactor, url, options,
                                                detail::feed(inbox))) {}

    std::string address() const { return detail::string(netio_dispatcher_address, get()); }
    Counts counts() const { return detail::sized<Counts>(netio_dispatcher_get_counts, get()); }
    Ledger<Counts> ledger() const {
        return {detail::result<netio_ledger *>(netio_dispatcher_ledger, get()),
                netio_ledger_get_work_counts};
    }
    void wait_workers(size_t count, Duration timeout) {
        check(netio_dispatcher_wait_workers(get(), count, timeout.ns));
    }

    [[nodiscard]] Status try_offer(Label label, Bytes data, uint64_t &id) noexcept {
        return netio_dispatcher_try_offer(get(), label.tag, label.status, data.data, data.size, &id);
    }
    // Returns the item's id.
    uint64_t offer(Label label, Bytes data, Duration timeout) {
        return detail::result<uint64_t>(netio_dispatcher_offer, get(), label.tag, label.status,
                                        data.data, data.size, timeout.ns);
    }

    [[nodiscard]] Status try_offer_spans(Label label, Bytes header, List<Span> spans, uint64_t key,
                                         uint64_t &id) noexcept {
        return netio_dispatcher_try_offer_spans(get(), label.tag, label.status, header.data,
                                                header.size, spans.data(), spans.size(), key, &id);
    }
    uint64_t offer_spans(Label label, Bytes header, List<Span> spans, uint64_t key,
                         Duration timeout) {
        return detail::result<uint64_t>(netio_dispatcher_offer_spans, get(), label.tag, label.status,
                                        header.data, header.size, spans.data(), spans.size(), key,
                                        timeout.ns);
    }

    void flush() { check(netio_dispatcher_flush(get())); }
    void begin_run(uint64_t run, Bytes info = {}) {
        check(netio_dispatcher_begin_run(get(), run, info.data, info.size));
    }
    void end_run(Bytes info = {}) { check(netio_dispatcher_end_run(get(), info.data, info.size)); }
    Counts wait_settled(Duration timeout) {
        check(netio_dispatcher_wait_settled(get(), timeout.ns));
        return counts();
    }
    void start_close(Duration timeout) {
        check(netio_dispatcher_start_close(get(), timeout.ns));
    }
    // If this throws, counts() says where things stood.
    Counts close(Duration timeout) {
        check(netio_dispatcher_close(get(), timeout.ns));
        return counts();
    }
};

// Items come as the messages of NETIO_EVENT_ITEMS. Settle them with the event's done and fail.
class Worker : public detail::Handle<netio_worker, netio_worker_free> {
public:
    Worker(const Reactor &reactor, const std::string &url, size_t depth, const Options &options = {})
        : Handle(detail::result<netio_worker *>(netio_worker_open, reactor.get(), url.c_str(), depth,
                                                options.get())) {}

    Peer peer() const { return Peer(detail::result<const netio_peer *>(netio_worker_peer, get())); }
    std::optional<Event> try_recv() const {
        return detail::event_if_any(netio_worker_try_recv, get());
    }
    Event recv(Duration timeout) const {
        return detail::event(netio_worker_recv, get(), timeout.ns);
    }
    int fd() const { return detail::result<int>(netio_worker_fd, get()); }
    bool is_finished() const { return detail::result<bool>(netio_worker_is_finished, get()); }
    void start_close(Duration timeout) const { check(netio_worker_start_close(get(), timeout.ns)); }
    void close(Duration timeout) const { check(netio_worker_close(get(), timeout.ns)); }
};

}  // namespace netio
