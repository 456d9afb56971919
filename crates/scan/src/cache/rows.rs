//! Sets of rows within a row group.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, Buffer};
use itertools::Itertools;

use crate::file::BATCH_ROWS;

/// Some rows of a row group, in order.
#[derive(Clone)]
pub(crate) enum Rows {
    Range(Range<usize>),
    Listed(Vec<u32>),
}

impl Rows {
    pub fn len(&self) -> usize {
        match self {
            Self::Range(range) => range.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    pub fn get(&self, at: usize) -> usize {
        match self {
            Self::Range(range) => range.start + at,
            Self::Listed(rows) => rows[at] as usize,
        }
    }

    pub(super) fn map<S: Copy, T>(&self, values: &[S], convert: impl Fn(S) -> T) -> Vec<T> {
        match self {
            Self::Range(range) => values[range.clone()].iter().map(|value| convert(*value)).collect(),
            Self::Listed(rows) => rows.iter().map(|row| convert(values[*row as usize])).collect(),
        }
    }
}

/// Which of a run of rows are still wanted.
#[derive(Clone)]
pub(crate) struct Kept {
    /// The row that the first bit is for.
    pub start: usize,
    pub bits: BooleanBuffer,
}

impl Kept {
    /// The rows, about a batch at a time.
    pub fn in_batches(self) -> impl Iterator<Item = Rows> {
        let (Self { start: offset, bits: keep }, mut start) = (self, 0);
        std::iter::from_fn(move || {
            let mut rows = Vec::new();
            while start < keep.len() {
                let own = keep.slice(start, BATCH_ROWS.min(keep.len() - start));
                let (kept, first) = (own.count_set_bits(), offset + start);
                if rows.len() + kept > BATCH_ROWS {
                    break;
                }
                start += own.len();
                if rows.is_empty() && kept == own.len() {
                    return Some(Rows::Range(first..first + kept));
                }
                rows.reserve(kept);
                append_set_rows(&mut rows, &own, first as u32);
            }
            (!rows.is_empty()).then_some(Rows::Listed(rows))
        })
    }
}

fn append_set_rows(rows: &mut Vec<u32>, bits: &BooleanBuffer, first: u32) {
    for (mut word, first) in bits.bit_chunks().iter_padded().zip((first..).step_by(64)) {
        if word == u64::MAX {
            rows.extend(first..first + 64);
            continue;
        }
        rows.extend((0..word.count_ones()).map(|_| {
            let row = first + word.trailing_zeros();
            word &= word - 1;
            row
        }));
    }
}

/// Tests 64 values at a time, which the compiler turns into vector code, unless few of them are still kept.
pub(crate) fn sift<T: Copy>(values: &[T], keep: &BooleanBuffer, test: impl Fn(T) -> bool) -> BooleanBuffer {
    const FEW: u32 = 10;
    let sift_word = |(values, mut kept): (&[T], u64)| match <&[T; 64]>::try_from(values) {
        Ok(values) if kept.count_ones() > FEW => {
            let bytes = values.map(|value| u8::from(test(value)));
            // The product gathers the lowest bits of eight bytes in its highest byte.
            let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
            kept & bytes.as_chunks().0.iter().enumerate().fold(0, |word, (at, eight)| word | gather(eight) << (8 * at))
        }
        _ => {
            let mut passed = 0;
            while kept != 0 {
                passed |= u64::from(test(values[kept.trailing_zeros() as usize])) << kept.trailing_zeros();
                kept &= kept - 1;
            }
            passed
        }
    };
    let words = values.chunks(64).zip(keep.bit_chunks().iter_padded()).map(sift_word).map(u64::to_le).collect_vec();
    BooleanBuffer::new(Buffer::from_vec(words), 0, values.len())
}
