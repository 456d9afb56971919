//! Options as TOML and SQL give them, checked against one table per kind of object.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use bytesize::ByteSize;

use crate::{Error, Result, SecretString};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionType {
    Text,
    /// Text that is never shown.
    Credential,
    /// An `http` or `https` address without a user or a query.
    Url,
    Flag,
    Duration,
    List,
    /// A whole number above 0.
    Count,
    /// Bytes, with or without a unit.
    Size,
    /// The same, where 0 turns something off.
    SizeOrZero,
}

/// One row of an option table. `key` is in lower case with underscores.
#[derive(Clone, Copy, Debug)]
pub struct OptionSpec {
    pub key: &'static str,
    pub kind: OptionType,
    /// Another spelling of the key.
    alias: Option<&'static str>,
}

pub const fn option(key: &'static str, kind: OptionType) -> OptionSpec {
    OptionSpec { key, kind, alias: None }
}

impl OptionSpec {
    #[must_use]
    pub const fn or(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), ..self }
    }

    /// `key` is as it was typed.
    pub fn find(table: &[Self], key: &str) -> Result<Self> {
        let normalized = normalize_key(key);
        table.iter().find(|spec| spec.is_named(&normalized)).copied().ok_or_else(|| {
            let keys: Vec<_> = table.iter().map(|spec| spec.key).unique().collect();
            Error::invalid(format!("unknown option \"{key}\""))
                .suggest(&normalized, keys.iter().copied().chain(table.iter().filter_map(|spec| spec.alias)))
                .hint(format!("The options are: {}.", keys.join(", ")))
        })
    }

    /// `key` is normalized.
    pub fn is_named(&self, key: &str) -> bool {
        self.key == key || self.alias == Some(key)
    }
}

/// A value as it was typed. Any of them may be a credential under a mistyped key.
#[derive(Clone, Debug)]
pub enum RawValue {
    One(SecretString),
    Many(Vec<SecretString>),
}

#[derive(Clone, Debug)]
enum Value {
    Text(SecretString),
    Flag(bool),
    Duration(Duration),
    List(Vec<String>),
    Number(usize),
}

/// Keys ignore case and treat `-` as `_`.
pub fn normalize_key(key: &str) -> String {
    key.to_lowercase().replace('-', "_")
}

/// Checked options.
#[derive(Clone, Debug, Default)]
pub struct Options(BTreeMap<&'static str, Value>);

impl Options {
    /// Checks one option against `table` and adds it. Errors never quote the value.
    pub fn set(&mut self, table: &[OptionSpec], key: &str, value: RawValue) -> Result<()> {
        let spec = OptionSpec::find(table, key)?;
        let value = convert(spec.kind, value)
            .map_err(|expected| Error::invalid(format!("option \"{key}\" must be {expected}")))?;
        match self.0.insert(spec.key, value) {
            None => Ok(()),
            Some(_) => Err(Error::invalid(format!("option \"{key}\" is given twice")).hint("Remove one of them.")),
        }
    }

    pub fn secret(&self, key: &str) -> Option<&SecretString> {
        if let Value::Text(text) = self.0.get(key)? { Some(text) } else { None }
    }

    /// An empty credential, such as one from an empty variable, is none.
    pub fn credential(&self, key: &str) -> Option<SecretString> {
        self.secret(key).filter(|value| !value.expose().is_empty()).cloned()
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.secret(key).map(SecretString::expose)
    }

    pub fn string(&self, key: &str) -> Option<String> {
        self.text(key).map(str::to_owned)
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        if let Value::Flag(flag) = self.0.get(key)? { Some(*flag) } else { None }
    }

    pub fn duration(&self, key: &str) -> Option<Duration> {
        if let Value::Duration(duration) = self.0.get(key)? { Some(*duration) } else { None }
    }

    pub fn number(&self, key: &str) -> Option<usize> {
        if let Value::Number(number) = self.0.get(key)? { Some(*number) } else { None }
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter_map(|key| self.text(key))
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn list(&self, key: &str) -> Option<&[String]> {
        if let Value::List(list) = self.0.get(key)? { Some(list) } else { None }
    }
}

/// Parses a service's address. The error says what was expected, and does not quote the text.
pub fn parse_url(text: &str) -> Result<url::Url, &'static str> {
    match url::Url::parse(text.trim()) {
        Ok(url)
            if !url.username().is_empty() || url.password().is_some() || url.query().or(url.fragment()).is_some() =>
        {
            Err("a URL without a user, a password or a query; credentials go into a secret")
        }
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        _ => Err("a URL that starts with http:// or https://"),
    }
}

fn convert(kind: OptionType, raw: RawValue) -> Result<Value, &'static str> {
    let text = match raw {
        RawValue::One(text) => text,
        RawValue::Many(items) if kind == OptionType::List => {
            return Ok(Value::List(items.iter().map(|item| item.expose().to_owned()).collect()));
        }
        RawValue::Many(_) => return Err("a single value, not a list"),
    };
    let trimmed = text.expose().trim();
    // Any larger number means the same, and sums of these cannot overflow.
    let number =
        |given: Option<u64>| given?.min(1 << 56).try_into().ok().filter(|number| *number > 0).map(Value::Number);
    match kind {
        OptionType::Text | OptionType::Credential => Ok(Value::Text(text)),
        OptionType::Url => parse_url(trimmed).map(|_| Value::Text(trimmed.trim_end_matches('/').into())),
        OptionType::Flag => trimmed.to_lowercase().parse().map(Value::Flag).map_err(|_| "true or false"),
        OptionType::Duration => match trimmed.parse() {
            Ok(seconds) => Ok(Duration::from_secs(seconds)),
            Err(_) => humantime::parse_duration(trimmed).map_err(|_| "a duration such as 30s or 5m"),
        }
        .map(Value::Duration),
        OptionType::Count => number(trimmed.parse().ok()).ok_or("a whole number above 0"),
        OptionType::Size | OptionType::SizeOrZero => match trimmed.parse().ok().map(|size: ByteSize| size.as_u64()) {
            Some(0) if kind == OptionType::SizeOrZero => Ok(Value::Number(0)),
            size => number(size).ok_or("a size such as 4MB"),
        },
        OptionType::List => Ok(Value::List(trimmed.split(',').map(|item| item.trim().to_owned()).collect())),
    }
}
