//! Event building.
