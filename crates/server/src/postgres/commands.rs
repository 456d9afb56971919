//! The statements that drivers send about their connection: transactions and settings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use lakemoor_engine::quote_name;

use super::results::Outcome;
use super::{Connection, SERVER_VERSION};
use crate::sessions::Prepared;

const MAX_SAVEPOINTS: usize = 1000;

/// Each with its value, and what another value must start with to mean the same here.
const FIXED: [(&str, &str, &[&str]); 14] = [
    ("server_version", SERVER_VERSION, &[]),
    ("server_version_num", "160000", &[]),
    ("server_encoding", "UTF8", &[]),
    ("client_encoding", "UTF8", &["utf-8", "unicode", "sql_ascii"]),
    ("DateStyle", "ISO, MDY", &["iso"]),
    ("IntervalStyle", "postgres", &[]),
    ("integer_datetimes", "on", &[]),
    ("standard_conforming_strings", "on", &["true"]),
    ("bytea_output", "hex", &[]),
    ("extra_float_digits", "1", &["2", "3"]),
    ("max_identifier_length", "255", &[]),
    ("max_index_keys", "32", &[]),
    ("transaction_isolation", "read committed", &["read uncommitted"]),
    ("default_transaction_isolation", "read committed", &["read uncommitted"]),
];
const CHANGING: [&str; 6] = [
    "application_name",
    "client_min_messages",
    "search_path",
    "statement_timeout",
    "default_transaction_read_only",
    "transaction_read_only",
];

pub fn default_settings() -> BTreeMap<&'static str, String> {
    [("application_name", String::new()), ("client_min_messages", "notice".to_owned())].into()
}

pub fn is_reported(setting: &str) -> bool {
    FIXED[..8].iter().any(|(name, ..)| *name == setting) || setting == "application_name"
}

fn is_ours(setting: &str) -> bool {
    FIXED.iter().map(|(name, ..)| name).chain(&CHANGING).any(|name| name.eq_ignore_ascii_case(setting))
}

/// Statements commit one by one, so this only keeps what a rollback would have to undo.
#[derive(Default)]
pub struct Transaction {
    pub writes: usize,
    pub is_read_only: bool,
    /// Each with the writes before it.
    savepoints: Vec<(String, usize)>,
}

pub enum Command {
    /// Each of these three may say whether it is read-only.
    Begin(Option<bool>),
    SetTransaction(Option<bool>),
    SetDefaults(Option<bool>),
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    Release(String),
    /// `None` is all of them.
    Deallocate(Option<String>),
    Discard,
    /// `None` is the default.
    Set(String, Option<String>),
    Show(String),
}

fn modes(words: &[&str]) -> Result<Option<bool>> {
    Ok(match words {
        [] => None,
        ["," | "work" | "transaction" | "deferrable" | "not", rest @ ..]
        | ["isolation", "level", "read", "committed" | "uncommitted", rest @ ..] => modes(rest)?,
        ["read", mode @ ("only" | "write"), rest @ ..] => modes(rest)?.or(Some(*mode == "only")),
        ["isolation", ..] => {
            return Err(Error::unsupported("an isolation level above READ COMMITTED is not supported")
                .hint("Each statement sees one version of each table, and commits by itself."));
        }
        _ => return Err(Error::invalid("syntax error: expected ISOLATION LEVEL, READ ONLY or READ WRITE")),
    })
}

/// `None` if it is for the engine.
pub fn parse(tokens: &[TokenWithSpan]) -> Result<Option<Command>> {
    const MAX_TOKENS: usize = 32;
    if tokens.len() > MAX_TOKENS {
        return Ok(None);
    }
    let text = |token: &TokenWithSpan| match &token.token {
        Token::Word(word) if word.quote_style.is_some() => word.value.clone(),
        Token::SingleQuotedString(text) => text.clone(),
        other => other.to_string().to_lowercase(),
    };
    let texts = tokens.iter().map(text).collect_vec();
    let words = texts.iter().map(String::as_str).collect_vec();
    let owned = |text: &&str| (*text).to_owned();
    Ok(Some(match &words[..] {
        ["begin", rest @ ..] | ["start", "transaction", rest @ ..] => Command::Begin(modes(rest)?),
        ["set", "transaction", rest @ ..] => Command::SetTransaction(modes(rest)?),
        ["set", "session", "characteristics", "as", rest @ ..] => Command::SetDefaults(modes(rest)?),
        ["commit" | "end"] | ["commit" | "end", "work" | "transaction"] => Command::Commit,
        ["rollback" | "abort"] | ["rollback" | "abort", "work" | "transaction"] => Command::Rollback,
        ["savepoint", name] => Command::Savepoint(owned(name)),
        ["rollback", .., "to", name] | ["rollback", .., "to", "savepoint", name] => Command::RollbackTo(owned(name)),
        ["release", name] | ["release", "savepoint", name] => Command::Release(owned(name)),
        ["deallocate", name] | ["deallocate", "prepare", name] => {
            Command::Deallocate((*name != "all").then(|| owned(name)))
        }
        ["discard", "all"] => Command::Discard,
        ["set", "session", name, "to" | "=", value @ ..] | ["set", name, "to" | "=", value @ ..] if is_ours(name) => {
            Command::Set(name.to_lowercase(), (*value != ["default"]).then(|| value.concat()))
        }
        ["set", "names", encoding] => Command::Set("client_encoding".into(), Some(owned(encoding))),
        ["reset", name] if is_ours(name) => Command::Set(name.to_lowercase(), None),
        ["show", "transaction", "isolation", "level"] => Command::Show("transaction_isolation".into()),
        ["show", name] if is_ours(name) => Command::Show(name.to_lowercase()),
        _ => return Ok(None),
    }))
}

fn cannot_undo(writes: usize) -> Result<()> {
    if writes == 0 {
        return Ok(());
    }
    Err(Error::unsupported(format!("ROLLBACK cannot undo writes, and {writes} of the statements since are committed"))
        .hint("Each statement commits by itself."))
}

/// Java sends its zone as GMT+02:00 when it is two hours behind, as POSIX has it.
fn zone_name(given: &str) -> String {
    match given.strip_prefix("GMT").and_then(|offset| offset.split_at_checked(1)) {
        Some(("+", offset)) if offset.contains(':') => format!("-{offset}"),
        Some(("-", offset)) if offset.contains(':') => format!("+{offset}"),
        _ => given.to_owned(),
    }
}

impl Connection {
    pub(super) fn all_settings(&self) -> BTreeMap<&'static str, String> {
        let (session, switch) = (&self.call.lease.session, |is_on| if is_on { "on" } else { "off" }.to_owned());
        let changing = [
            ("TimeZone", session.time_zone().to_string()),
            ("search_path", quote_name(&session.place().1)),
            ("statement_timeout", format!("{}ms", self.call.timeout.as_millis())),
            ("default_transaction_read_only", switch(self.is_read_only)),
            (
                "transaction_read_only",
                switch(self.transaction.as_ref().map_or(self.is_read_only, |open| open.is_read_only)),
            ),
        ];
        let fixed = FIXED.iter().map(|(name, value, _)| (*name, (*value).to_owned()));
        fixed.chain(changing).chain(self.settings.clone()).collect()
    }

    pub(super) fn show(&self, setting: &str) -> Result<RecordBatch> {
        let found = self.all_settings().into_iter().filter(|(name, _)| name.eq_ignore_ascii_case(setting));
        let columns = found.map(|(name, value)| (name, Arc::new(StringArray::from(vec![value])) as ArrayRef));
        RecordBatch::try_from_iter(columns).map_err(Error::internal)
    }

    pub(super) async fn obey(&mut self, command: Command) -> Result<Outcome> {
        let tag = match command {
            Command::Show(setting) => return self.show(&setting).map(Outcome::from),
            Command::Set(name, value) => self.set(&name, value).await.map(|()| "SET")?,
            Command::Begin(is_read_only) => {
                let is_read_only = is_read_only.unwrap_or(self.is_read_only);
                self.transaction.get_or_insert(Transaction { is_read_only, ..Transaction::default() });
                "BEGIN"
            }
            Command::SetTransaction(is_read_only) => {
                self.transaction.iter_mut().zip(is_read_only).for_each(|(open, only)| open.is_read_only = only);
                "SET"
            }
            Command::SetDefaults(is_read_only) => {
                self.is_read_only = is_read_only.unwrap_or(self.is_read_only);
                "SET"
            }
            Command::Commit => {
                self.transaction = None;
                "COMMIT"
            }
            Command::Rollback => {
                cannot_undo(self.transaction.take().map_or(0, |open| open.writes)).map(|()| "ROLLBACK")?
            }
            Command::Savepoint(name) => {
                let open = self.transaction.as_mut().filter(|open| open.savepoints.len() < MAX_SAVEPOINTS);
                let open = open.ok_or_else(|| {
                    Error::invalid(format!("a savepoint needs BEGIN, and fewer than {MAX_SAVEPOINTS} others"))
                })?;
                open.savepoints.push((name, open.writes));
                "SAVEPOINT"
            }
            Command::RollbackTo(name) => cannot_undo(self.return_to(&name, true)?).map(|()| "ROLLBACK")?,
            Command::Release(name) => self.return_to(&name, false).map(|_| "RELEASE")?,
            Command::Deallocate(Some(name)) => {
                self.statements.remove(&name);
                "DEALLOCATE"
            }
            Command::Deallocate(None) => {
                self.statements = Prepared::default();
                "DEALLOCATE ALL"
            }
            Command::Discard => {
                (self.statements, self.portals, self.is_read_only) = Default::default();
                (self.settings, self.call.timeout) = (default_settings(), self.call.server.limits.statement_timeout);
                self.call.lease.session.clear();
                self.go_home().await.map(|()| "DISCARD ALL")?
            }
        };
        Ok(Outcome::Tag(tag.to_owned()))
    }

    /// Drops the savepoints after this one, and returns the number of writes since it.
    fn return_to(&mut self, name: &str, keeps_it: bool) -> Result<usize> {
        let found = self.transaction.as_mut().and_then(|open| {
            let at = open.savepoints.iter().rposition(|(other, _)| other == name)?;
            let since = open.writes - open.savepoints[at].1;
            open.savepoints.truncate(at + usize::from(keeps_it));
            Some(since)
        });
        found.ok_or_else(|| Error::not_found(format!("savepoint \"{name}\" not found")))
    }

    /// `name` is in lower case.
    pub(super) async fn set(&mut self, name: &str, value: Option<String>) -> Result<()> {
        let is_on =
            value.as_ref().is_some_and(|value| ["on", "true", "yes", "1"].contains(&value.to_lowercase().as_str()));
        let session = &self.call.lease.session;
        match (name, value) {
            ("timezone", zone) => session.set(name, zone.as_deref().map(zone_name).as_deref())?,
            ("search_path", path) => {
                let schemas =
                    path.iter().flat_map(|path| path.split(',')).map(|schema| schema.trim().trim_matches('"'));
                let schema = schemas.filter(|schema| !["", "pg_catalog", "$user"].contains(schema)).at_most_one();
                let schema = schema.map_err(|_| Error::unsupported("search_path takes one schema"))?;
                session.go_to(&session.place().0, schema).await?;
            }
            ("statement_timeout", limit) => {
                let limit = limit.unwrap_or("0".into());
                let limit = limit.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(&limit));
                let limit = limit
                    .map_err(|_| Error::invalid("statement_timeout must be milliseconds, or a time such as 30s"))?;
                let longest = self.call.server.limits.statement_timeout;
                self.call.timeout = if limit.is_zero() { longest } else { limit.min(longest) };
            }
            ("default_transaction_read_only", _) => self.is_read_only = is_on,
            ("transaction_read_only", _) => self.transaction.iter_mut().for_each(|open| open.is_read_only = is_on),
            (_, value) if let Some((name, default)) = default_settings().remove_entry(name) => {
                self.settings.insert(name, value.unwrap_or(default));
            }
            (_, value)
                if let Some((name, own, same)) = FIXED.iter().find(|(own, ..)| own.eq_ignore_ascii_case(name)) =>
            {
                let means_the_same = |value: String| {
                    let value = value.trim_matches('\'').to_lowercase();
                    value.eq_ignore_ascii_case(own) || same.iter().any(|start| value.starts_with(start))
                };
                let fixed = || Error::unsupported(format!("{name} is always {own}"));
                return value.is_none_or(means_the_same).then_some(()).ok_or_else(fixed);
            }
            (_, value) => session.set(name, value.as_deref())?,
        }
        Ok(())
    }
}
