//! Objects that refuse to close keep the memory that they were given.

use std::rc::Rc;

use libfabric_sys::FI_REMOTE_READ;
use netio_core::Config;
use netio_core::backend::Pool;

use crate::ofi::{AddressVector, Endpoint, Info, Registration};
use crate::operations::{Operations, ReceiveTarget};
use crate::registry::MemoryRegistry;
use crate::resources::Resources;
use crate::scheme::Scheme;
use crate::wait::Waiter;

fn on_loopback(test: impl Fn(&Scheme, &Info, bool)) {
    let scheme = Scheme::new("ofi+tcp", false).unwrap();
    let info = scheme.find(Some(([127, 0, 0, 1], 0).into()), None).unwrap();
    [false, true].into_iter().for_each(|close_fails| test(&scheme, &info, close_fails));
}

#[test]
#[ignore = "needs libfabric; scripts/providers runs it"]
fn posted_pages_return_to_the_pool_only_if_their_endpoint_closes() {
    on_loopback(|scheme, info, close_fails| {
        let config = Config::default();
        let (pool, waiter) = (Pool::new(&config).unwrap(), Waiter::new(&config, false).unwrap());
        let resources = Resources { config, pool: pool.clone(), traits: scheme.traits, waiter };
        let mut operations =
            Operations::for_endpoint(MemoryRegistry::open(info).unwrap(), &resources).unwrap();
        let domain = &operations.registry.domain;
        let peers = AddressVector::open(domain).unwrap();
        let endpoint = Endpoint::connectionless(domain, info, &operations.queue, &peers).unwrap();
        // SAFETY: this is the queue's only endpoint, and it is dropped first.
        unsafe { operations.start(ReceiveTarget::Endpoint(&endpoint)) }.unwrap();
        let posted = pool.counters();
        assert!(posted.free < posted.pages);
        if close_fails {
            endpoint.make_close_fail();
        }
        drop((endpoint, peers, operations));
        assert_eq!(pool.counters().free, if close_fails { posted.free } else { posted.pages });
    });
}

#[test]
#[ignore = "needs libfabric; scripts/providers runs it"]
fn registered_memory_is_let_go_only_if_its_registration_closes() {
    on_loopback(|_, info, close_fails| {
        let (registry, memory) = (MemoryRegistry::open(info).unwrap(), Rc::new([0u8; 64]));
        // SAFETY: the clone owns the bytes, which are only read.
        let registration = unsafe {
            Registration::new(
                &registry.domain,
                memory.as_ptr(),
                64,
                FI_REMOTE_READ,
                1,
                memory.clone(),
            )
        };
        let registration = registration.unwrap();
        if close_fails {
            registration.make_close_fail();
        }
        assert_eq!(registration.try_close().is_some(), close_fails);
        assert_eq!(Rc::strong_count(&memory), if close_fails { 2 } else { 1 });
    });
}
