//! One column of one row group, in as few bytes as still let it be filtered and picked from at once.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, NullBufferBuilder, StringViewArray, UInt8Array, UInt16Array, UInt32Array, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{ArrowNativeType, DataType};
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use foldhash::HashMap;
use itertools::Itertools;

use crate::file::BATCH_ROWS;

type Result<T> = std::result::Result<T, ArrowError>;

/// Text with more distinct values is kept as it is.
const MAX_DICTIONARY: usize = 4096;
/// A filter is tried on every value that a column can have if there are this many rows to each.
const ROWS_PER_VALUE: usize = 8;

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

    fn map<S: Copy, T>(&self, values: &[S], convert: impl Fn(S) -> T) -> Vec<T> {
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

enum Codes {
    Byte(Vec<u8>),
    Short(Vec<u16>),
    Word(Vec<u32>),
}

macro_rules! with_codes {
    ($codes:expr, $slice:ident => $body:expr) => {
        match $codes {
            Codes::Byte($slice) => $body,
            Codes::Short($slice) => $body,
            Codes::Word($slice) => $body,
        }
    };
}

enum Values {
    /// Whole numbers, dates, times and decimals, as their distance from the least. `span` is the greatest distance.
    Offsets {
        least: i128,
        span: u32,
        codes: Codes,
    },
    Dictionary {
        texts: StringViewArray,
        codes: Codes,
    },
    /// In pieces of [`BATCH_ROWS`], so that a batch holds on to little more than its own values.
    Plain(Vec<ArrayRef>),
    /// A column that the file does not have.
    Constant(ScalarValue),
}

pub(crate) struct PackedColumn {
    data_type: DataType,
    values: Values,
    /// Plain values have their own.
    nulls: Option<NullBuffer>,
}

impl PackedColumn {
    /// Every piece but the last has [`BATCH_ROWS`] rows.
    pub fn new(data_type: DataType, pieces: Vec<ArrayRef>) -> Self {
        let rows = pieces.iter().map(|piece| piece.len()).sum();
        let packed = match data_type.primitive_width() {
            _ if data_type == DataType::Utf8View => dictionary(&pieces, rows),
            _ if !is_whole(&data_type) => None,
            Some(4) => offsets::<i32>(&pieces, rows),
            Some(8) => offsets::<i64>(&pieces, rows),
            Some(16) => offsets::<i128>(&pieces, rows),
            _ => None,
        };
        let mut nulls = NullBufferBuilder::new(rows);
        for piece in pieces.iter().filter(|_| packed.is_some()) {
            match piece.nulls() {
                Some(own) => nulls.append_buffer(own),
                None => nulls.append_n_non_nulls(piece.len()),
            }
        }
        let values = packed.unwrap_or_else(|| Values::Plain(pieces.into_iter().map(compacted).collect()));
        Self { data_type, values, nulls: nulls.finish().filter(|nulls| nulls.null_count() > 0) }
    }

    pub fn constant(value: ScalarValue) -> Self {
        Self { data_type: value.data_type(), values: Values::Constant(value), nulls: None }
    }

    pub fn bytes(&self) -> usize {
        let of_codes = |codes: &Codes| with_codes!(codes, codes => size_of_val(&codes[..]));
        self.nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity())
            + match &self.values {
                Values::Offsets { codes, .. } => of_codes(codes),
                Values::Dictionary { texts, codes } => texts.get_array_memory_size() + of_codes(codes),
                Values::Plain(pieces) => pieces.iter().map(|piece| piece.get_array_memory_size()).sum(),
                Values::Constant(value) => value.size(),
            }
    }

    pub fn pick(&self, rows: &Rows) -> Result<ArrayRef> {
        let nulls = self.nulls.as_ref().map(|nulls| match rows {
            Rows::Range(range) => nulls.slice(range.start, range.len()),
            Rows::Listed(rows) => {
                BooleanBuffer::collect_bool(rows.len(), |at| nulls.is_valid(rows[at] as usize)).into()
            }
        });
        match &self.values {
            Values::Offsets { least, codes, .. } => with_codes!(codes, codes => self.widen(*least, codes, rows, nulls)),
            Values::Dictionary { texts, codes: Codes::Byte(codes) } => {
                take(texts, &UInt8Array::new(rows.map(codes, |code| code).into(), nulls), None)
            }
            Values::Dictionary { texts, codes } => take(
                texts,
                &UInt16Array::new(
                    with_codes!(codes, codes => rows.map(codes, |code| code.as_usize() as u16)).into(),
                    nulls,
                ),
                None,
            ),
            Values::Plain(pieces) => pick_plain(pieces, rows),
            Values::Constant(value) => Ok(value.to_array_of_size(rows.len())?),
        }
    }

    fn widen<C: Copy + Into<i64>>(
        &self,
        least: i128,
        codes: &[C],
        rows: &Rows,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let values = match self.data_type.primitive_width() {
            Some(4) => Buffer::from_vec(rows.map(codes, |code| (least as i32).wrapping_add(code.into() as i32))),
            Some(8) => Buffer::from_vec(rows.map(codes, |code| (least as i64).wrapping_add(code.into()))),
            _ => Buffer::from_vec(rows.map(codes, |code| least.wrapping_add(code.into().into()))),
        };
        let array =
            arrow::array::ArrayData::builder(self.data_type.clone()).len(rows.len()).add_buffer(values).nulls(nulls);
        Ok(make_array(array.build()?))
    }

    /// Every value that a row can have, by its code, if they are few beside `rows`. NULL is not among them.
    pub fn domain(&self, rows: usize) -> Option<ArrayRef> {
        match &self.values {
            Values::Dictionary { texts, .. } if texts.len() <= rows => Some(Arc::new(texts.clone())),
            Values::Offsets { least, span, .. } if (*span as usize) < rows / ROWS_PER_VALUE => {
                let codes = (0..=*span).collect_vec();
                self.widen(*least, &codes, &Rows::Range(0..codes.len()), None).ok()
            }
            _ => None,
        }
    }

    pub fn has_nulls(&self) -> bool {
        self.nulls.is_some()
    }

    /// Those of `kept` whose value `passes`, which has a bit for each of [`Self::domain`].
    pub fn keep_passing(&self, kept: &Kept, passes: &BooleanBuffer, null_passes: bool) -> BooleanBuffer {
        let (keep, rows) = (&kept.bits, kept.start..kept.start + kept.bits.len());
        let (Values::Offsets { codes, .. } | Values::Dictionary { codes, .. }) = &self.values else {
            return keep.clone();
        };
        let passed = match passes.set_slices().at_most_one() {
            Ok(None) => BooleanBuffer::new_unset(keep.len()),
            Ok(Some((start, end))) => with_codes!(codes, codes => {
                let (first, further) = (start as _, (end - start - 1) as _);
                sift(&codes[rows], keep, |code| code.wrapping_sub(first) <= further)
            }),
            Err(_) => {
                let table = passes.iter().collect_vec();
                with_codes!(codes, codes => sift(&codes[rows], keep, |code| table[code as usize]))
            }
        };
        match self.nulls.as_ref().map(|nulls| nulls.slice(kept.start, keep.len())) {
            None => passed,
            Some(nulls) if null_passes => &(&passed & nulls.inner()) | &(keep & &!nulls.inner()),
            Some(nulls) => &passed & nulls.inner(),
        }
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

fn is_whole(data_type: &DataType) -> bool {
    use DataType::*;
    matches!(data_type, Int32 | Int64 | Date32 | Time64(_) | Timestamp(..) | Decimal128(..))
}

fn offsets<T: ArrowNativeType + Ord + Into<i128>>(pieces: &[ArrayRef], rows: usize) -> Option<Values> {
    let native = |piece: &ArrayRef| {
        let data = piece.to_data();
        ScalarBuffer::<T>::new(data.buffers()[0].clone(), data.offset(), data.len())
    };
    let bounds = |piece: &ArrayRef| {
        let values = native(piece);
        match piece.nulls() {
            None => values.iter().copied().min().zip(values.iter().copied().max()),
            Some(nulls) => nulls.valid_indices().map(|row| values[row]).minmax().into_option(),
        }
    };
    let bounds = pieces.iter().filter_map(bounds).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
    let (least, greatest): (i128, i128) = (bounds.0.into(), bounds.1.into());
    let span = u32::try_from(greatest.checked_sub(least)?).ok()?;
    macro_rules! codes {
        ($variant:ident, $code:ty) => {{
            let mut codes = Vec::with_capacity(rows);
            // What stands under a NULL may be anything, and must still give a code within the span.
            let code = |value: &T| (((*value).into() as u32).wrapping_sub(least as u32)).min(span) as $code;
            pieces.iter().for_each(|piece| codes.extend(native(piece).iter().map(code)));
            Codes::$variant(codes)
        }};
    }
    let codes = match span {
        ..=0xFF => codes!(Byte, u8),
        0x100..=0xFFFF => codes!(Short, u16),
        _ => codes!(Word, u32),
    };
    Some(Values::Offsets { least, span, codes })
}

fn dictionary(pieces: &[ArrayRef], rows: usize) -> Option<Values> {
    let (mut by_text, mut texts, mut codes) = (HashMap::<&str, u16>::default(), Vec::new(), Vec::with_capacity(rows));
    for piece in pieces.iter().map(AsArray::as_string_view) {
        // Within a piece, equal views stand for equal texts, and are quicker to look up.
        let mut by_view = HashMap::<u128, u16>::default();
        for (row, view) in piece.views().iter().enumerate() {
            let mut code_of = |text| *by_text.entry(text).or_insert_with(|| (texts.len() as u16, texts.push(text)).0);
            codes.push(match piece.is_valid(row) {
                true => *by_view.entry(*view).or_insert_with(|| code_of(piece.value(row))),
                false => code_of(""),
            });
        }
        if texts.len() > MAX_DICTIONARY.min(rows / 2) {
            return None;
        }
    }
    let codes = if texts.len() <= 256 {
        Codes::Byte(codes.iter().map(|code| *code as u8).collect())
    } else {
        Codes::Short(codes)
    };
    Some(Values::Dictionary { texts: StringViewArray::from_iter_values(texts).gc(), codes })
}

/// Views would keep whole pages of the file alive.
fn compacted(array: ArrayRef) -> ArrayRef {
    array.as_string_view_opt().map_or_else(|| array.clone(), |texts| Arc::new(texts.gc()))
}

fn pick_plain(pieces: &[ArrayRef], rows: &Rows) -> Result<ArrayRef> {
    let parts: Vec<_> = match rows {
        Rows::Range(range) => {
            let part = |at: usize| {
                let (start, end) = (range.start.max(at * BATCH_ROWS), range.end.min((at + 1) * BATCH_ROWS));
                pieces[at].slice(start % BATCH_ROWS, end - start)
            };
            (range.start / BATCH_ROWS..range.end.div_ceil(BATCH_ROWS)).map(part).collect()
        }
        Rows::Listed(rows) => {
            let part = |run: &[u32]| {
                let within = UInt32Array::from_iter_values(run.iter().map(|row| row % BATCH_ROWS as u32));
                take(&pieces[run[0] as usize / BATCH_ROWS], &within, None)
            };
            rows.chunk_by(|a, b| *a as usize / BATCH_ROWS == *b as usize / BATCH_ROWS).map(part).try_collect()?
        }
    };
    const MAX_PIECES_HELD: usize = 8;
    match &parts[..] {
        [only] => Ok(only.clone()),
        _ => {
            let joined = concat(&parts.iter().map(AsRef::as_ref).collect_vec())?;
            Ok(if parts.len() > MAX_PIECES_HELD { compacted(joined) } else { joined })
        }
    }
}
