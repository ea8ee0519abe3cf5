"""Reads netio.h, and writes a call of each function for each of its pointers, with that one NULL."""

import re
import sys
from pathlib import Path

MAY_BE_NULL = {
    "user",
    "release",
    "worked",
    "request",
    "reached",
    "netio_expose.handler",
    "netio_group_join.handler",
    "netio_group_join_with.handler",
    "netio_reactor_start.config",
    "netio_reactor_new.config",
    "netio_publisher_open.handler",
    "netio_coordinator_open.handler",
    "netio_destinations_new.handler",
    "netio_dispatcher_open.handler",
    "netio_source_open.handler",
    "netio_publisher_announce.url",
    "netio_publisher_open_with.handler",
    "netio_subscriber_open_with.handler",
    "netio_rpc_client_open_with.handler",
}
# These arguments are taken over, so each call needs a new one.
FRESH = {
    "netio_ring_new.region": "new_region()",
    "netio_slots_new.region": "new_region()",
    "netio_expose.region": "new_region()",
    "netio_peer_read.region": "new_region()",
    "netio_exposed_revoke.exposed": "new_exposed(reactor)",
    "netio_pending_then.pending": "new_pending(reactor)",
}
VISITORS = {
    "netio_address_fn": "visit_address",
    "netio_entry_fn": "visit_entry",
    "netio_event_fn": "on_event",
    "netio_peer_fn": "visit_peer",
    "netio_range_fn": "visit_range",
    "netio_subscriber_fn": "visit_subscriber",
}

header = re.sub(r"//.*", "", Path(sys.argv[1]).read_text())
for function, parameters in re.findall(
    r"^netio_status (netio_\w+)\((.*?)\);", header, re.MULTILINE | re.DOTALL
):
    # Each is (is a pointer, name, a good value), and nulls.c has a variable for each good pointer.
    described = []
    for parameter in re.split(r",\s*(?![^(]*\))", parameters):
        name = (re.search(r"\(\*(\w+)\)", parameter) or re.search(r"(\w+)$", parameter))[1]
        pointer = "*" in parameter or "_fn " in parameter
        if name in ("out", "size", "worked", "request", "reached", "ranks", "ranges") and pointer:
            good = "scratch"
        elif name == "visit":
            good = VISITORS.get(parameter.split()[0], "visit_tag")
        elif name in ("user", "release"):
            good = "NULL"
        else:
            good = FRESH.get(f"{function}.{name}", name if pointer else "1")
        described.append((pointer, name, good))
    for pointer, null, _ in described:
        if null == "options" and not function.startswith("netio_options_"):
            continue
        if pointer and not {null, f"{function}.{null}"} & MAY_BE_NULL:
            call = ", ".join("NULL" if name == null else good for _, name, good in described)
            check = "FREES_NULL(" if function.endswith("_free") else f'REFUSES_NULL("{null}", '
            print(f"{check}{function}({call}));")
