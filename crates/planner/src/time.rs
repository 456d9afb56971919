//! Timestamps to and from text and local time, and the order of intervals.

use std::sync::Arc;

use arrow::array::timezone::Tz;
use arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array, StringViewArray};
use arrow::compute::cast;
use arrow::compute::kernels::cast_utils::string_to_datetime;
use arrow::datatypes::{
    DataType, Int64Type, IntervalMonthDayNanoType, IntervalUnit, TimeUnit, TimestampMicrosecondType,
};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Offset, TimeDelta, TimeZone, Utc, Weekday};
use datafusion::common::{ScalarValue, exec_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

use crate::functions::unary;

const NANOS_PER_DAY: i128 = 86_400_000_000_000;

fn nanos_per_tick(data_type: &DataType) -> i128 {
    match data_type {
        DataType::Timestamp(unit, _) | DataType::Duration(unit) => match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1_000,
            TimeUnit::Nanosecond => 1,
        },
        _ => NANOS_PER_DAY,
    }
}

fn zone_of(data_type: &DataType) -> Result<Option<Tz>> {
    Ok(if let DataType::Timestamp(_, Some(zone)) = data_type { Some(zone.parse()?) } else { None })
}

/// The values of dates or timestamps, as they are stored: a zoned one is in UTC.
fn read(values: &ArrayRef) -> Result<Vec<Option<NaiveDateTime>>> {
    let scale = nanos_per_tick(values.data_type());
    let per_second = (1_000_000_000 / scale).max(1) as i64;
    let seconds_per_tick = (scale / 1_000_000_000).max(1) as i64;
    let time = |ticks: i64| {
        let time = DateTime::from_timestamp(
            ticks.div_euclid(per_second) * seconds_per_tick,
            (ticks.rem_euclid(per_second) * scale as i64) as u32,
        );
        // Far from the ends of the range, so that adding an offset cannot overflow.
        time.filter(|time| time.timestamp().abs() < 1 << 42)
            .map(|time| time.naive_utc())
            .ok_or_else(|| exec_datafusion_err!("a timestamp is out of range"))
    };
    cast(values, &DataType::Int64)?
        .as_primitive::<Int64Type>()
        .iter()
        .map(|ticks| ticks.map(time).transpose())
        .collect()
}

fn write(times: impl IntoIterator<Item = Option<NaiveDateTime>>, target: &DataType) -> Result<ArrayRef> {
    let scale = nanos_per_tick(target) as i64;
    let ticks = |time: NaiveDateTime| {
        let whole = time.and_utc().timestamp().checked_mul(1_000_000_000 / scale);
        let ticks =
            whole.and_then(|whole| whole.checked_add(i64::from(time.and_utc().timestamp_subsec_nanos()) / scale));
        ticks.ok_or_else(|| exec_datafusion_err!("{time} is out of range for {}", crate::sql_type_name(target)))
    };
    let ticks = times.into_iter().map(|time| time.map(ticks).transpose()).collect::<Result<Int64Array>>()?;
    Ok(arrow::array::make_array(
        arrow::array::Array::into_data(ticks).into_builder().data_type(target.clone()).build()?,
    ))
}

/// A local time that comes twice is the later one. One that the clocks skip is read with the offset from before.
fn local_to_utc(local: NaiveDateTime, zone: Tz) -> NaiveDateTime {
    let offset = zone
        .offset_from_local_datetime(&local)
        .latest()
        .unwrap_or_else(|| zone.offset_from_utc_datetime(&(local - TimeDelta::days(1))));
    local - offset.fix()
}

/// Moves between a zone's local time and instants, in the direction that the type of `values` calls for.
fn shift(values: &ArrayRef, zone: Tz, target: &DataType) -> Result<ArrayRef> {
    let is_instant = zone_of(values.data_type())?.is_some();
    let moved = |time| if is_instant { zone.from_utc_datetime(&time).naive_local() } else { local_to_utc(time, zone) };
    write(read(values)?.into_iter().map(|time| time.map(moved)), target)
}

/// A cast between a zoned timestamp and a date or a timestamp without a zone.
pub(crate) fn change_zone(source: &DataType, target: &DataType) -> Result<Option<Arc<ScalarUDF>>> {
    let (zone, result) = (zone_of(source)?.or(zone_of(target)?), target.clone());
    Ok(zone
        .map(|zone| unary("change_zone", source.clone(), target.clone(), move |values| shift(values, zone, &result))))
}

/// `is_lenient` gives NULL for text that is no timestamp. Without a zone in the type, an offset in the text is dropped.
pub(crate) fn parse(target: &DataType, is_lenient: bool) -> Arc<ScalarUDF> {
    let result = target.clone();
    unary("parse_timestamp", DataType::Utf8View, target.clone(), move |texts| {
        let zone = zone_of(&result)?;
        let parse = |text: &str| {
            let text = text.trim();
            // The time starts after a date of ten characters and a separator, and its seconds may be left out.
            let end = text
                .char_indices()
                .skip(11)
                .find(|(_, c)| !c.is_ascii_digit() && !":.".contains(*c))
                .map_or(text.len(), |(at, _)| at);
            let (local, offset) =
                (format!("{}{}", &text[..end], if end == "2000-01-01 00:00".len() { ":00" } else { "" }), &text[end..]);
            let instant = string_to_datetime(&Utc, &format!("{local}{offset}")).ok()?.naive_utc();
            match (zone, offset) {
                (Some(zone), "") => Some(local_to_utc(instant, zone)),
                (Some(_), _) | (None, "") => Some(instant),
                (None, _) => string_to_datetime(&Utc, &local).ok().map(|time| time.naive_utc()),
            }
        };
        let checked = |text| match parse(text) {
            None if !is_lenient => {
                Err(exec_datafusion_err!("'{text}' is not a timestamp: write it as 2026-01-31 23:59:59"))
            }
            time => Ok(time),
        };
        write(
            texts.as_string_view().iter().map(|text| text.map_or(Ok(None), checked)).collect::<Result<Vec<_>>>()?,
            &result,
        )
    })
}

/// As `2026-01-31 23:59:59.5+01`.
pub(crate) fn format(source: &DataType) -> Arc<ScalarUDF> {
    unary("format_timestamp", source.clone(), DataType::Utf8View, |values| {
        let zone = zone_of(values.data_type())?;
        let text = |time: NaiveDateTime| {
            let zoned = zone.map(|zone| zone.from_utc_datetime(&time));
            let local = zoned.map_or(time, |zoned| zoned.naive_local()).format("%F %T%.9f").to_string();
            let offset = zoned.map(|zoned| zoned.format("%:z").to_string()).unwrap_or_default();
            format!(
                "{}{}",
                local.trim_end_matches('0').trim_end_matches('.'),
                offset.strip_suffix(":00").unwrap_or(&offset)
            )
        };
        Ok(Arc::new(read(values)?.into_iter().map(|time| time.map(text)).collect::<StringViewArray>()))
    })
}

/// `date_trunc` without a zone. DataFusion's works in nanoseconds, and so fails on the year 9999.
pub(crate) fn truncate(part: &str, source: &DataType) -> Option<Arc<ScalarUDF>> {
    let seconds =
        [("hour", 3600), ("minute", 60), ("second", 1)].into_iter().find(|(name, _)| part.eq_ignore_ascii_case(name));
    if let (Some((_, seconds)), DataType::Timestamp(TimeUnit::Microsecond, None)) = (seconds, source) {
        return Some(unary(&format!("start_of_{part}"), source.clone(), source.clone(), move |values| {
            let start = |micros: i64| micros.saturating_sub(micros.rem_euclid(seconds * 1_000_000));
            Ok(Arc::new(values.as_primitive::<TimestampMicrosecondType>().unary::<_, TimestampMicrosecondType>(start)))
        }));
    }
    let first_day: fn(NaiveDate) -> Option<NaiveDate> = match part.to_lowercase().as_str() {
        "year" => |date| date.with_ordinal(1),
        "quarter" => |date| date.with_day(1)?.with_month0(date.month0() / 3 * 3),
        "month" => |date| date.with_day(1),
        "week" => |date| date.week(Weekday::Mon).checked_first_day(),
        "day" => Some,
        _ => return None,
    };
    let result = match source {
        DataType::Date32 => DataType::Timestamp(TimeUnit::Microsecond, None),
        DataType::Timestamp(_, zone) if zone.as_deref().is_none_or(|zone| zone == "UTC") => source.clone(),
        _ => return None,
    };
    Some(unary(&format!("start_of_{part}"), source.clone(), result.clone(), move |values| {
        write(read(values)?.into_iter().map(|time| Some(first_day(time?.date())?.into())), &result)
    }))
}

/// The length of an interval in nanoseconds, with months of 30 days. Arrow would put 1 day above 25 hours.
pub(crate) fn interval_length(source: &DataType) -> Arc<ScalarUDF> {
    let whole = DataType::Decimal128(38, 0);
    unary("interval_length", source.clone(), whole.clone(), move |values| {
        let lengths: Decimal128Array = match values.data_type() {
            DataType::Duration(_) => cast(values, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .unary(|ticks| i128::from(ticks) * nanos_per_tick(values.data_type())),
            _ => {
                let options = arrow::compute::CastOptions { safe: false, ..Default::default() };
                let parts = arrow::compute::cast_with_options(
                    values,
                    &DataType::Interval(IntervalUnit::MonthDayNano),
                    &options,
                )?;
                parts.as_primitive::<IntervalMonthDayNanoType>().unary(|part| {
                    (i128::from(part.months) * 30 + i128::from(part.days)) * NANOS_PER_DAY
                        + i128::from(part.nanoseconds)
                })
            }
        };
        Ok(Arc::new(lengths.with_data_type(whole.clone())))
    })
}

/// `timezone(zone, timestamp)`, which is what `AT TIME ZONE` becomes.
pub fn timezone_function(session_zone: Arc<str>) -> Arc<ScalarUDF> {
    Arc::new(AtTimeZone { session_zone, signature: Signature::any(2, Volatility::Immutable) }.into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct AtTimeZone {
    session_zone: Arc<str>,
    signature: Signature,
}

impl ScalarUDFImpl for AtTimeZone {
    fn name(&self) -> &str {
        "timezone"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match &types[1] {
            DataType::Timestamp(_, Some(_)) => Ok(DataType::Timestamp(TimeUnit::Microsecond, None)),
            DataType::Timestamp(_, None) | DataType::Date32 => {
                Ok(DataType::Timestamp(TimeUnit::Microsecond, Some(self.session_zone.clone())))
            }
            other => plan_err!("AT TIME ZONE needs a timestamp, not {}", crate::sql_type_name(other)),
        }
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let zone = if let ColumnarValue::Scalar(zone) = &call.args[0] {
            ScalarValue::try_as_str(zone).flatten()
        } else {
            None
        };
        let zone = zone.ok_or_else(|| exec_datafusion_err!("AT TIME ZONE needs a constant zone in quotes"))?;
        let zone = zone.parse().map_err(|_| exec_datafusion_err!("unknown time zone '{zone}'"))?;
        shift(&call.args[1].to_array(call.number_rows)?, zone, call.return_type()).map(ColumnarValue::Array)
    }
}
