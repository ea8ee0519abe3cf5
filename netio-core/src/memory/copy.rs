//! Copies messages into a page, one after another.

/// How far ahead lines are asked for. A page has often left the cache since its last use, and with
/// many links open the processor does not foresee these writes.
const AHEAD: usize = 1024;

/// Asks the processor to bring the memory at `place` into its cache. This is only a hint, so any
/// address will do. It does nothing except on x86-64.
#[inline(always)]
#[allow(unused_variables, clippy::not_unsafe_ptr_arg_deref, reason = "nothing is read")]
pub fn prefetch<T>(place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, at any address, and x86-64 always has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(place.cast());
    }
}

/// As `copy_from_slice`, where more will soon be written after `to`.
#[inline(always)]
pub(super) fn append(to: &mut [u8], from: &[u8]) {
    let len = from.len();
    if !(16..=64).contains(&len) || to.len() != len {
        return append_any(to, from);
    }
    prefetch(to.as_ptr().wrapping_add(AHEAD));
    // A call would cost more than the copy.
    if len >= 32 { copy_ends::<32>(to, from) } else { copy_ends::<16>(to, from) }
}

/// Copies the first and the last `N` bytes, which may overlap.
#[inline(always)]
fn copy_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
    let last = from.len() - N;
    to[..N].copy_from_slice(&from[..N]);
    to[last..][..N].copy_from_slice(&from[last..]);
}

#[inline(never)]
fn append_any(to: &mut [u8], from: &[u8]) {
    let ask = |at| prefetch(to.as_ptr().wrapping_add(AHEAD + at));
    match from.len() {
        // Among mixed lengths, a loop whose end the processor cannot foresee costs more than it saves.
        ..=512 => [0, 64, 128, 192].into_iter().for_each(ask),
        len @ ..=AHEAD => (0..len).step_by(64).for_each(ask),
        _ => {}
    }
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_is_copied_and_nothing_beside_it() {
        let from = Vec::from_iter(1..=200);
        for len in 0..=from.len() {
            let mut page = [0; 300];
            super::append(&mut page[50..50 + len], &from[..len]);
            assert_eq!(page[..], [&[0; 50], &from[..len], &[0; 250][len..]].concat());
        }
    }
}
