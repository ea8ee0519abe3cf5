//! What a holder has to tell an owner.

use std::sync::Arc;

use super::operation::Operation;
use super::wire::Secret;
use crate::error::Error;

pub(super) enum Request {
    /// A read or a write whose data travels in frames.
    Framed(Arc<Operation>),
    /// The notice of a direct write.
    Notify(Arc<Operation>),
    Open(Secret),
    /// The only one that has no answer.
    Release {
        key: Secret,
        quiet: bool,
    },
}

impl Request {
    pub fn fail(&self, why: &Error) {
        if let Request::Framed(operation) | Request::Notify(operation) = self {
            operation.fail(why.clone());
        }
    }
}
