// netio for C++17: a class for each handle of netio.h, whose comments describe every call.
//
// A failure throws netio::Error, but the try_ calls return their refusals. A class frees its
// handle, can be moved, and gives the handle to C with get(). An exception that leaves a callback
// ends the program, as it does in a std::thread. Whatever is in netio::detail is internal.
#pragma once

#include "netio/base.hpp"
#include "netio/building.hpp"
#include "netio/destinations.hpp"
#include "netio/directory.hpp"
#include "netio/endpoints.hpp"
#include "netio/events.hpp"
#include "netio/group.hpp"
#include "netio/memory.hpp"
#include "netio/pubsub.hpp"
#include "netio/reactor.hpp"
#include "netio/remote.hpp"
#include "netio/rpc.hpp"
#include "netio/std_span.hpp"
#include "netio/tags.hpp"
#include "netio/work.hpp"
