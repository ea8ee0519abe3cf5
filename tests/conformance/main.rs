//! One suite for every backend, through the public API. `harness` says how to choose the schemes.

mod harness;

mod data;
