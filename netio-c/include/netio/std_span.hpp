// The library's memory as std::span, from C++20 on. Each result borrows its argument's memory.
#pragma once

#if __cplusplus >= 202002L && __has_include(<span>)

#include <array>
#include <cstddef>
#include <span>

#include "endpoints.hpp"

namespace netio {

// A message, a call's payload or a const region, to read.
inline std::span<const std::byte> as_span(Bytes bytes) noexcept {
    return {static_cast<const std::byte *>(bytes.data), bytes.size};
}

inline std::span<std::byte> as_span(Region &region) {
    return {static_cast<std::byte *>(region.data()), region.size()};
}

inline std::span<std::byte> as_span(const Reservation &space) noexcept {
    return {static_cast<std::byte *>(space.data()), space.size()};
}

// The parts of Ring::space or Ring::peek before and after the wrap. Those of peek are only to read.
inline std::array<std::span<std::byte>, 2> as_spans(const netio_ring_bytes &bytes) noexcept {
    return {{{static_cast<std::byte *>(bytes.first), bytes.first_size},
             {static_cast<std::byte *>(bytes.second), bytes.second_size}}};
}

}  // namespace netio

#endif
