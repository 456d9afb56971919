//! Packs a column that the file's own reader has decoded.

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, StringViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use foldhash::HashMap;
use itertools::Itertools;

use super::packed::{Codes, PackedColumn, Values};

/// Text with more distinct values is kept as it is.
const MAX_DICTIONARY: usize = 4096;

/// Every piece but the last has a full batch of rows.
pub(crate) fn pack(data_type: DataType, pieces: Vec<ArrayRef>) -> PackedColumn {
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
    PackedColumn::new(data_type, packed.unwrap_or(Values::Plain(pieces)), nulls.finish())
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
    Some(Values::Offsets { least, span, codes, distinct: None })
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
