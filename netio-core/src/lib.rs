//! The parts of netio that do not depend on the transport.
