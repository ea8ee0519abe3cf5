// Where publishers announce themselves, and subscribers find them.
#pragma once

#include "tags.hpp"

namespace netio {

// One publisher in a directory.
struct Entry {
    explicit Entry(const netio_entry *from)
        : address(from->address),
          name(from->name),
          tags(Tags::of(from->tags, from->tag_range_count)) {}

    std::string address;
    std::string name;
    Tags tags;
};

class Directory : public detail::Handle<netio_directory, netio_directory_free> {
public:
    // Takes over a handle, such as that of netio_directory_new.
    explicit Directory(netio_directory *owned) noexcept : Handle(owned) {}

    // A lease of 0 is the default one.
    static Directory folder(const std::string &path, Duration lease = std::chrono::seconds(0)) {
        return Directory(
            detail::result<netio_directory *>(netio_directory_folder, path.c_str(), lease.ns));
    }

    std::vector<Entry> list() const {
        return detail::list<Entry, netio_entry>(netio_directory_each_entry, get());
    }
};

}  // namespace netio
