//! Paimon's snapshots and schemas, which are JSON files.

use std::collections::HashMap;

use futures::future::try_join_all;
use lakemoor_catalog::FolderTable;
use lakemoor_core::{Error, Result, found, names};
use lakemoor_storage::join;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::columns::TableColumns;
use crate::types::paimon_fields;
use crate::{Version, parse_json};

#[derive(Debug, Deserialize, Hash)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub schema_id: i64,
    pub base_manifest_list: String,
    pub delta_manifest_list: String,
    pub base_manifest_list_size: Option<u64>,
    pub delta_manifest_list_size: Option<u64>,
    pub index_manifest: Option<String>,
    pub total_record_count: Option<i64>,
    pub delta_record_count: Option<i64>,
    time_millis: i64,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schema {
    pub id: i64,
    fields: Value,
    pub partition_keys: Vec<String>,
    pub primary_keys: Vec<String>,
    #[serde(default)]
    pub options: HashMap<String, String>,
}

async fn read<T: DeserializeOwned>(table: &FolderTable, kind: &str, name: impl std::fmt::Display) -> Result<T> {
    let location = join(&table.location, &format!("{kind}/{kind}-{name}"));
    parse_json(&location, &table.storage.read(&location).await?)
}

/// In order. The hint files beside them can lag, so the folder is listed.
async fn numbers(table: &FolderTable, kind: &str) -> Result<Vec<i64>> {
    let names = table.storage.list(&join(&table.location, kind)).await?.files;
    let mut numbers: Vec<_> =
        names.iter().filter_map(|name| name.strip_prefix(kind)?.strip_prefix('-')?.parse().ok()).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// The snapshot is `None` before the first commit. The current one is read with the newest schema.
pub async fn choose(table: &FolderTable, version: &Version) -> Result<(Option<Snapshot>, Schema)> {
    let missing = |what: String| Error::not_found(format!("it has no {what}"));
    let (snapshots, schemas) = futures::try_join!(numbers(table, "snapshot"), numbers(table, "schema"))?;
    let no_table = || {
        Error::not_found(format!("there is no Paimon schema in {}", table.location)).hint("Give the table's folder.")
    };
    let newest_schema = schemas.last().ok_or_else(no_table)?;
    let snapshot: Snapshot = match version {
        Version::Current => {
            let snapshot = try_join_all(snapshots.last().map(|id| read(table, "snapshot", id)));
            let (mut snapshot, schema) = futures::try_join!(snapshot, read(table, "schema", newest_schema))?;
            return Ok((snapshot.pop(), schema));
        }
        Version::Snapshot(id) => {
            found(read(table, "snapshot", id).await)?.ok_or_else(|| missing(format!("snapshot {id}")))?
        }
        Version::Ref(tag) => {
            let snapshot = if tag.contains('/') { None } else { found(read(table, "tag", tag).await)? };
            snapshot.ok_or_else(|| missing(format!("tag \"{tag}\"")))?
        }
        Version::AsOf(millis) => {
            let (mut left, mut best) = (&snapshots[..], None);
            while let Some((id, later)) = left[left.len() / 2..].split_first() {
                let snapshot: Snapshot = read(table, "snapshot", id).await?;
                (left, best) = if snapshot.time_millis <= *millis {
                    (later, Some(snapshot))
                } else {
                    (&left[..left.len() / 2], best)
                };
            }
            best.ok_or_else(|| missing("snapshot as old as that".into()))?
        }
    };
    let schema = Schema::load(table, snapshot.schema_id).await?;
    Ok((Some(snapshot), schema))
}

impl Schema {
    pub async fn load(table: &FolderTable, id: i64) -> Result<Self> {
        read(table, "schema", id).await
    }

    pub fn option(&self, key: &str) -> Option<&str> {
        self.options.get(key).map(String::as_str)
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.option(key).is_some_and(|value| names::same_ignoring_case(value, "true"))
    }

    /// The table's columns, and then `extra`.
    pub fn columns(&self, extra: &[arrow::datatypes::Field], zone: &str) -> Result<TableColumns> {
        TableColumns::new(&[&paimon_fields(&serde_json::json!({ "fields": self.fields })), extra].concat(), zone)
    }

    pub fn check_readable(&self) -> Result<()> {
        let changes_reading = |(key, value): &(&String, &String)| match key.as_str() {
            "data-evolution.enabled" | "chain-table.enabled" | "deletion-vectors.merge-on-read" => *value == "true",
            "type" => !["table", "materialized-table"].contains(&value.as_str()),
            "branch" => *value != "main",
            "scan.fallback-branch" | "data-file.path-directory" => true,
            key => key.starts_with("fields.") && key.ends_with(".default-value"),
        };
        self.options.iter().find(changes_reading).map_or(Ok(()), |(key, value)| Err(unsupported_option(key, value)))
    }
}

pub fn unsupported_option(key: &str, value: &str) -> Error {
    Error::unsupported(format!("it is a Paimon table with {key} = {value}, which is not supported"))
}
