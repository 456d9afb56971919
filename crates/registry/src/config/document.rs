//! A TOML document whose every mistake names the file, the line and the key, and never a value.

use std::path::Path;

use lakemoor_core::options::{RawValue, normalize_key};
use lakemoor_core::{Error, Result, SecretString};
use toml::de::{DeTable, DeValue};

#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub path: &'a Path,
    pub text: &'a str,
}

/// A key and its value.
#[derive(Clone)]
pub struct Entry<'a> {
    document: Document<'a>,
    /// As it was typed.
    pub name: &'a str,
    /// In lower case, with underscores.
    pub key: String,
    offset: usize,
    value: &'a DeValue<'a>,
}

impl<'a> Document<'a> {
    pub fn parse(self) -> Result<DeTable<'a>> {
        // The library's own rendering quotes the line, which may hold a credential.
        DeTable::parse(self.text).map(toml::Spanned::into_inner).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = self.text.lines().nth(self.line_of(offset) - 1).unwrap_or_default();
            let key = line
                .split_once('=')
                .map(|(key, _)| key.trim())
                .filter(|key| key.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)));
            self.locate(Error::invalid(error.message()), offset, key)
                .hint("Each line is a [section] or a key = \"value\", with plain spaces and quotes.")
        })
    }

    /// In the order of the file.
    pub fn entries(self, table: &'a DeTable<'a>) -> Vec<Entry<'a>> {
        let entries = table.iter().map(|(key, value)| Entry {
            document: self,
            name: key.get_ref(),
            key: normalize_key(key.get_ref()),
            offset: key.span().start,
            value: value.get_ref(),
        });
        let mut entries: Vec<_> = entries.collect();
        entries.sort_by_key(|entry| entry.offset);
        entries
    }

    fn line_of(self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
    }

    fn locate(self, error: Error, offset: usize, key: Option<&str>) -> Error {
        let key = key.map(|key| format!(", key \"{key}\"")).unwrap_or_default();
        error.context(format!("{}, line {}{key}", self.path.display(), self.line_of(offset)))
    }
}

impl<'a> Entry<'a> {
    pub fn locate(&self, error: Error) -> Error {
        self.document.locate(error, self.offset, Some(self.name))
    }

    pub fn invalid(&self, message: impl Into<String>) -> Error {
        self.locate(Error::invalid(message))
    }

    pub fn table(&self) -> Result<Vec<Entry<'a>>> {
        self.value
            .as_table()
            .map(|table| self.document.entries(table))
            .ok_or_else(|| self.invalid("it must be a table"))
    }

    /// The `[[...]]` blocks under this key, if that is what it holds.
    pub fn blocks(&self) -> Option<Vec<Entry<'a>>> {
        let items = self
            .value
            .as_array()
            .filter(|items| !items.is_empty() && items.iter().all(|item| item.get_ref().is_table()))?;
        Some(
            items
                .iter()
                .map(|item| Entry { offset: item.span().start, value: item.get_ref(), ..self.clone() })
                .collect(),
        )
    }

    pub fn raw(&self) -> Result<RawValue> {
        match self.value {
            DeValue::Array(items) => {
                items.iter().map(|item| self.scalar(item.get_ref())).collect::<Result<_>>().map(RawValue::Many)
            }
            value => self.scalar(value).map(RawValue::One),
        }
    }

    pub fn text(&self) -> Result<String> {
        Ok(self.scalar(self.value)?.expose().to_owned())
    }

    fn scalar(&self, value: &DeValue<'_>) -> Result<SecretString> {
        match value {
            DeValue::String(text) => self.expand(text),
            DeValue::Integer(number) => Ok(number.to_string().into()),
            DeValue::Boolean(flag) => Ok(flag.to_string().into()),
            _ => Err(self.invalid("it must be text, a whole number, true or false")),
        }
    }

    /// Replaces each `${NAME}` by that environment variable.
    fn expand(&self, mut text: &str) -> Result<SecretString> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${") {
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let (name, rest) = after
                .split_once('}')
                .filter(|(name, _)| is_name(name))
                .ok_or_else(|| self.invalid("${ must be followed by a variable's name and }"))?;
            let value = std::env::var(name).map_err(|_| {
                self.invalid(format!("the environment variable {name} is not set"))
                    .hint("Set it, or write the value here.")
            })?;
            expanded.extend([before, &value]);
            text = rest;
        }
        Ok((expanded + text).into())
    }
}
