//! The statistics in the log, made safe to prune by.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringViewArray, StructArray, UInt64Array};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Field, Int64Type, TimestampMicrosecondType};
use itertools::Itertools;
use lakemoor_scan::{Column, DataFile, Zone, values_from_json};

use super::Log;

/// Some writers pass a decimal bound through a double.
const DIGITS_OF_A_DOUBLE: u8 = 15;

pub struct Statistics {
    /// For each file.
    pub rows: Vec<Option<u64>>,
    columns: Vec<Column>,
    parsed: Option<StructArray>,
}

fn named(name: &str, data_type: DataType) -> Column {
    Column::new(None, Arc::new(Field::new(name, data_type, true)), Vec::new())
}

fn record(name: &str, members: Vec<Column>) -> Column {
    let field = Field::new_struct(name, members.iter().map(|member| member.field.clone()).collect_vec(), true);
    Column::new(None, Arc::new(field), members)
}

/// `texts` are each file's statistics. If they cannot be parsed, nothing is known.
pub fn read(log: &Log, texts: &[Option<&str>]) -> Statistics {
    let has_bounds = |(position, column): &(usize, &Column)| {
        // Bounds from before a column was widened were rounded as the old type is.
        let was_widened = log.schema["fields"][position]["metadata"]["delta.typeChanges"].is_array();
        let is_ordered = match column.data_type() {
            DataType::Decimal128(precision, _) => *precision <= DIGITS_OF_A_DOUBLE,
            DataType::Utf8View => !column.is_padded,
            kind => kind.is_numeric() || kind.is_temporal(),
        };
        is_ordered && !was_widened && !log.partition_keys.contains(position)
    };
    let (positions, columns): (Vec<_>, Vec<_>) =
        log.columns.columns.iter().enumerate().filter(has_bounds).map(|(at, column)| (at, column.clone())).unzip();
    let members = |kind: Option<DataType>| {
        let member = |(at, column): (&usize, &Column)| {
            named(&log.columns.names[*at].names[0], kind.clone().unwrap_or(column.data_type().clone()))
        };
        positions.iter().zip(&columns).map(member).collect_vec()
    };
    let parts = vec![
        named("numRecords", DataType::Int64),
        record("minValues", members(None)),
        record("maxValues", members(None)),
        record("nullCount", members(Some(DataType::Int64))),
    ];
    let parsed = values_from_json(texts, &record("stats", parts)).ok().map(|parsed| parsed.as_struct().clone());
    let rows = parsed.as_ref().map_or(vec![None; texts.len()], |parsed| counts(parsed.column(0)).iter().collect());
    Statistics { rows, columns, parsed }
}

fn counts(values: &ArrayRef) -> UInt64Array {
    values.as_primitive::<Int64Type>().unary_opt(|count| u64::try_from(count).ok())
}

impl Statistics {
    /// By column id.
    pub fn zones(&self, files: &[DataFile]) -> Vec<(i32, Zone)> {
        let Some(parsed) = &self.parsed else { return Vec::new() };
        // With a deletion vector, the count may or may not include the deleted rows.
        let has_vector: BooleanArray = files.iter().map(|file| Some(!file.deletes.is_empty())).collect();
        let may_hold_nan = BooleanArray::from(vec![true; files.len()]);
        let zone = |(position, column): (usize, &Column)| {
            let [min, max, nulls] = [1, 2, 3].map(|part| parsed.column(part).as_struct().column(position));
            (is_null(min).ok()?.has_false() || is_null(nulls).ok()?.has_false()).then_some(())?;
            let zone = Zone { min: min.clone(), max: widened(max), nulls: counts(&nullif(nulls, &has_vector).ok()?) };
            Some((column.id?, zone.allowing_for_nan(&may_hold_nan).ok()?))
        };
        self.columns.iter().enumerate().filter_map(zone).collect()
    }
}

/// Writers cut timestamps to the millisecond, and text to a prefix.
fn widened(max: &ArrayRef) -> ArrayRef {
    match max.data_type() {
        DataType::Timestamp(_, zone) => {
            let later = max
                .as_primitive::<TimestampMicrosecondType>()
                .unary::<_, TimestampMicrosecondType>(|micros| micros.saturating_add(1000));
            Arc::new(later.with_timezone_opt(zone.clone()))
        }
        DataType::Utf8View => Arc::new(
            max.as_string_view()
                .iter()
                .map(|text| Some(format!("{}{}", text?, char::MAX)))
                .collect::<StringViewArray>(),
        ),
        _ => max.clone(),
    }
}
