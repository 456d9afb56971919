//! One column of one row group, in as few bytes as still let it be filtered and picked from at once.

use std::sync::{Arc, OnceLock};

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array, UInt64Array, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use datafusion::common::ScalarValue;
use itertools::Itertools;

use super::rows::{Kept, Rows, sift};
use crate::Zone;
use crate::file::BATCH_ROWS;

type Result<T> = std::result::Result<T, ArrowError>;

/// A filter is tried on every value that a column can have if there are this many rows to each.
const ROWS_PER_VALUE: usize = 8;
/// Bounds for each batch are worth testing if they cover less than this share of the column's range, on average.
const CLUSTERED_BELOW: f64 = 0.25;

pub(crate) enum Codes {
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

pub(crate) enum Values {
    /// Whole numbers, dates, times and decimals, as their distance from the least. `span` is the greatest distance.
    Offsets {
        least: i128,
        span: u32,
        codes: Codes,
        /// Known if the file has a dictionary of them.
        distinct: Option<usize>,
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
    zone: OnceLock<Option<Zone>>,
}

impl PackedColumn {
    /// The codes under NULLs must be those of some value.
    pub fn new(data_type: DataType, values: Values, nulls: Option<NullBuffer>) -> Self {
        Self { data_type, values, nulls: nulls.filter(|nulls| nulls.null_count() > 0), zone: OnceLock::new() }
    }

    pub fn constant(value: ScalarValue) -> Self {
        Self::new(value.data_type(), Values::Constant(value), None)
    }

    pub fn bytes(&self) -> usize {
        let of_codes = |codes: &Codes| with_codes!(codes, codes => size_of_val(&codes[..]));
        self.nulls.as_ref().map_or(0, |nulls| nulls.buffer().capacity())
            + match &self.values {
                Values::Offsets { codes, .. } => of_codes(codes),
                Values::Dictionary { texts, codes } => texts.get_array_memory_size() + of_codes(codes),
                Values::Plain(pieces) => bytes_of(pieces),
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
            Values::Dictionary { texts, codes } => take(
                texts,
                &UInt32Array::new(with_codes!(codes, codes => rows.map(codes, Into::into)).into(), nulls),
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

    /// How many distinct values it has, if that is known, and for numbers the length of their range.
    pub fn distinct(&self) -> Option<(usize, Option<u64>)> {
        match &self.values {
            Values::Offsets { distinct, span, .. } => Some(((*distinct)?, Some(u64::from(*span) + 1))),
            Values::Dictionary { texts, .. } => Some((texts.len(), None)),
            _ => None,
        }
    }

    /// The bounds of each [`BATCH_ROWS`] rows, if like values lie together.
    pub fn zone(&self) -> Option<&Zone> {
        let find = || {
            let Values::Offsets { least, span, codes, .. } = &self.values else { return None };
            let (low, high): (Vec<u32>, Vec<u32>) = with_codes!(codes, codes => bounds_by_batch(codes));
            let covered = low.iter().zip(&high).map(|(low, high)| f64::from(high - low)).sum::<f64>();
            let all = (covered < CLUSTERED_BELOW * f64::from(*span) * low.len() as f64)
                .then_some(Rows::Range(0..low.len()))?;
            let nulls = UInt64Array::from(vec![self.nulls.is_none().then_some(0); low.len()]);
            Some(Zone {
                min: self.widen(*least, &low, &all, None).ok()?,
                max: self.widen(*least, &high, &all, None).ok()?,
                nulls,
            })
        };
        self.zone.get_or_init(find).as_ref()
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

fn bounds_by_batch<C: Copy + Ord + Into<u32>>(codes: &[C]) -> (Vec<u32>, Vec<u32>) {
    let bounds =
        |codes: &[C]| codes.iter().fold((codes[0], codes[0]), |(low, high), code| (low.min(*code), high.max(*code)));
    codes.chunks(BATCH_ROWS).map(bounds).map(|(low, high)| (low.into(), high.into())).unzip()
}

/// Pieces of text share the pages that they point into.
fn bytes_of(pieces: &[ArrayRef]) -> usize {
    let Some(texts) = pieces.iter().map(AsArray::as_string_view_opt).collect::<Option<Vec<_>>>() else {
        return pieces.iter().map(|piece| piece.get_array_memory_size()).sum();
    };
    let buffers = texts.iter().flat_map(|piece| piece.data_buffers().iter().chain([piece.views().inner()]));
    buffers.unique_by(|buffer| buffer.data_ptr()).map(Buffer::capacity).sum()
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
