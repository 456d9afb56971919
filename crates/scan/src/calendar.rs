//! Older writers count days before October 1582 by the Julian calendar. We keep the date that they meant.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Date32Type, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use chrono::NaiveDate;

use crate::Column;

/// 1582-10-15, in days since 1970.
const FIRST_GREGORIAN_DAY: i64 = -141_427;

/// Which of a file's values are in the hybrid calendar.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Hybrid {
    pub dates: bool,
    pub timestamps: bool,
}

impl Hybrid {
    /// From what Spark and Hive note in a Parquet or Avro file.
    pub fn noted<'a>(note: impl Fn(&str) -> Option<&'a str>, has_int96: bool) -> Self {
        let spark = note("org.apache.spark.version");
        let is_legacy = |since: &str, mark: &str| spark.is_some_and(|version| version < since) || note(mark).is_some();
        let in_spark = is_legacy("3.0", "org.apache.spark.legacyDateTime");
        Self {
            dates: in_spark || note("writer.date.proleptic").or(note("writer.proleptic")) == Some("false"),
            timestamps: if has_int96 { is_legacy("3.1", "org.apache.spark.legacyINT96") } else { in_spark },
        }
    }

    pub fn mark(self, columns: &mut [Column]) {
        for column in columns {
            column.is_hybrid = match column.data_type() {
                DataType::Date32 => self.dates,
                DataType::Timestamp(..) => self.timestamps,
                _ => false,
            };
            self.mark(&mut column.children);
        }
    }
}

fn gregorian_day(day: i64) -> i64 {
    if day >= FIRST_GREGORIAN_DAY {
        return day;
    }
    // Counted from 1 March 4801 BC, so that a leap day ends its year.
    let since_march = day + 2_440_588 + 32_082;
    let years = (4 * since_march + 3).div_euclid(1461);
    let in_year = since_march - (1461 * years).div_euclid(4);
    let months = (5 * in_year + 2) / 153;
    let (year, month) = (years - 4800 + months / 10, months + 3 - 12 * (months / 10));
    let first = i32::try_from(year).ok().and_then(|year| NaiveDate::from_ymd_opt(year, month as u32, 1));
    first.map_or(day, |first| i64::from(Date32Type::from_naive_date(first)) + in_year - (153 * months + 2) / 5)
}

pub(crate) fn to_gregorian(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let ticks_per_day = match array.data_type() {
        DataType::Date32 => {
            let days = array.as_primitive::<Date32Type>();
            return Ok(Arc::new(days.unary::<_, Date32Type>(|day| gregorian_day(day.into()) as i32)));
        }
        DataType::Timestamp(TimeUnit::Millisecond, _) => 86_400_000,
        DataType::Timestamp(TimeUnit::Microsecond, _) => 86_400_000_000,
        _ => return Ok(array.clone()),
    };
    let shift = |ticks: i64| {
        let day = ticks.div_euclid(ticks_per_day);
        ticks.saturating_add((gregorian_day(day) - day).saturating_mul(ticks_per_day))
    };
    let shifted = cast(array, &DataType::Int64)?.as_primitive::<Int64Type>().unary::<_, Int64Type>(shift);
    cast(&shifted, array.data_type())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_julian_day_keeps_its_date() {
        let date = |day| Date32Type::to_naive_date_opt(gregorian_day(day) as i32).unwrap().to_string();
        assert_eq!([-141_427, -141_428, -719_164].map(date), ["1582-10-15", "1582-10-04", "0001-01-01"]);
    }
}
