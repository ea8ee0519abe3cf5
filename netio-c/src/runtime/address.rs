//! A URL that has been parsed once.

use std::ffi::{c_char, c_void};

use netio::Address;

use crate::base::args::{non_null, string};
use crate::base::call::{create, create_string, free, output};
use crate::base::failure::Result;
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;

/// A parsed URL, by which destinations are found without reading text for each message.
pub struct netio_address(pub(crate) Address);

const _: () = assert_shared::<netio_address>();

/// Parses `url`. It waits for the look-up of a host name, so that two spellings of one place are
/// equal, and fails if the name is unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_address_parse(
    url: *const c_char,
    out: Option<&mut *mut netio_address>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        Ok(netio_address(url.parse()?))
    })
}

/// Parses `url` and never waits, so callbacks may use it. A host name is left for the link to look
/// up, and the address equals only one with the same name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netio_address_unresolved(
    url: *const c_char,
    out: Option<&mut *mut netio_address>,
) -> netio_status {
    create(out, || {
        // SAFETY: it is a C string or null.
        let url = unsafe { string(url, "url") }?;
        Ok(netio_address(Address::unresolved(url)?))
    })
}

/// Makes a handle of your own from a borrowed one.
#[unsafe(no_mangle)]
pub extern "C" fn netio_address_keep(
    address: Option<&netio_address>,
    out: Option<&mut *mut netio_address>,
) -> netio_status {
    create(out, || Ok(netio_address(non_null!(address).0.clone())))
}

/// Whether the two name one destination.
#[unsafe(no_mangle)]
pub extern "C" fn netio_address_equal(
    address: Option<&netio_address>,
    other: Option<&netio_address>,
    out: Option<&mut bool>,
) -> netio_status {
    output(out, false, || Ok(non_null!(address).0 == non_null!(other).0))
}

/// The address as a URL. Free with netio_string_free.
#[unsafe(no_mangle)]
pub extern "C" fn netio_address_url(
    address: Option<&netio_address>,
    out: Option<&mut *mut c_char>,
) -> netio_status {
    create_string(out, || Ok(&non_null!(address).0))
}

/// Frees an address.
#[unsafe(no_mangle)]
pub extern "C" fn netio_address_free(address: Option<Box<netio_address>>) -> netio_status {
    free(address)
}

/// Takes one address of a list, which is borrowed until this returns.
pub type netio_address_fn = Option<extern "C" fn(user: *mut c_void, address: *const netio_address)>;

pub(crate) fn visit_addresses(
    addresses: Vec<Address>,
    visit: netio_address_fn,
    user: *mut c_void,
) -> Result {
    let visit = non_null!(visit);
    addresses.into_iter().for_each(|address| visit(user, &netio_address(address)));
    Ok(())
}
