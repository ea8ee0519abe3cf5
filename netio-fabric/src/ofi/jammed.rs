//! Objects that refuse to close keep the memory that they were given.

use std::ffi::c_int;
use std::rc::Rc;

use libfabric_sys::*;
use netio_core::Config;
use netio_core::backend::Pool;

use super::{AddressVector, Endpoint, Handle, Info, Registration};
use crate::card::Card;
use crate::scheme::Scheme;
use crate::traffic::{Inlet, Supplies, Traffic};
use crate::wait::Waiter;

fn jam<T>(object: &Handle<T>) {
    extern "C" fn refuse(_: *mut fid) -> c_int {
        -libc::EBUSY
    }
    // SAFETY: the object is open, and its new table is never freed.
    unsafe {
        let table = fi_ops { close: Some(refuse), ..*(*object.fid()).ops };
        (*object.fid()).ops = Box::leak(Box::new(table));
    }
}

fn on_loopback(test: impl Fn(&Scheme, &Info, bool)) {
    match Scheme::new("ofi+tcp") {
        Ok(scheme) => {
            let info = scheme.find(Some([127, 0, 0, 1].into()), None).unwrap();
            [false, true].into_iter().for_each(|jammed| test(&scheme, &info, jammed));
        }
        Err(error) => {
            assert!(std::env::var_os("CI").is_none(), "{error}");
            eprintln!("skipped: {error}");
        }
    }
}

#[test]
fn posted_pages_return_to_the_pool_only_if_their_endpoint_closes() {
    on_loopback(|scheme, info, jammed| {
        let config = Config::default();
        let (pool, waiter) = (Pool::new(&config).unwrap(), Waiter::new(&config).unwrap());
        let supplies = Supplies { config, pool: pool.clone(), traits: scheme.traits, waiter };
        let mut traffic = Traffic::new(Card::open(info).unwrap(), &supplies, false).unwrap();
        let domain = &traffic.card.domain;
        let peers = AddressVector::open(domain).unwrap();
        let endpoint = Endpoint::connectionless(domain, info, &traffic.queue, &peers).unwrap();
        // SAFETY: this is the queue's only endpoint, and it is dropped first.
        unsafe { traffic.start(Inlet::Endpoint(&endpoint)) }.unwrap();
        let posted = pool.counters();
        assert!(posted.free < posted.pages);
        if jammed {
            jam(&endpoint.handle);
        }
        drop((endpoint, peers, traffic));
        assert_eq!(pool.counters().free, if jammed { posted.free } else { posted.pages });
    });
}

#[test]
fn registered_memory_is_let_go_only_if_its_registration_closes() {
    on_loopback(|_, info, jammed| {
        let (card, memory) = (Card::open(info).unwrap(), Rc::new([0u8; 64]));
        // SAFETY: the clone owns the bytes, which are only read.
        let registration = unsafe {
            Registration::new(&card.domain, memory.as_ptr(), 64, FI_REMOTE_READ, 1, memory.clone())
        };
        let registration = registration.unwrap();
        if jammed {
            jam(&registration.handle);
        }
        assert_eq!(registration.try_close().is_some(), jammed);
        assert_eq!(Rc::strong_count(&memory), if jammed { 2 } else { 1 });
    });
}
