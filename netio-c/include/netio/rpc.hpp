// Calls to numbered methods.
#pragma once

#include "endpoints.hpp"

namespace netio::rpc {

// The right to answer one call, once.
class Responder : public detail::Handle<netio_responder, netio_responder_free> {
public:
    void reply(Bytes data) { check(netio_responder_reply(get(), data.data, data.size)); }
    void reply_spans(Bytes header, List<Span> spans) {
        check(netio_responder_reply_spans(get(), header.data, header.size, spans.data(),
                                          spans.size()));
    }
    void fail(uint16_t code, const std::string &cause) {
        check(netio_responder_fail(get(), code, cause.c_str()));
    }
    void unknown_method() { check(netio_responder_unknown_method(get())); }

protected:
    friend class Call;
    explicit Responder(netio_responder *handle) noexcept : Handle(handle) {}
};

// A call, while its handler runs. Its responder is only borrowed, so it cannot be moved away.
class Call : private Responder {
public:
    Call(const netio_call &call, netio_responder *borrowed) noexcept
        : Responder(borrowed), call_(call) {}
    Call(Call &&) = delete;
    ~Call() { release(); }

    uint16_t method() const noexcept { return call_.method; }
    Bytes payload() const noexcept { return {call_.data, call_.size}; }
    // Part of the payload, for zero-copy sends that start before the handler returns.
    Span span(size_t offset, size_t size) const {
        return detail::result<Span>(netio_call_span, &call_, offset, size);
    }
    bool is_one_way() const noexcept { return call_.one_way; }
    Peer peer() const { return Peer(call_.peer); }

    using Responder::fail;
    using Responder::reply;
    using Responder::reply_spans;
    using Responder::unknown_method;

    // Keeps the right to answer, for later and for any thread.
    Responder defer() {
        return Responder(detail::result<netio_responder *>(netio_responder_defer, get()));
    }

private:
    const netio_call &call_;
};

// Serves calls at `url`. `on_call` takes a `Call &`.
template <class F>
[[nodiscard]] Listener serve(const Reactor &reactor, const std::string &url, F on_call,
                             const Options &options = {}) {
    const auto run = [](void *user, const netio_call *asked, netio_responder *responder) noexcept {
        Call call(*asked, responder);
        (*static_cast<F *>(user))(call);
    };
    return Listener(detail::result<netio_listener *>(
        netio_rpc_serve_with, reactor.get(), url.c_str(), options.get(), run,
        detail::share(std::move(on_call)), detail::release<F>));
}

// A reply is the one message of an event: `client.call(...)[0]`, while the event lives.
class Client : public detail::Handle<netio_rpc_client, netio_rpc_client_free> {
public:
    Client(const Reactor &reactor, const std::string &url, size_t depth, const Options &options = {})
        : Handle(detail::result<netio_rpc_client *>(netio_rpc_client_open_with, reactor.get(),
                                                    url.c_str(), depth, options.get(), nullptr)) {}

    // `on_event` takes a `const Event &` for the start and the end of each link.
    template <class F, class = detail::if_handler<F>>
    Client(const Reactor &reactor, const std::string &url, size_t depth, F on_event,
           const Options &options = {})
        : Handle(detail::open_with_handler<netio_rpc_client>(netio_rpc_client_open_with,
                                                             std::move(on_event), reactor.get(),
                                                             url.c_str(), depth, options.get())) {}

    Client(const Reactor &reactor, const std::string &url, size_t depth, const Inbox &inbox,
           const Options &options = {})
        : Handle(detail::open_with_inbox<netio_rpc_client>(
              netio_rpc_client_open_with, inbox, reactor.get(), url.c_str(), depth, options.get())) {}

    Peer peer() const {
        return Peer(detail::result<const netio_peer *>(netio_rpc_client_peer, get()));
    }

    Event call(uint16_t method, Bytes data, Duration timeout) const {
        return detail::event(netio_rpc_call, get(), method, data.data, data.size, timeout.ns);
    }

    [[nodiscard]] Status try_call(uint16_t method, Bytes data, Duration timeout, uint64_t &ticket,
                                  List<Span> spans = {}) const noexcept {
        return netio_rpc_try_call(get(), method, data.data, data.size, spans.data(), spans.size(),
                                  timeout.ns, &ticket);
    }
    // Returns the ticket.
    uint64_t start_call(uint16_t method, Bytes data, Duration timeout,
                        List<Span> spans = {}) const {
        return detail::result<uint64_t>(netio_rpc_start_call, get(), method, data.data, data.size,
                                        spans.data(), spans.size(), timeout.ns);
    }

    [[nodiscard]] Status try_call_one_way(uint16_t method, Bytes data) const noexcept {
        return netio_rpc_try_call_one_way(get(), method, data.data, data.size);
    }
    void call_one_way(uint16_t method, Bytes data, Duration timeout) const {
        check(netio_rpc_call_one_way(get(), method, data.data, data.size, timeout.ns));
    }

    void flush() const { check(netio_rpc_flush(get())); }

    // These two throw the error of a call that failed.
    std::optional<Event> poll(uint64_t ticket) const {
        return detail::event_if_any(netio_rpc_poll, get(), ticket);
    }
    Event wait(uint64_t ticket) const { return detail::event(netio_rpc_wait, get(), ticket); }

    // These two leave it in the event.
    std::optional<Event> try_recv() const {
        return detail::event_if_any(netio_rpc_try_recv, get());
    }
    Event recv(Duration timeout) const { return detail::event(netio_rpc_recv, get(), timeout.ns); }
    int fd() const { return detail::result<int>(netio_rpc_client_fd, get()); }
    bool is_finished() const { return detail::result<bool>(netio_rpc_client_is_finished, get()); }

    template <class F>
    void on_ready(F callback) const {
        check(netio_rpc_client_on_ready(get(), detail::run<F>, detail::share(std::move(callback)),
                                        detail::release<F>));
    }

    void close(Duration timeout) const { check(netio_rpc_client_close(get(), timeout.ns)); }
};

}  // namespace netio::rpc
