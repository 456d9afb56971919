//! A hash table that numbers things as they first come. Its user keeps the things, and compares them.

use std::hint::black_box;

use datafusion::common::resources_err;
use datafusion::error::Result;

/// Lookups are made in runs of this many, whose slots are first fetched from memory together.
pub(super) const RUN: usize = 256;
/// A smaller table stays in the processor's cache.
const CACHED_SLOTS: usize = 1 << 15;
const MAX_LEN: usize = 1 << 31;

#[derive(Default)]
pub(super) struct Slots {
    /// Zero, or a hash in the upper half and one more than its number in the lower. At most half are taken.
    slots: Vec<u64>,
    len: usize,
}

impl Slots {
    /// Must come before each run of lookups.
    pub fn prepare(&mut self, hashes: &[u32]) -> Result<()> {
        let most = self.len + hashes.len();
        if most > MAX_LEN {
            return resources_err!("one thread cannot hold more than {MAX_LEN} groups; use more threads");
        } else if 2 * most > self.slots.len() {
            self.grow((2 * most).next_power_of_two().max(4 * self.slots.len().min(1 << 18)));
        }
        if self.slots.len() > CACHED_SLOTS {
            let mask = self.slots.len() - 1;
            black_box(hashes.iter().fold(0, |all, hash| all | self.slots[*hash as usize & mask]));
        }
        Ok(())
    }

    /// Reads something of each thing that `hashes` are likely to find. These reads overlap, and so bring it into the
    /// processor's cache sooner than the lookups would.
    #[inline(always)]
    pub fn fetch(&self, hashes: &[u32], read: impl Fn(usize) -> u64) {
        if self.slots.len() > CACHED_SLOTS {
            let mask = self.slots.len() - 1;
            let likely = |hash: &u32| {
                let slot = self.slots[*hash as usize & mask];
                if (slot >> 32) as u32 == *hash { (slot as u32).saturating_sub(1) as usize } else { 0 }
            };
            black_box(hashes.iter().map(likely).fold(0, |all, number| all | read(number)));
        }
    }

    fn grow(&mut self, capacity: usize) {
        let (old, mask) = (std::mem::replace(&mut self.slots, vec![0; capacity]), capacity - 1);
        for slot in old.into_iter().filter(|slot| *slot != 0) {
            let mut at = (slot >> 32) as usize & mask;
            while self.slots[at] != 0 {
                at = (at + 1) & mask;
            }
            self.slots[at] = slot;
        }
    }

    /// The thing's number, and whether it is new.
    #[inline(always)]
    pub fn number(&mut self, hash: u32, is_it: impl Fn(usize) -> bool) -> (usize, bool) {
        let mask = self.slots.len() - 1;
        let mut at = hash as usize & mask;
        loop {
            let slot = self.slots[at];
            if slot == 0 {
                self.len += 1;
                self.slots[at] = u64::from(hash) << 32 | self.len as u64;
                return (self.len - 1, true);
            } else if (slot >> 32) as u32 == hash && is_it(slot as u32 as usize - 1) {
                return (slot as u32 as usize - 1, false);
            }
            at = (at + 1) & mask;
        }
    }

    pub fn size(&self) -> usize {
        size_of_val(&self.slots[..])
    }
}
