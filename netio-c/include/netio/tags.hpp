// Sets of tags.
#pragma once

#include <algorithm>

#include "events.hpp"

namespace netio {

// Tags to subscribe to, as in 7, {1, 5, 9}, "1,5-9" or Tags().add(1).add(5, 9).
class Tags {
public:
    Tags() = default;
    Tags(uint64_t tag) { add(tag); }
    Tags(std::initializer_list<uint64_t> tags) {
        for (const uint64_t tag : tags) add(tag);
    }
    // "all", or a list such as "1,5-9,0x1f". It is a template so that the tag 0 is not taken for a
    // null pointer.
    template <class Text,
              class = std::enable_if_t<std::is_convertible_v<const Text &, std::string_view>>>
    Tags(const Text &list) {
        const std::string text(std::string_view{list});
        ranges_.resize(1 + static_cast<size_t>(std::count(text.begin(), text.end(), ',')));
        ranges_.resize(
            detail::result<size_t>(netio_tags_parse, text.c_str(), ranges_.data(), ranges_.size()));
    }
    static Tags all() { return Tags().add(0, UINT64_MAX); }
    // As in Tags::of(event->tags, event->tag_range_count).
    static Tags of(const netio_tag_range *ranges, size_t count) {
        Tags tags;
        tags.ranges_.assign(ranges, ranges + count);
        return tags;
    }

    Tags &add(uint64_t tag) { return add(tag, tag); }
    // Both ends are included.
    Tags &add(uint64_t first, uint64_t last) {
        ranges_.push_back({first, last});
        return *this;
    }

    const std::vector<netio_tag_range> &ranges() const noexcept { return ranges_; }

private:
    std::vector<netio_tag_range> ranges_;
};

namespace detail {

// The ranges that a netio_*_each_* call visits.
template <class Call, class Handle>
Tags tags(Call call, Handle *handle) {
    const auto ranges = list<netio_tag_range, netio_tag_range>(call, handle);
    return Tags::of(ranges.data(), ranges.size());
}

}  // namespace detail
}  // namespace netio
