//! Patterns for dates and times. Java's and MySQL's are turned into `strftime`'s.

use chrono::NaiveDateTime;
use chrono::format::{Parsed, StrftimeItems};

use crate::{Error, Result};

fn unknown(part: &str, pattern: &str) -> Error {
    Error::unsupported(format!("\"{part}\" in the pattern '{pattern}' is not supported"))
}

/// As in Spark, Hive and Athena's partition projection: `yyyy-MM-dd HH:mm`.
pub fn from_java(pattern: &str) -> Result<String> {
    let (mut converted, mut rest) = (String::new(), pattern);
    while let Some(first) = rest.chars().next() {
        if first == '\'' {
            let (quoted, after) = rest[1..].split_once('\'').ok_or_else(|| unknown("'", pattern))?;
            converted += &if quoted.is_empty() { "'".to_owned() } else { quoted.replace('%', "%%") };
            rest = after;
            continue;
        }
        let (run, after) = rest.split_at(rest.len() - rest.trim_start_matches(first).len());
        converted += &match run {
            "yyyy" | "y" | "uuuu" => "%Y".into(),
            "yy" => "%y".into(),
            "MMMM" => "%B".into(),
            "MMM" => "%b".into(),
            "EEEE" => "%A".into(),
            "E" | "EE" | "EEE" => "%a".into(),
            "DDD" => "%j".into(),
            "D" => "%-j".into(),
            "a" => "%p".into(),
            "SSS" | "SSSSSS" | "SSSSSSSSS" => format!("%{}f", run.len()),
            "Z" | "xx" => "%z".into(),
            "xxx" => "%:z".into(),
            _ => match ("MdHhms".find(first), run.len()) {
                (Some(at), width @ (1 | 2)) => format!("%{}{}", if width == 1 { "-" } else { "" }, &"mdHIMS"[at..=at]),
                _ if first.is_ascii_alphabetic() || "[]".contains(first) => return Err(unknown(run, pattern)),
                _ => run.replace('%', "%%"),
            },
        };
        rest = after;
    }
    Ok(converted)
}

/// Replaces each `%` and what follows it, up to a letter, by what `convert` makes of that.
fn rewrite(pattern: &str, convert: impl Fn(&str) -> Option<&str>) -> Result<String> {
    let (mut converted, mut rest) = (String::new(), pattern);
    while let Some(start) = rest.find('%') {
        let end = rest[start + 1..]
            .find(|c: char| c.is_ascii_alphabetic() || c == '%')
            .ok_or_else(|| unknown("%", pattern))?;
        let part = &rest[start..start + end + 2];
        converted.extend([&rest[..start], convert(part).ok_or_else(|| unknown(part, pattern))?]);
        rest = &rest[start + part.len()..];
    }
    Ok(converted + rest)
}

/// As in Trino's `date_format` and `date_parse`: `%Y-%m-%d %H:%i`.
pub fn from_mysql(pattern: &str) -> Result<String> {
    rewrite(pattern, |part| {
        Some(match part {
            "%a" | "%b" | "%d" | "%H" | "%I" | "%j" | "%m" | "%p" | "%r" | "%S" | "%T" | "%Y" | "%y" | "%%" => part,
            "%c" => "%-m",
            "%e" => "%-d",
            "%f" => "%6f",
            "%h" => "%I",
            "%i" => "%M",
            "%k" => "%-H",
            "%l" => "%-I",
            "%M" => "%B",
            "%s" => "%S",
            "%v" => "%V",
            "%W" => "%A",
            "%x" => "%G",
            _ => return None,
        })
    })
}

/// As in DuckDB's `strftime` and `strptime`.
pub fn from_strftime(pattern: &str) -> Result<String> {
    rewrite(pattern, |part| {
        let is_shared =
            part.replacen('-', "", 1).strip_prefix('%').is_some_and(|letter| "aAbBdGHIjmMpSuUVwWyY%".contains(letter));
        match part {
            "%f" => Some("%6f"),
            "%g" => Some("%3f"),
            "%n" => Some("%9f"),
            "%x" => Some("%Y-%m-%d"),
            "%X" | "%T" => Some("%H:%M:%S"),
            "%c" => Some("%Y-%m-%d %H:%M:%S"),
            _ => is_shared.then_some(part),
        }
    })
}

/// What the pattern leaves out is the first month, the first day or midnight. An offset is applied.
pub fn parse(text: &str, pattern: &str) -> Option<NaiveDateTime> {
    let mut parsed = Parsed::new();
    // A fraction may have fewer digits than its pattern.
    let pattern = if pattern.contains(".%6f") { &pattern.replace(".%6f", "%.f") } else { pattern };
    chrono::format::parse(&mut parsed, text, StrftimeItems::new(pattern)).ok()?;
    // Each of these changes nothing if the text has given the part.
    if parsed.to_naive_date().is_err() {
        if parsed.year_mod_100().is_none() {
            parsed.set_year(1900).ok();
        }
        parsed.set_month(1).ok();
        parsed.set_day(1).ok();
    }
    if parsed.hour_mod_12().is_none() {
        parsed.set_hour(0).ok();
    }
    parsed.set_ampm(false).ok();
    parsed.set_minute(0).ok();
    let local = parsed.to_naive_date().ok()?.and_time(parsed.to_naive_time().ok()?);
    local.checked_sub_signed(chrono::TimeDelta::seconds(parsed.offset().unwrap_or(0).into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_family_of_patterns_means_the_same_time() {
        let patterns = [from_java("yyyy/M/dd'T'HH:mm"), from_mysql("%Y/%c/%dT%H:%i"), from_strftime("%Y/%-m/%dT%H:%M")];
        for pattern in patterns.map(Result::unwrap) {
            assert_eq!(parse("2024/3/09T17:05", &pattern).unwrap().to_string(), "2024-03-09 17:05:00");
        }
        assert_eq!(parse("2024-07", "%Y-%m").unwrap().to_string(), "2024-07-01 00:00:00");
        assert!(from_java("YYYY-ww").is_err() && parse("2023-02-30", "%Y-%m-%d").is_none());
    }
}
