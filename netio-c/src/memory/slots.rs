//! A region that messages are received into.

use netio::Slots;

use crate::base::args::non_null;
use crate::base::call::{create, free, guard, output};
use crate::base::status::netio_status;
use crate::base::threads::assert_shared;
use crate::memory::region::netio_region;
use crate::runtime::options::netio_options;

/// A region cut into equal slots, which netio_options_set_slots gives to endpoints. A message lands
/// in the slot that has been free for longest, and comes as an event of its own, which has `slot`.
/// Freeing that event frees the slot. While none is free, the message's link waits.
pub struct netio_slots(pub(crate) Slots);

const _: () = assert_shared::<netio_slots>();

/// Cuts a region that is not lent into slots of `slot_size` bytes, for messages of `least_size`
/// bytes or more. Smaller messages, and those that are too large for a slot, arrive in netio's
/// memory. It takes the region over, even if it fails: do not use or free that handle again.
#[unsafe(no_mangle)]
pub extern "C" fn netio_slots_new(
    region: Option<Box<netio_region>>,
    slot_size: usize,
    least_size: usize,
    out: Option<&mut *mut netio_slots>,
) -> netio_status {
    create(out, || Ok(netio_slots(Slots::new(non_null!(region).region, slot_size, least_size)?)))
}

/// Has the endpoint receive into `slots`. Several endpoints may share them.
#[unsafe(no_mangle)]
pub extern "C" fn netio_options_set_slots(
    options: Option<&mut netio_options>,
    slots: Option<&netio_slots>,
) -> netio_status {
    guard(|| {
        non_null!(options).0.slots = Some(non_null!(slots).0.clone());
        Ok(())
    })
}

/// The number of slots.
#[unsafe(no_mangle)]
pub extern "C" fn netio_slots_count(
    slots: Option<&netio_slots>,
    out: Option<&mut usize>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(slots).0.count()))
}

/// How many slots hold no message, nor the start of one.
#[unsafe(no_mangle)]
pub extern "C" fn netio_slots_free_count(
    slots: Option<&netio_slots>,
    out: Option<&mut usize>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(slots).0.free()))
}

/// Frees the handle. The region stays until its options, endpoints and messages have gone too.
#[unsafe(no_mangle)]
pub extern "C" fn netio_slots_free(slots: Option<Box<netio_slots>>) -> netio_status {
    free(slots)
}
