//! `netio._native`, the private half of the Python package.
//!
//! Nothing here waits for a peer. A call that cannot finish returns `None`, and `_waiting.py` then
//! sleeps on a descriptor and tries again. So threads, Ctrl-C and asyncio need no code of their own
//! here, and no thread of the library ever takes the GIL.

#![deny(unsafe_code)]

mod base;
mod capture;
mod endpoints;
mod logging;
mod memory;
mod reactor;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::{
        base::mailbox::{Bell, Mailbox},
        base::options::parse_tags,
        base::peer::Peer,
        base::task::Task,
        capture::{CaptureParser, capture_header, encode_message, encode_page},
        endpoints::claim::Claim,
        endpoints::events::{Builder, Coordinator, Source},
        endpoints::metrics::metrics,
        endpoints::outlet::{Batch, Outlet},
        endpoints::publisher::{Publisher, list_directory},
        endpoints::receiver::Receiver,
        endpoints::rpc::{Responder, RpcClient, RpcServer},
        endpoints::sender::{Sender, normalize_address},
        endpoints::subscriber::Subscriber,
        endpoints::work::{Dispatcher, Worker},
        logging::log_to,
        memory::buffer::size_of,
        memory::loan::release_returned,
        memory::page::{Message, Page},
        reactor::{Reactor, schemes},
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
