//! Compiles the built-in patterns outside their crate, where only public items can be reached. So
//! this fails to build if one of them uses a private method or field.
//!
//! The modules below give public items the paths that the patterns import them by. Add only items
//! that the `netio` library exports.

#![allow(dead_code, unused_imports)]

#[path = "../src/patterns"]
mod patterns {
    pub mod events;
    pub mod group;
    pub mod pubsub;
    pub mod rpc;
    mod wait;
    pub mod work;
}

use netio_core::remote;

mod address {
    pub use netio_core::{Address, ToAddress};
}

mod endpoint {
    pub use netio_core::{Feed, Inbox, Listener, Sender, Settings, pattern};
}

mod error {
    pub use netio_core::{Error, ErrorKind, Result, SendError};
}

mod memory {
    pub use netio_core::{Region, Span};
}

mod peer {
    pub use netio_core::{Peer, PeerId};

    pub mod counters {
        pub use netio_core::{PeerCounters, Totals};
    }

    pub mod event {
        pub use netio_core::{Event, Handler};
    }

    pub mod page {
        pub use netio_core::{Message, Page};
    }

    pub mod room {
        pub use netio_core::{Room, Threshold};
    }
}

mod reactor {
    pub use netio_core::{Handle, Signal, Watch};
}

mod wire {
    pub mod index {
        pub use netio_core::Label;
    }
}
