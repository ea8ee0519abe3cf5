//! The half of a ring that another thread fills.

use netio::RingProducer;

use crate::base::args::non_null;
use crate::base::call::{create, free, guard, output};
use crate::base::status::netio_status;
use crate::base::threads::assert_movable;
use crate::memory::ring::{netio_ring, netio_ring_bytes};

/// Writes a ring on one thread, while another sends from the ring itself.
pub struct netio_ring_producer(RingProducer);

const _: () = assert_movable::<netio_ring_producer>();

/// Splits off the half that fills the ring. From then on this call, netio_ring_space and
/// netio_ring_fill give NETIO_IN_USE.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_producer_new(
    ring: Option<&mut netio_ring>,
    out: Option<&mut *mut netio_ring_producer>,
) -> netio_status {
    create(out, || Ok(netio_ring_producer(non_null!(ring).0.producer()?)))
}

/// As netio_ring_space.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_producer_space(
    producer: Option<&mut netio_ring_producer>,
    out: Option<&mut netio_ring_bytes>,
) -> netio_status {
    output(out, netio_ring_bytes::none(), || {
        let (first, second) = non_null!(producer).0.space()?;
        Ok(netio_ring_bytes::new(&raw mut *first, &raw mut *second))
    })
}

/// As netio_ring_fill.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_producer_fill(
    producer: Option<&mut netio_ring_producer>,
    size: usize,
) -> netio_status {
    guard(|| Ok(non_null!(producer).0.fill(size)?))
}

/// As netio_ring_filled.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_producer_filled(
    producer: Option<&netio_ring_producer>,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(producer).0.filled()))
}

/// As netio_ring_released. It moves as sends end, whatever the ring's thread is doing.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_producer_released(
    producer: Option<&mut netio_ring_producer>,
    out: Option<&mut u64>,
) -> netio_status {
    output(out, 0, || Ok(non_null!(producer).0.released()))
}

/// Frees a producer. The ring can still send what has been filled.
#[unsafe(no_mangle)]
pub extern "C" fn netio_ring_producer_free(
    producer: Option<Box<netio_ring_producer>>,
) -> netio_status {
    free(producer)
}
