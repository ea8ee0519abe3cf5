//! The size of each message, which both sides work out from its sequence number.

#[derive(Clone, Copy)]
pub struct Sizes {
    least: usize,
    choices: u64,
}

impl Sizes {
    pub fn new(least: usize, most: usize) -> Sizes {
        Sizes { least, choices: (most - least + 1) as u64 }
    }

    pub fn most(self) -> usize {
        self.least + self.choices as usize - 1
    }

    pub fn mean(self) -> f64 {
        (self.least + self.most()) as f64 / 2.0
    }

    /// The numbers are scrambled, so that the processor cannot predict the sizes.
    #[inline(always)]
    pub fn of(self, sequence: u64) -> usize {
        const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
        if self.choices == 1 {
            return self.least;
        }
        let spread = sequence.wrapping_mul(ODD);
        let random = (spread ^ spread >> 32).wrapping_mul(ODD) >> 32;
        self.least + ((random * self.choices) >> 32) as usize
    }
}
