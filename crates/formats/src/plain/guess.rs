//! Guesses a column's type from its text. Where a guess could change a value, the column stays text or is an error.

use arrow::datatypes::{DataType, TimeUnit};
use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use itertools::Itertools;
use lakemoor_core::{Error, Result, time_patterns};
use lakemoor_scan::Spelling;

const DATE_PATTERNS: [&str; 11] = [
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d %B %Y",
    "%d-%B-%Y",
    "%B %d, %Y",
    "%B %d %Y",
];
const TIME_PATTERNS: [&str; 5] = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p"];
const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

fn digits(text: &str) -> &str {
    text.strip_prefix('-').unwrap_or(text)
}

/// Leading zeros and plus signs belong to codes and telephone numbers.
fn is_number(text: &str) -> bool {
    let unsigned = digits(text).as_bytes();
    match unsigned {
        [b'0', b'0'..=b'9', ..] => false,
        [b'0'..=b'9' | b'.', ..] if unsigned.iter().all(u8::is_ascii_digit) => text.parse::<i64>().is_ok(),
        [b'0'..=b'9' | b'.', ..] => text.parse::<f64>().is_ok_and(f64::is_finite),
        _ => false,
    }
}

/// An ISO 8601 date or timestamp: whether it has a time, and whether it has an offset.
fn iso_time(text: &str) -> Option<(bool, bool)> {
    let (date, time) = text.split_at_checked(10)?;
    date.parse::<NaiveDate>().ok().filter(|_| date.as_bytes()[4] == b'-')?;
    let Some(time) = time.strip_prefix([' ', 'T']) else { return time.is_empty().then_some((false, false)) };
    let is_local = NaiveTime::parse_from_str(time, "%H:%M:%S%.f").is_ok();
    (is_local || DateTime::parse_from_str(&format!("{date} {time}"), "%Y-%m-%d %H:%M:%S%.f%#z").is_ok())
        .then_some((true, !is_local))
}

pub fn iso_type(values: &[&str]) -> Option<DataType> {
    let shapes = values.iter().map(|text| iso_time(text)).collect::<Option<Vec<_>>>()?;
    match (shapes.iter().any(|(has_time, _)| *has_time), shapes.iter().filter(|(_, has_offset)| *has_offset).count()) {
        (false, _) => Some(DataType::Date32),
        (true, 0) => Some(TIMESTAMP),
        (true, zoned) => {
            (zoned == values.len()).then(|| DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())))
        }
    }
}

/// The type whose usual spelling all the values have. `None` means text.
pub fn usual_type(values: &[&str]) -> Option<DataType> {
    let all = |test: fn(&str) -> bool| values.iter().all(|text| test(text));
    if values.is_empty() {
        Some(DataType::Null)
    } else if all(|text| text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false")) {
        Some(DataType::Boolean)
    } else if all(|text| is_number(text) && text.parse::<i64>().is_ok()) {
        Some(DataType::Int64)
    } else if all(|text| is_number(text) || ["NaN", "nan", "inf", "Infinity"].contains(&digits(text)))
        && values.iter().any(|text| is_number(text))
    {
        Some(DataType::Float64)
    } else if all(|text| text.len() >= 8 && NaiveTime::parse_from_str(text, "%H:%M:%S%.f").is_ok()) {
        Some(DataType::Time64(TimeUnit::Microsecond))
    } else {
        iso_type(values)
    }
}

/// For a column of text that looks meant as numbers, the first value that is not a plain one.
pub fn spoiled_number<'a>(values: &[&'a str]) -> Option<&'a str> {
    let is_amount = |text: &str| {
        let bare = text.trim_matches(|c: char| "-\u{2212}()%$€£¥".contains(c) || c.is_whitespace());
        let is_code = matches!(bare.as_bytes(), [b'0', b'0'..=b'9', ..]) || bare.matches('.').count() > 1;
        !is_code
            && bare.contains(char::is_numeric)
            && bare.chars().all(|c| c.is_numeric() || ",.'\u{ff0e}".contains(c) || c.is_whitespace())
    };
    let is_mostly_amounts = 2 * values.iter().filter(|text| is_amount(text)).count() >= values.len();
    values.iter().copied().find(|text| !is_number(text)).filter(|_| is_mostly_amounts)
}

/// Whether all are numbers with a decimal comma, and perhaps dots between their thousands.
pub fn fit_decimal_comma(values: &[&str]) -> bool {
    values.iter().all(|text| Spelling::without_decimal_comma(text).is_some_and(|plain| is_number(&plain)))
}

/// `1,234` may be a thousand times what it seems.
pub fn may_be_thousands(values: &[&str]) -> bool {
    values
        .iter()
        .filter_map(|text| digits(text).split_once(','))
        .all(|(whole, rest)| whole.len() <= 3 && whole != "0" && rest.len() == 3)
}

/// For dates in another spelling than ISO 8601. `given` are the patterns in the options, which go first.
pub fn time_type(name: &str, values: &[&str], given: &[String]) -> Result<Option<(DataType, Spelling)>> {
    let parse = |pattern: &String| -> Option<(String, Vec<NaiveDateTime>)> {
        let times = values.iter().map(|text| time_patterns::parse(text, pattern).filter(|time| time.year() >= 1000));
        Some((pattern.clone(), times.collect::<Option<_>>()?))
    };
    let with_times = |dates: Vec<&str>| {
        dates.into_iter().cartesian_product(TIME_PATTERNS).map(|(date, time)| format!("{date}{time}")).collect_vec()
    };
    let fitting = match with_times(given.iter().map(String::as_str).collect()).iter().find_map(parse) {
        Some(fit) => vec![fit],
        None => with_times(DATE_PATTERNS.into_iter().chain(["%Y-%m-%d"]).collect()).iter().filter_map(parse).collect(),
    };
    let Some((pattern, times)) = fitting.first() else { return Ok(None) };
    if let Some((other, _)) = fitting.iter().find(|(_, others)| others != times) {
        return Err(Error::invalid(format!(
            "the dates in column \"{name}\", such as {}, are ambiguous: the day or the month may come first",
            values[0]
        ))
        .hint(format!("Add dateformat => '{}' or dateformat => '{}'.", date_part(pattern), date_part(other))));
    }
    let has_time = pattern.contains("%H") || pattern.contains("%I");
    Ok(Some((if has_time { TIMESTAMP } else { DataType::Date32 }, Spelling::Time(pattern.clone()))))
}

fn date_part(pattern: &str) -> &str {
    pattern.split(' ').next().unwrap_or(pattern)
}
