//! Numbers the distinct values of a text column, NULL among them.

use std::hash::{BuildHasher, Hasher};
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
}

fn is_inline(view: u128) -> bool {
    view as u32 <= INLINE_BYTES
}

fn bytes_of(view: u128, blocks: &[impl AsRef<[u8]>]) -> &[u8] {
    let ByteView { length, buffer_index, offset, .. } = view.into();
    &blocks[buffer_index as usize].as_ref()[offset as usize..][..length as usize]
}

impl Texts {
    /// Calls `found` with each row and the number of its text.
    pub fn number(&mut self, texts: &StringViewArray, mut found: impl FnMut(usize, usize)) -> Result<()> {
        let buffers: Vec<&[u8]> = texts.data_buffers().iter().map(Buffer::as_slice).collect();
        let (mut views, mut hashes) = ([0; RUN], [0; RUN]);
        for (first, given) in (0..).step_by(RUN).zip(texts.views().chunks(RUN)) {
            let views = &mut views[..given.len()];
            views.copy_from_slice(given);
            if let Some(nulls) = texts.nulls().filter(|nulls| nulls.null_count() > 0) {
                (first..).zip(&mut *views).filter(|(row, _)| nulls.is_null(*row)).for_each(|(_, view)| *view = NULL);
            }
            for (hash, view) in hashes.iter_mut().zip(&*views) {
                let mut hasher = self.hasher.build_hasher();
                if is_inline(*view) {
                    hasher.write_u128(*view)
                } else {
                    hasher.write(bytes_of(*view, &buffers))
                }
                *hash = hasher.finish() as u32;
            }
            self.slots.prepare(&hashes[..views.len()])?;
            for (row, (&view, hash)) in (first..).zip(views.iter().zip(hashes)) {
                let (number, is_new) = self.slots.number(hash, |number| match self.views[number] {
                    known if is_inline(view) => known == view,
                    known => known as u64 == view as u64 && bytes_of(known, &self.blocks) == bytes_of(view, &buffers),
                });
                if is_new {
                    self.keep(view, &buffers);
                }
                found(row, number);
            }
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
        self.slots.size() + self.views.capacity() * size_of::<u128>() + blocks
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
