//! Host names, and the addresses that they stand for.
