"""Reads netio.h, and writes a call of each function for each of its pointers, with that one NULL."""

import re
import sys

MAY_BE_NULL = {"user", "release", "worked", "request", "netio_reactor_start.config",
               "netio_reactor_new.config", "netio_publisher_open.handler"}
# It takes its region over.
FRESH = {"netio_ring_new.region": "new_region()"}

header = re.sub(r"//.*", "", open(sys.argv[1]).read())
for function, parameters in re.findall(r"^netio_status (netio_\w+)\((.*?)\);", header, re.M | re.S):
    # Each is (is a pointer, name, a good value), and nulls.c has a variable for each good pointer.
    described = []
    for parameter in re.split(r",\s*(?![^(]*\))", parameters):
        name = (re.search(r"\(\*(\w+)\)", parameter) or re.search(r"(\w+)$", parameter))[1]
        pointer = "*" in parameter or "_fn " in parameter
        if name in ("out", "size", "worked", "request") and pointer:
            good = "scratch"
        elif name == "visit":
            good = "visit_peer" if "peer_fn" in parameter else "visit_tag"
        elif name in ("user", "release"):
            good = "NULL"
        else:
            good = FRESH.get(f"{function}.{name}", name if pointer else "1")
        described.append((pointer, name, good))
    for pointer, null, _ in described:
        if pointer and not {null, f"{function}.{null}"} & MAY_BE_NULL:
            call = ", ".join("NULL" if name == null else good for _, name, good in described)
            check = "FREES_NULL(" if function.endswith("_free") else f'REFUSES_NULL("{null}", '
            print(f"{check}{function}({call}));")
