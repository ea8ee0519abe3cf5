//! The netio command.
fn main() {}
