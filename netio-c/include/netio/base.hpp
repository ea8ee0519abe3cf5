// Errors, times, bytes, and the ownership of handles and callbacks.
#pragma once

#include <chrono>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "../netio.h"

namespace netio {

using Status = netio_status;

class Error : public std::runtime_error {
public:
    Error(Status status, const char *message, uint16_t remote_code = 0)
        : std::runtime_error(message), status_(status), remote_code_(remote_code) {}

    Status status() const noexcept { return status_; }
    // The server's own code, with NETIO_REMOTE.
    uint16_t remote_code() const noexcept { return remote_code_; }

private:
    Status status_;
    uint16_t remote_code_;
};

// Throws unless `status`, which this thread's last call returned, is NETIO_OK.
inline void check(Status status) {
    if (status != NETIO_OK) throw Error(status, netio_last_error(), netio_last_remote_code());
}

// Any std::chrono::duration. A negative one is 0, and one of centuries is for ever.
struct Duration {
    template <class Rep, class Period>
    constexpr Duration(std::chrono::duration<Rep, Period> time) noexcept {
        const std::chrono::duration<double> seconds = time;
        if (seconds.count() > 9e9) {
            ns = NETIO_FOREVER;
        } else if (seconds.count() > 0) {
            ns = static_cast<uint64_t>(std::chrono::ceil<std::chrono::nanoseconds>(time).count());
        }
    }

    uint64_t ns = 0;
};

inline constexpr Duration forever = std::chrono::hours::max();

// Borrowed bytes: {pointer, size}, a message, a region, or a std::string, string_view, vector,
// array or span.
// A char pointer or array does not convert, since only its owner knows where its data ends.
struct Bytes {
    Bytes() = default;
    Bytes(const void *start, size_t count) noexcept : data(start), size(count) {}
    Bytes(const netio_message &message) noexcept : Bytes(message.data, message.size) {}

    template <class C, class T = std::remove_pointer_t<decltype(std::declval<const C &>().data())>>
    Bytes(const C &items) noexcept : Bytes(items.data(), items.size() * sizeof(Item<T>)) {
        static_assert(std::is_trivially_copyable_v<Item<T>>, "only plain data can be sent");
    }

    std::string_view text() const noexcept { return {static_cast<const char *>(data), size}; }

    const void *data = nullptr;
    size_t size = 0;

private:
    // Where data() is a void pointer, size() counts bytes.
    template <class T>
    using Item = std::conditional_t<std::is_void_v<T>, char, T>;
};

// A tag, or {tag, status}.
struct Label {
    constexpr Label(uint64_t its_tag, uint8_t its_status = 0) noexcept
        : tag(its_tag), status(its_status) {}

    uint64_t tag;
    uint8_t status;
};

namespace detail {

template <class T, Status (*Free)(T *)>
class Handle {
public:
    T *get() const noexcept { return handle_.get(); }
    // Gives the handle up, for the caller to free.
    T *release() noexcept { return handle_.release(); }

protected:
    explicit Handle(T *handle) noexcept : handle_(handle) {}

private:
    struct Deleter {
        void operator()(T *handle) const noexcept { Free(handle); }
    };
    std::unique_ptr<T, Deleter> handle_;
};

// The result of a call whose last parameter is `out`.
template <class T, class Call, class... Arguments>
T result(Call call, Arguments... arguments) {
    T out{};
    check(call(arguments..., &out));
    return out;
}

// The same for a struct that may grow.
template <class T, class Call, class... Arguments>
T sized(Call call, Arguments... arguments) {
    T out{};
    check(call(arguments..., &out, sizeof out));
    return out;
}

template <class Call, class Handle>
std::string string(Call call, Handle *handle) {
    const auto free = [](char *text) { netio_string_free(text); };
    return std::unique_ptr<char, decltype(free)>(result<char *>(call, handle), free).get();
}

// Puts a callable where the library can own it, until it calls `release`.
template <class F>
void *share(F callable) {
    return new F(std::move(callable));
}

template <class F>
void release(void *callable) noexcept {
    delete static_cast<F *>(callable);
}

template <class F>
void run(void *callable) noexcept {
    (*static_cast<F *>(callable))();
}

}  // namespace detail
}  // namespace netio
