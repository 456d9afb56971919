use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::Arc;

use iceberg::spec::{SnapshotReference, TableMetadata};
use lakemoor_core::{Error, Result};
use lakemoor_storage::{Storage, Weighed};
use serde::Deserialize;
use serde_json::Value;

const MAX_UNZIPPED_BYTES: u64 = 1 << 30;

/// An Iceberg table's metadata file.
#[derive(Debug)]
pub struct IcebergMetadata {
    pub table: TableMetadata,
    /// As the file has it.
    pub format_version: u8,
    /// Where it was read from. A staged table has no file yet.
    pub location: Option<String>,
    /// Branches and tags, which `TableMetadata` does not list.
    pub refs: BTreeMap<String, SnapshotReference>,
    /// By snapshot: version 1 may name the manifests here, in place of a manifest list.
    pub inline_manifests: HashMap<i64, Vec<String>>,
    /// Set if `table` had to be adapted to be read, so that writing it back would change the table.
    pub unwritable_because: Option<&'static str>,
    json_bytes: usize,
}

impl Weighed for IcebergMetadata {
    fn weight(&self) -> usize {
        self.json_bytes * 3
    }
}

impl IcebergMetadata {
    /// Reads a file that a catalog points at. Such a file is never replaced, so it is cached.
    pub async fn load(storage: &Storage, location: &str) -> Result<Arc<Self>> {
        storage.cached(location, 0, Self::read(storage, location)).await
    }

    pub async fn read(storage: &Storage, location: &str) -> Result<Self> {
        let parsed = Self::parse(&read_json(storage, location).await?, Some(location.to_owned()));
        parsed.map_err(|error| error.context(format!("cannot read the table metadata {location}")))
    }

    pub fn parse(json: &[u8], location: Option<String>) -> Result<Self> {
        let mut document: Value = serde_json::from_slice(json).map_err(Error::corrupt)?;
        let format_version = match document["format-version"].as_u64() {
            Some(version @ 1..=3) => version as u8,
            Some(version) => {
                return Err(Error::unsupported(format!("Iceberg format version {version} is not supported")));
            }
            None => return Err(Error::corrupt("it has no format-version")),
        };
        let inline_manifests = take_inline_manifests(&mut document)?;
        let mut unwritable_because = (!inline_manifests.is_empty()).then_some("snapshots without a manifest list");
        for key in ["schema", "schemas"] {
            if document.get_mut(key).map(adapt_types).transpose()? == Some(true) {
                unwritable_because = Some("a column of type unknown");
            }
        }
        // Some writers put default values, which belong to version 3, into version 2 tables.
        if format_version == 2 && has_defaults(&document["schemas"]) {
            (document["format-version"], document["next-row-id"]) = (3.into(), 0.into());
            unwritable_because = Some("default values in format version 2");
        }
        let refs = Option::deserialize(&document["refs"]).map_err(Error::corrupt)?.unwrap_or_default();
        let table = TableMetadata::deserialize(&document).map_err(|error| explain_rejection(&document, &error))?;
        Ok(Self { table, format_version, location, refs, inline_manifests, unwritable_because, json_bytes: json.len() })
    }

    pub(crate) fn staged(table: TableMetadata) -> Self {
        let (refs, inline_manifests) = Default::default();
        Self {
            format_version: table.format_version() as u8,
            table,
            location: None,
            refs,
            inline_manifests,
            unwritable_because: None,
            json_bytes: 0,
        }
    }
}

/// A table's or a view's metadata file, which may be compressed.
pub(crate) async fn read_json(storage: &Storage, location: &str) -> Result<bytes::Bytes> {
    let (bytes, mut json) = (storage.read(location).await?, Vec::new());
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let unzipped = flate2::read::GzDecoder::new(&bytes[..]).take(MAX_UNZIPPED_BYTES).read_to_end(&mut json);
    unzipped
        .map(|_| json.into())
        .map_err(|error| Error::corrupt(format!("cannot read the table metadata {location}: {error}")))
}

fn take_inline_manifests(document: &mut Value) -> Result<HashMap<i64, Vec<String>>> {
    let mut inline = HashMap::new();
    let snapshots = document.get_mut("snapshots").and_then(Value::as_array_mut).into_iter().flatten();
    for snapshot in snapshots.filter_map(Value::as_object_mut) {
        let (Some(manifests), Some(id)) = (snapshot.remove("manifests"), snapshot.get("snapshot-id")) else { continue };
        if snapshot.get("manifest-list").is_none_or(Value::is_null) {
            inline.insert(
                i64::deserialize(id).map_err(Error::corrupt)?,
                Vec::deserialize(manifests).map_err(Error::corrupt)?,
            );
            snapshot.insert("manifest-list".into(), "".into());
        }
    }
    Ok(inline)
}

fn has_defaults(node: &Value) -> bool {
    match node {
        Value::Array(items) => items.iter().any(has_defaults),
        Value::Object(object) => {
            object.get("initial-default").is_some_and(|value| !value.is_null()) || object.values().any(has_defaults)
        }
        _ => false,
    }
}

/// Refuses types that we cannot read. An `unknown` column is in no file and always NULL, so it passes as a string;
/// the result says whether there was one.
fn adapt_types(node: &mut Value) -> Result<bool> {
    let mut adapted = false;
    if let Value::Array(items) = node {
        for item in items {
            adapted |= adapt_types(item)?;
        }
    } else if let Value::Object(object) = node {
        let column = object.get("name").cloned();
        for (_, child) in
            object.iter_mut().filter(|(key, _)| ["type", "element", "key", "value", "fields"].contains(&key.as_str()))
        {
            match child.as_str() {
                Some("unknown") => (*child, adapted) = ("string".into(), true),
                Some(name) if name.starts_with("geometry") || name.starts_with("geography") => {
                    let column = column.map_or("a nested column".into(), |column| format!("column {column}"));
                    return Err(Error::unsupported(format!("{column} has the type {name}, which is not supported")));
                }
                _ => adapted |= adapt_types(child)?,
            }
        }
    }
    Ok(adapted)
}

/// The library says only that no format version matched, so look for the part that it rejected.
fn explain_rejection(document: &Value, error: &serde_json::Error) -> Error {
    let items = |key: &str| document[key].as_array().into_iter().flatten();
    let mut fields = items("partition-specs").filter_map(|spec| spec["fields"].as_array()).flatten();
    if let Some(field) = fields.find(|field| field.get("source-id").is_none()) {
        return Error::unsupported(format!(
            "partition field {} has a multi-argument transform, which is not supported",
            field["name"]
        ));
    }
    match items("schemas").find_map(|schema| iceberg::spec::Schema::deserialize(schema).err()) {
        Some(error) => {
            Error::unsupported(format!("a schema has a type or a default value that is not supported: {error}"))
        }
        None => Error::corrupt(format!("it is not valid Iceberg metadata: {error}")),
    }
}
