//! The libfabric 1.17 ABI, loaded at run time.
