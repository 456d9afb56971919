//! Decodes the commonest Parquet columns straight into their packed form, which takes less time than to make Arrow arrays
//! of them. Whatever is unusual or damaged gives `None`, and is left to the library's reader, which also names the fault.

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{Array, StringViewArray, StringViewBuilder};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use bytes::Bytes;
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::runs::{Validity, look_up};
use crate::Column;
use crate::cache::{Codes, PackedColumn, Values};

/// What a column chunk is decoded to.
#[derive(Clone, Copy)]
pub(crate) enum Packing {
    Offsets { layout: Layout, least: i128, span: u32 },
    Dictionary,
}

/// How a whole number is written.
#[derive(Clone, Copy)]
pub(crate) enum Layout {
    Int32,
    Int64,
    BigEndian(usize),
}

fn is_lookup(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

impl Packing {
    /// `stored` is the column as the file has it.
    pub(super) fn of(chunk: &ColumnChunkMetaData, stored: &Column, wanted: &Column) -> Option<Self> {
        use DataType::*;
        let keeps_values = match (stored.data_type(), wanted.data_type()) {
            (Int32, Int64) => true,
            (Timestamp(from, _), Timestamp(to, _)) => from == to,
            (Decimal128(from, from_scale), Decimal128(to, to_scale)) => from <= to && from_scale == to_scale,
            (from, to) => from == to && matches!(from, Int32 | Int64 | Date32 | Time64(_) | Utf8View),
        };
        let column = chunk.column_descr();
        if !keeps_values
            || stored.is_hybrid
            || wanted.is_padded
            || column.max_rep_level() > 0
            || column.max_def_level() > 1
        {
            return None;
        }
        let in_data_pages = chunk.page_encoding_stats_mask().unwrap_or(chunk.encodings_mask());
        let layout = match column.physical_type() {
            PhysicalType::BYTE_ARRAY if *wanted.data_type() == Utf8View => {
                let overflowed = chunk.page_encoding_stats_mask().is_some_and(|used| used.is_set(Encoding::PLAIN));
                return (in_data_pages.encodings().any(is_lookup) && !overflowed).then_some(Self::Dictionary);
            }
            PhysicalType::INT32 => Layout::Int32,
            PhysicalType::INT64 => Layout::Int64,
            PhysicalType::FIXED_LEN_BYTE_ARRAY => Layout::BigEndian(column.type_length().try_into().ok()?),
            _ => return None,
        };
        let is_known = |encoding| is_lookup(encoding) || encoding == Encoding::PLAIN;
        let statistics = chunk.statistics().filter(|_| in_data_pages.encodings().any(is_known))?;
        // Every value is checked against these bounds, so they need not be trusted.
        let bound = |bytes: Option<&[u8]>| layout.map(bytes?, 1, |value| value)?.pop();
        let (least, greatest) = (bound(statistics.min_bytes_opt())?, bound(statistics.max_bytes_opt())?);
        Some(Self::Offsets { layout, least, span: greatest.checked_sub(least)?.try_into().ok()? })
    }

    /// `bytes` are those of the chunk.
    pub(super) fn decode(
        self,
        bytes: Bytes,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        data_type: &DataType,
    ) -> Option<PackedColumn> {
        let source = Arc::new(Placed { start: chunk.byte_range().0, bytes });
        let mut pages = SerializedPageReader::new(source, chunk, rows, None).ok()?.peekable();
        let dictionary = match pages.next_if(|page| page.as_ref().is_ok_and(Page::is_dictionary_page)) {
            Some(Ok(Page::DictionaryPage { buf, num_values, encoding, .. })) => {
                (encoding == Encoding::PLAIN || is_lookup(encoding)).then_some((buf, num_values as usize))?
            }
            _ => Default::default(),
        };
        let is_optional = chunk.column_descr().max_def_level() == 1;
        let mut pages = DataPages { pages, rows, is_optional, has_plain_pages: false };
        let (values, nulls) = match self {
            Self::Offsets { layout, least, span } => {
                let plain = |bytes: &[u8], count| layout.offsets(bytes, count, least, span);
                let (codes, nulls) = pages.narrowest(span, &plain(&dictionary.0, dictionary.1)?, &plain)?;
                let distinct = (!pages.has_plain_pages).then_some(dictionary.1);
                (Values::Offsets { least, span, codes, distinct }, nulls)
            }
            Self::Dictionary => {
                let texts = texts(dictionary.0, dictionary.1)?;
                let entries: Vec<_> = (0..texts.len() as u32).collect();
                let (codes, nulls) = pages.narrowest(*entries.last()?, &entries, &|_, _| None)?;
                (Values::Dictionary { texts, codes }, nulls)
            }
        };
        Some(PackedColumn::new(data_type.clone(), values, nulls))
    }
}

impl Layout {
    #[inline]
    fn map<T>(self, bytes: &[u8], count: usize, convert: impl FnMut(i128) -> T) -> Option<Vec<T>> {
        fn big_endian<const N: usize>(bytes: [u8; N]) -> i128 {
            i128::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))) >> (128 - 8 * N)
        }
        macro_rules! each {
            ($read:expr) => {
                bytes.as_chunks().0.get(..count)?.iter().copied().map($read).map(i128::from).map(convert).collect()
            };
        }
        macro_rules! by_layout {
            ($($width:literal)*) => {
                match self {
                    Self::Int32 => each!(i32::from_le_bytes),
                    Self::Int64 => each!(i64::from_le_bytes),
                    $(Self::BigEndian($width) => each!(big_endian::<$width>),)*
                    Self::BigEndian(_) => return None,
                }
            };
        }
        Some(by_layout!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16))
    }

    fn offsets(self, bytes: &[u8], count: usize, least: i128, span: u32) -> Option<Vec<u32>> {
        let mut are_within = true;
        let offsets = self.map(bytes, count, |value| {
            let offset = value.wrapping_sub(least).cast_unsigned();
            are_within &= offset <= span.into();
            offset as u32
        });
        offsets.filter(|_| are_within)
    }
}

/// Each text follows its length.
fn texts(page: Bytes, count: usize) -> Option<StringViewArray> {
    let (mut texts, mut at) = (StringViewBuilder::with_capacity(count.min(page.len())), 0u32);
    let block = texts.append_block(page.clone().into());
    for _ in 0..count {
        let length = u32::from_le_bytes(*page.get(at as usize..)?.first_chunk()?);
        texts.try_append_view(block, at.checked_add(4)?, length).ok()?;
        at = (at + 4).checked_add(length)?;
    }
    Some(texts.finish())
}

struct DataPages<P> {
    pages: P,
    rows: usize,
    is_optional: bool,
    has_plain_pages: bool,
}

/// Gives the codes of so many values, which a page has in full.
type Plain<'a> = &'a dyn Fn(&[u8], usize) -> Option<Vec<u32>>;

impl<P: Iterator<Item = Result<Page, ParquetError>>> DataPages<P> {
    /// `dictionary` has the code of each entry.
    fn narrowest(
        &mut self,
        greatest: u32,
        dictionary: &[u32],
        plain: Plain<'_>,
    ) -> Option<(Codes, Option<NullBuffer>)> {
        match greatest {
            ..=0xFF => self.decode(dictionary, plain, |code| code as u8, Codes::Byte),
            0x100..=0xFFFF => self.decode(dictionary, plain, |code| code as u16, Codes::Short),
            _ => self.decode(dictionary, plain, |code| code, Codes::Word),
        }
    }

    fn decode<C: Copy + Default>(
        &mut self,
        dictionary: &[u32],
        plain: Plain<'_>,
        narrow: impl Fn(u32) -> C + Copy,
        wrap: fn(Vec<C>) -> Codes,
    ) -> Option<(Codes, Option<NullBuffer>)> {
        let dictionary: Vec<_> = dictionary.iter().copied().map(narrow).collect();
        let (mut codes, mut validity, mut rows_left) =
            (Vec::with_capacity(self.rows + 64), Validity::default(), self.rows);
        for page in &mut self.pages {
            let page = page.ok()?;
            let (rows, (levels, values)) = (page.num_values() as usize, levels_and_values(&page, self.is_optional)?);
            rows_left = rows_left.checked_sub(rows)?;
            match if self.is_optional { validity.append(levels, rows)? } else { rows } {
                0 => {}
                count if is_lookup(page.encoding()) => look_up(values, count, &dictionary, &mut codes)?,
                count if page.encoding() == Encoding::PLAIN => {
                    self.has_plain_pages = true;
                    codes.extend(plain(values, count)?.into_iter().map(narrow));
                }
                _ => return None,
            }
        }
        let nulls = validity.spread(&mut codes);
        (rows_left == 0).then(|| (wrap(codes), nulls))
    }
}

fn levels_and_values(page: &Page, is_optional: bool) -> Option<(&[u8], &[u8])> {
    match page {
        Page::DataPage { buf, .. } if !is_optional => Some((&[], buf)),
        Page::DataPage { buf, def_level_encoding: Encoding::RLE, .. } => {
            let (length, rest) = buf.split_first_chunk()?;
            rest.split_at_checked(u32::from_le_bytes(*length) as usize)
        }
        Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
            buf.get(*rep_levels_byte_len as usize..)?.split_at_checked(*def_levels_byte_len as usize)
        }
        _ => None,
    }
}

/// Bytes at their place in a file.
struct Placed {
    start: u64,
    bytes: Bytes,
}

impl Length for Placed {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Placed {
    type T = Cursor<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.get_bytes(start, self.len().saturating_sub(start) as usize).map(Cursor::new)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.bytes.get_bytes(start.saturating_sub(self.start), length)
    }
}
