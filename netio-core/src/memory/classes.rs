//! The sizes that a pool's buffers come in.
//!
//! A buffer is a whole page, or a half, a quarter and so on of one. The smallest is one *unit*,
//! and quotas and credit are counted in units. A peer works out the same sizes from the size of the
//! whole buffer, so both ends agree on what a frame costs.

/// A page is halved at most this often, so that one `u64` can map its units.
pub(super) const MAX_ORDER: u8 = 6;
/// No buffer is smaller, so any control frame fits in one unit.
const MIN_UNIT: usize = 1024;

/// A buffer of *order* `k` takes `1 << k` units.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SizeClasses {
    whole: usize,
    unit: usize,
    top: u8,
}

impl SizeClasses {
    /// The sizes of a pool whose largest buffer holds `whole` bytes.
    pub fn dividing(whole: usize) -> SizeClasses {
        match (1..=MAX_ORDER).rev().find(|order| whole >> order >= MIN_UNIT) {
            Some(top) => SizeClasses { whole, unit: (whole >> top) / 64 * 64, top },
            None => SizeClasses::undivided(whole),
        }
    }

    /// One size only, so that every frame costs one unit.
    pub fn undivided(whole: usize) -> SizeClasses {
        SizeClasses { whole, unit: whole, top: 0 }
    }

    /// The order of a whole page.
    #[inline]
    pub fn top(&self) -> u8 {
        self.top
    }

    #[inline]
    pub fn units_per_page(&self) -> usize {
        1 << self.top
    }

    /// The capacity of a buffer, in bytes.
    #[inline]
    pub fn size(&self, order: u8) -> usize {
        if order >= self.top { self.whole } else { self.unit << order }
    }

    /// The order of the smallest buffer that holds `len` bytes, or else of a whole page.
    #[inline]
    pub fn order_for(&self, len: usize) -> u8 {
        if len <= self.unit {
            return 0;
        }
        (1..self.top).find(|order| len <= self.unit << order).unwrap_or(self.top)
    }

    /// The units of the smallest buffer that holds `len` bytes.
    #[inline]
    pub fn cost(&self, len: usize) -> usize {
        1 << self.order_for(len)
    }

    /// The order of the largest buffer that `units` pay for, or else of the smallest.
    #[inline]
    pub fn order_within(&self, units: usize) -> u8 {
        (units.max(1).ilog2() as u8).min(self.top)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_page_divides_into_64_units_of_4_kib() {
        let classes = SizeClasses::dividing((256 << 10) + 256);
        assert_eq!((classes.units_per_page(), classes.size(0)), (64, 4096));
        assert_eq!(
            [64, 4096, 4097, 131_072, 131_073].map(|len| classes.cost(len)),
            [1, 1, 2, 32, 64]
        );
    }

    #[test]
    fn every_length_fits_the_buffer_that_it_pays_for() {
        for whole in [1280, 2304, 3256, 16_640, 123_136, (16 << 20) + 256] {
            let classes = SizeClasses::dividing(whole);
            assert!(classes.size(0) >= MIN_UNIT && classes.size(0) << classes.top() <= whole);
            for len in (1..=whole).step_by(whole / 999) {
                assert!(classes.size(classes.order_within(classes.cost(len))) >= len);
            }
        }
    }
}
