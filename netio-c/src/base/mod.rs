//! What every call needs: status codes, argument checks, and the way results return to C.

pub(crate) mod args;
pub(crate) mod call;
pub(crate) mod failure;
pub(crate) mod status;
pub(crate) mod threads;
pub(crate) mod user_data;
