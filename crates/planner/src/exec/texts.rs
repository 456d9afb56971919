//! Numbers the distinct values of a text column, NULL among them.

use std::hash::{BuildHasher, Hasher};
use std::hint::black_box;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ByteView, StringViewArray};
use arrow::buffer::Buffer;
use datafusion::error::Result;
use foldhash::quality::RandomState;

use super::slots::{RUN, Slots};

/// Arrow keeps a text of up to this many bytes in its view, padded with zeros.
const INLINE_BYTES: u32 = 12;
const BLOCK_BYTES: usize = 1 << 20;
/// It has no length, but is not padded with zeros, and so is no text's view.
const NULL: u128 = 1 << 127;

#[derive(Default)]
pub(super) struct Texts {
    slots: Slots,
    views: Vec<u128>,
    blocks: Vec<Vec<u8>>,
    hasher: RandomState,
    recent: Recent,
}

/// The numbers of views that came lately. Dictionaries and joins repeat their views, which saves reading the texts.
#[derive(Default)]
struct Recent {
    /// A view, its number, and the era in which it came. No era is 0.
    entries: Vec<(u128, u32, u32)>,
    /// What the views of this era point into.
    buffers: Vec<Buffer>,
    era: u32,
}

impl Recent {
    const MIN_ENTRIES: usize = 1 << 8;
    const MAX_ENTRIES: usize = 1 << 13;

    /// `known` is how many texts have a number.
    fn start(&mut self, texts: &StringViewArray, known: usize) {
        let (buffers, size) =
            (texts.data_buffers(), (8 * known).next_power_of_two().clamp(Self::MIN_ENTRIES, Self::MAX_ENTRIES));
        if size > self.entries.len() || self.era == u32::MAX {
            (self.entries, self.era) = (vec![(0, 0, 0); size], 1);
        }
        if buffers.len() != self.buffers.len() || buffers.iter().zip(&self.buffers).any(|(new, old)| !new.ptr_eq(old)) {
            (self.buffers, self.era) = (buffers.to_vec(), self.era + 1);
        }
    }

    #[inline(always)]
    fn place(&self, view: u128) -> usize {
        let folded = (view as u64).rotate_left(32) ^ (view >> 64) as u64;
        let mixed = u128::from(folded) * 0x9E37_79B9_7F4A_7C15;
        ((mixed as u64 ^ (mixed >> 64) as u64) >> 32) as usize & (self.entries.len() - 1)
    }

    #[inline(always)]
    fn get(&self, view: u128) -> Option<usize> {
        let (known, number, era) = self.entries[self.place(view)];
        (known == view && era == self.era).then_some(number as usize)
    }

    fn put(&mut self, view: u128, number: usize) {
        let place = self.place(view);
        self.entries[place] = (view, number as u32, self.era);
    }
}

fn is_inline(view: u128) -> bool {
    view as u32 <= INLINE_BYTES
}

fn bytes_of(view: u128, blocks: &[impl AsRef<[u8]>]) -> &[u8] {
    let ByteView { length, buffer_index, offset, .. } = view.into();
    &blocks[buffer_index as usize].as_ref()[offset as usize..][..length as usize]
}

impl Texts {
    /// Calls `found` with each row and the number of its text, in no order.
    pub fn number(&mut self, texts: &StringViewArray, mut found: impl FnMut(usize, usize)) -> Result<()> {
        self.recent.start(texts, self.views.len());
        let buffers: Vec<&[u8]> = texts.data_buffers().iter().map(Buffer::as_slice).collect();
        let nulls = texts.nulls().filter(|nulls| nulls.null_count() > 0);
        let mut unknown = Vec::with_capacity(RUN);
        for (row, view) in texts.views().iter().enumerate() {
            let view = if nulls.is_some_and(|nulls| nulls.is_null(row)) { NULL } else { *view };
            match self.recent.get(view) {
                Some(number) => found(row, number),
                None => {
                    unknown.push((row, view));
                    if unknown.len() == RUN {
                        self.look_up(&unknown, &buffers, &mut found)?;
                        unknown.clear();
                    }
                }
            }
        }
        self.look_up(&unknown, &buffers, &mut found)
    }

    fn look_up(
        &mut self,
        run: &[(usize, u128)],
        buffers: &[&[u8]],
        found: &mut impl FnMut(usize, usize),
    ) -> Result<()> {
        let ends = |bytes: &[u8]| u64::from(bytes[0] | bytes[bytes.len() - 1]);
        let touch = |view: u128| if is_inline(view) { 0 } else { ends(bytes_of(view, buffers)) };
        black_box(run.iter().fold(0, |all, (_, view)| all | touch(*view)));
        let mut hashes = [0; RUN];
        for (hash, (_, view)) in hashes.iter_mut().zip(run) {
            let mut hasher = self.hasher.build_hasher();
            if is_inline(*view) {
                hasher.write_u128(*view)
            } else {
                hasher.write(bytes_of(*view, buffers))
            }
            *hash = hasher.finish() as u32;
        }
        let hashes = &hashes[..run.len()];
        self.slots.prepare(hashes)?;
        self.slots.fetch(hashes, |number| self.views[number] as u64);
        self.slots.fetch(hashes, |number| match self.views[number] {
            known if is_inline(known) => 0,
            known => ends(bytes_of(known, &self.blocks)),
        });
        for (&(row, view), hash) in run.iter().zip(hashes) {
            let (number, is_new) = self.slots.number(*hash, |number| match self.views[number] {
                known if is_inline(view) => known == view,
                known => known as u64 == view as u64 && bytes_of(known, &self.blocks) == bytes_of(view, buffers),
            });
            if is_new {
                self.keep(view, buffers);
            }
            self.recent.put(view, number);
            found(row, number);
        }
        Ok(())
    }

    fn keep(&mut self, view: u128, buffers: &[&[u8]]) {
        if is_inline(view) {
            return self.views.push(view);
        }
        let bytes = bytes_of(view, buffers);
        if self.blocks.last().is_none_or(|block| block.len() + bytes.len() > block.capacity()) {
            let usual = (BLOCK_BYTES >> 8usize.saturating_sub(self.blocks.len())).max(bytes.len());
            self.blocks.push(Vec::with_capacity(usual));
        }
        let last = self.blocks.len() - 1;
        let offset = self.blocks[last].len() as u32;
        self.views.push(ByteView { buffer_index: last as u32, offset, ..view.into() }.as_u128());
        self.blocks[last].extend_from_slice(bytes);
    }

    pub fn size(&self) -> usize {
        let blocks: usize = self.blocks.iter().map(Vec::capacity).sum();
        self.slots.size() + self.views.capacity() * size_of::<u128>() + blocks + size_of_val(&self.recent.entries[..])
    }

    /// The texts by their numbers.
    pub fn finish(mut self) -> Result<ArrayRef> {
        let nulls = self.views.iter().position(|view| *view == NULL).map(|null| {
            self.views[null] = 0;
            (0..self.views.len()).map(|number| number != null).collect()
        });
        let blocks: Vec<_> = self.blocks.into_iter().map(Buffer::from_vec).collect();
        Ok(Arc::new(StringViewArray::try_new(self.views.into(), blocks, nulls)?))
    }
}
