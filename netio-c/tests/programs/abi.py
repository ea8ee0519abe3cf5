"""Reads netio.h, and lists what programs that are already built rely on, one fact a line."""

import re
import sys
from pathlib import Path

# C code makes these, or steps through arrays of them, so they cannot grow.
FIXED = {
    "netio_entry",
    "netio_handler",
    "netio_message",
    "netio_region_handle",
    "netio_ring_bytes",
    "netio_span",
    "netio_tag_range",
}

header = re.sub(r"//.*|^#.*|extern \"C\" \{", "", Path(sys.argv[1]).read_text(), flags=re.MULTILINE)
header = re.sub(r"\s+", " ", header).replace("struct netio_", "netio_")
facts = re.findall(r"NETIO_\w+ = \d+", header)
for name, body in re.findall(r"typedef (netio_\w+) \{(.*?)\}", header):
    fields = [field.strip() for field in body.split(";")[:-1]]
    facts += [f"{name} field {place:02}: {field}" for place, field in enumerate(fields)]
    facts += [f"{name} has {len(fields)} fields"] * (name in FIXED)
facts += [text.strip() for text in re.findall(r"[^;{}]*\([^;]*\);", header)]
print("\n".join(sorted(facts)))
