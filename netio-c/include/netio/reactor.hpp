// Settings, the reactor and its timers.
#pragma once

#include "events.hpp"

namespace netio {

class Slots;

class Config : public detail::Handle<netio_config, netio_config_free> {
public:
    Config() : Handle(detail::result<netio_config *>(netio_config_new)) {}

    Config &set(const std::string &name, const std::string &value) {
        check(netio_config_set(get(), name.c_str(), value.c_str()));
        return *this;
    }

    // Applies a TOML file, as the netio command does for --config.
    Config &load(const std::string &path) {
        check(netio_config_load(get(), path.c_str()));
        return *this;
    }

    Config &set_key(Bytes key) {
        check(netio_config_set_key(get(), key.data, key.size));
        return *this;
    }

    Config &set_key_file(const std::string &path) {
        check(netio_config_set_key_file(get(), path.c_str()));
        return *this;
    }
};

// One endpoint's choices, as in Options().set("name", "crate 12").set("window", "32").
class Options : public detail::Handle<netio_options, netio_options_free> {
public:
    Options() : Handle(detail::result<netio_options *>(netio_options_new)) {}

    Options &set(const std::string &name, const std::string &value) {
        check(netio_options_set(get(), name.c_str(), value.c_str()));
        return *this;
    }
    // Has the endpoint receive into these.
    Options &set(const Slots &slots);
};

// Destroying it cancels the callback.
class [[nodiscard]] Watch : public detail::Handle<netio_watch, netio_watch_free> {
public:
    explicit Watch(netio_watch *owned) noexcept : Handle(owned) {}
};

// Callbacks can run until it is destroyed, so declare what they refer to before it.
class Reactor : public detail::Handle<netio_reactor, netio_reactor_free> {
public:
    // A reactor on a thread of its own.
    static Reactor start(const Config &config = Config()) {
        return Reactor(detail::result<netio_reactor *>(netio_reactor_start, config.get()));
    }

    // A reactor that this thread polls, runs or drives, and destroys.
    static Reactor on_this_thread(const Config &config = Config()) {
        return Reactor(detail::result<netio_reactor *>(netio_reactor_new, config.get()));
    }

    bool poll(Duration timeout) const {
        return detail::result<bool>(netio_reactor_poll, get(), timeout.ns);
    }
    void run() const { check(netio_reactor_run(get())); }
    int fd() const { return detail::result<int>(netio_reactor_fd, get()); }
    void drive() const { check(netio_reactor_drive(get())); }
    void stop() const { check(netio_reactor_stop(get())); }
    void shutdown(Duration timeout) const { check(netio_reactor_shutdown(get(), timeout.ns)); }

    netio_counters counters() const {
        return detail::sized<netio_counters>(netio_reactor_get_counters, get());
    }
    std::string metrics() const { return detail::string(netio_reactor_metrics, get()); }
    std::vector<Peer> peers() const {
        return detail::list<Peer, netio_peer>(netio_reactor_each_peer, get());
    }

    template <class F>
    Watch after(Duration delay, F callback) const {
        return add(netio_watch_after, delay.ns, std::move(callback));
    }
    template <class F>
    Watch every(Duration period, F callback) const {
        return add(netio_watch_every, period.ns, std::move(callback));
    }
    template <class F>
    Watch watch(int descriptor, F callback) const {
        return add(netio_watch_fd, descriptor, std::move(callback));
    }

private:
    explicit Reactor(netio_reactor *owned) noexcept : Handle(owned) {}

    template <class Call, class Cause, class F>
    Watch add(Call call, Cause cause, F callback) const {
        return Watch(detail::result<netio_watch *>(call, get(), cause, detail::run<F>,
                                                   detail::share(std::move(callback)),
                                                   detail::release<F>));
    }
};

// Metrics, to which a pattern's state is added with its add_to.
class Report : public detail::Handle<netio_report, netio_report_free> {
public:
    explicit Report(const Reactor &reactor)
        : Handle(detail::result<netio_report *>(netio_report_new, reactor.get())) {}

    std::string render() { return detail::string(netio_report_render, get()); }
};

}  // namespace netio
