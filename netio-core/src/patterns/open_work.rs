//! Opens the endpoints of work distribution and event building on a handle.
