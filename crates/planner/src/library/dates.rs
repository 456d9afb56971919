//! Formatting, parsing and counting dates and times. A timestamp with a zone is taken by its local time.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, IntervalMonthDayNanoArray, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{
    DataType, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit, TimeUnit,
    TimestampMicrosecondType,
};
use chrono::{DateTime, Datelike, Months, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::ScalarUDF;
use lakemoor_core::time_patterns;

use super::{LastUsed, as_integer, as_text, kernel};

const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const MICROS_PER_DAY: i64 = 86_400_000_000;

type Translate = fn(&str) -> lakemoor_core::Result<String>;

fn as_time(given: &DataType) -> Option<DataType> {
    match given {
        DataType::Timestamp(_, zone) => Some(DataType::Timestamp(TimeUnit::Microsecond, zone.clone())),
        DataType::Date32 => Some(TIMESTAMP),
        other => as_text(other).map(|_| TIMESTAMP),
    }
}

fn each(given: &[DataType], takers: &[fn(&DataType) -> Option<DataType>]) -> Option<Vec<DataType>> {
    (given.len() == takers.len()).then(|| given.iter().zip(takers).map(|(given, take)| take(given)).collect())?
}

/// Trino's patterns have percent signs, and Spark's do not.
fn mysql_or_java(pattern: &str) -> lakemoor_core::Result<String> {
    if pattern.contains('%') { time_patterns::from_mysql(pattern) } else { time_patterns::from_java(pattern) }
}

fn strftime_or_java(pattern: &str) -> lakemoor_core::Result<String> {
    if pattern.contains('%') { time_patterns::from_strftime(pattern) } else { time_patterns::from_java(pattern) }
}

pub(super) fn functions() -> Vec<Arc<ScalarUDF>> {
    let formats = |name, run| kernel(name, |given| each(given, &[as_time, as_text]), |_| DataType::Utf8, run);
    let parses = |name, run| kernel(name, |given| each(given, &[as_text, as_text]), |_| TIMESTAMP, run);
    let counts = |name, run| kernel(name, |given| each(given, &[as_text, as_time, as_time]), |_| DataType::Int64, run);
    vec![
        formats("strftime", |values| format(values, time_patterns::from_strftime)),
        formats("date_format", |values| format(values, mysql_or_java)),
        formats("format_datetime", |values| format(values, time_patterns::from_java)),
        parses("strptime", |values| parse(values, time_patterns::from_strftime, true)),
        parses("try_strptime", |values| parse(values, time_patterns::from_strftime, false)),
        parses("date_parse", |values| parse(values, time_patterns::from_mysql, true)),
        parses("parse_datetime", |values| parse(values, time_patterns::from_java, true)),
        parses("parse_time", |values| parse(values, strftime_or_java, true)),
        kernel(
            "repeat_interval",
            |given| each(given, &[|_| Some(INTERVAL), as_integer]),
            |_| INTERVAL,
            repeat_interval,
        ),
        counts("boundaries_between", |values| count(values, Unit::boundaries)),
        counts("units_between", |values| count(values, Unit::whole)),
        kernel("add_units", |given| each(given, &[as_text, as_integer, as_time]), |taken| taken[2].clone(), add),
    ]
}

fn external(error: lakemoor_core::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}

fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("a date is out of range")
}

fn zone_of(times: &ArrayRef) -> Result<Tz> {
    Ok(times.as_primitive::<TimestampMicrosecondType>().timezone().unwrap_or("+00:00").parse()?)
}

fn instants(times: &ArrayRef) -> Result<Vec<Option<DateTime<Tz>>>> {
    let zone = zone_of(times)?;
    let instant =
        |micros| DateTime::from_timestamp_micros(micros).map(|time| time.with_timezone(&zone)).ok_or_else(out_of_range);
    times.as_primitive::<TimestampMicrosecondType>().iter().map(|micros| micros.map(instant).transpose()).collect()
}

fn format(values: &[ArrayRef], translate: Translate) -> Result<ArrayRef> {
    let mut patterns = LastUsed(None);
    let row = |(time, pattern): (Option<DateTime<Tz>>, Option<&str>)| {
        let Some((time, pattern)) = time.zip(pattern) else { return Ok(None) };
        let (mut text, pattern) =
            (String::new(), patterns.get(pattern, |pattern| translate(pattern).map_err(external))?);
        write!(text, "{}", time.with_timezone(&time.offset().fix()).format(pattern))?;
        Ok(Some(text))
    };
    Ok(Arc::new(
        instants(&values[0])?
            .into_iter()
            .zip(values[1].as_string::<i32>())
            .map(row)
            .collect::<Result<StringArray>>()?,
    ))
}

fn parse(values: &[ArrayRef], translate: Translate, is_strict: bool) -> Result<ArrayRef> {
    let mut patterns = LastUsed(None);
    let row = |(text, given): (Option<&str>, Option<&str>)| {
        let Some((text, given)) = text.zip(given) else { return Ok(None) };
        match time_patterns::parse(text, patterns.get(given, |pattern| translate(pattern).map_err(external))?) {
            None if is_strict => exec_err!("'{text}' does not fit the pattern '{given}'"),
            time => Ok(time.map(|time| time.and_utc().timestamp_micros())),
        }
    };
    Ok(Arc::new(
        values[0]
            .as_string::<i32>()
            .iter()
            .zip(values[1].as_string::<i32>())
            .map(row)
            .collect::<Result<TimestampMicrosecondArray>>()?,
    ))
}

#[derive(Clone, Copy)]
enum Unit {
    Months(i64),
    Micros(i64),
}

impl Unit {
    fn named(name: &str) -> Result<Self> {
        Ok(match name.to_lowercase().trim_end_matches('s') {
            "year" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" => Self::Months(1),
            "week" => Self::Micros(7 * MICROS_PER_DAY),
            "day" => Self::Micros(MICROS_PER_DAY),
            "hour" => Self::Micros(3_600_000_000),
            "minute" => Self::Micros(60_000_000),
            "second" => Self::Micros(1_000_000),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => {
                return exec_err!(
                    "'{name}' is not a unit: use year, quarter, month, week, day, hour, minute, second, millisecond or microsecond"
                );
            }
        })
    }

    /// Days are counted on the calendar, and shorter units on the clock that daylight saving does not move.
    fn micros(size: i64, time: &DateTime<Tz>) -> i64 {
        if size >= MICROS_PER_DAY { time.naive_local().and_utc().timestamp_micros() } else { time.timestamp_micros() }
    }

    fn boundaries(self, from: &DateTime<Tz>, to: &DateTime<Tz>) -> i64 {
        let crossed =
            |size, number: &dyn Fn(&DateTime<Tz>) -> i64| number(to).div_euclid(size) - number(from).div_euclid(size);
        match self {
            Self::Months(size) => crossed(size, &|time| month_number(time.naive_local())),
            // DuckDB counts sevens of days here, and not Mondays.
            Self::Micros(size) if size > MICROS_PER_DAY => Self::Micros(MICROS_PER_DAY).boundaries(from, to) / 7,
            Self::Micros(size) => crossed(size, &|time| Self::micros(size, time)),
        }
    }

    fn whole(self, from: &DateTime<Tz>, to: &DateTime<Tz>) -> i64 {
        match self {
            _ if to < from => -self.whole(to, from),
            Self::Micros(size) => Self::micros(size, to).saturating_sub(Self::micros(size, from)) / size,
            Self::Months(size) => {
                let (from, to) = (from.naive_local(), to.naive_local());
                let months = month_number(to) - month_number(from);
                (months - i64::from(add_months(from, months).is_some_and(|reached| reached > to))) / size
            }
        }
    }

    fn add(self, count: i64, time: DateTime<Tz>) -> Option<i64> {
        let local = match self {
            Self::Micros(size) if size < MICROS_PER_DAY => {
                return time.timestamp_micros().checked_add(count.checked_mul(size)?);
            }
            Self::Micros(size) => {
                time.naive_local().checked_add_signed(TimeDelta::microseconds(count.checked_mul(size)?))?
            }
            Self::Months(size) => add_months(time.naive_local(), count.checked_mul(size)?)?,
        };
        // A time that daylight saving skips is taken by the offset from before.
        let skipped = || time.offset().fix().from_local_datetime(&local).single().map(|time| time.timestamp_micros());
        time.timezone().from_local_datetime(&local).earliest().map(|time| time.timestamp_micros()).or_else(skipped)
    }
}

fn month_number(time: NaiveDateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month0())
}

fn add_months(time: NaiveDateTime, count: i64) -> Option<NaiveDateTime> {
    let months = Months::new(count.unsigned_abs().try_into().ok()?);
    if count < 0 { time.checked_sub_months(months) } else { time.checked_add_months(months) }
}

fn count(values: &[ArrayRef], between: fn(Unit, &DateTime<Tz>, &DateTime<Tz>) -> i64) -> Result<ArrayRef> {
    let (mut units, [from, to]) = (LastUsed(None), [1, 2].map(|side| instants(&values[side])));
    let rows = values[0].as_string::<i32>().iter().zip(from?).zip(to?).map(|((unit, from), to)| {
        unit.zip(from.zip(to))
            .map(|(unit, (from, to))| Ok(between(*units.get(unit, Unit::named)?, &from, &to)))
            .transpose()
    });
    Ok(Arc::new(rows.collect::<Result<Int64Array>>()?))
}

fn add(values: &[ArrayRef]) -> Result<ArrayRef> {
    let mut units = LastUsed(None);
    let rows =
        values[0].as_string::<i32>().iter().zip(values[1].as_primitive::<Int64Type>()).zip(instants(&values[2])?);
    let rows = rows.map(|((unit, count), time)| {
        unit.zip(count.zip(time))
            .map(|(unit, (count, time))| units.get(unit, Unit::named)?.add(count, time).ok_or_else(out_of_range))
            .transpose()
    });
    Ok(Arc::new(rows.collect::<Result<TimestampMicrosecondArray>>()?.with_data_type(values[2].data_type().clone())))
}

fn repeat_interval(values: &[ArrayRef]) -> Result<ArrayRef> {
    let times = |interval: IntervalMonthDayNano, count: i64| {
        let part = |size: i32| i64::from(size).checked_mul(count)?.try_into().ok();
        Some(IntervalMonthDayNano::new(
            part(interval.months)?,
            part(interval.days)?,
            interval.nanoseconds.checked_mul(count)?,
        ))
    };
    let rows = values[0].as_primitive::<IntervalMonthDayNanoType>().iter().zip(values[1].as_primitive::<Int64Type>());
    let rows = rows.map(|(interval, count)| {
        interval.zip(count).map(|(interval, count)| times(interval, count).ok_or_else(out_of_range)).transpose()
    });
    Ok(Arc::new(rows.collect::<Result<IntervalMonthDayNanoArray>>()?))
}
