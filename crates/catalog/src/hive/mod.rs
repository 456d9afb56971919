//! What Hive Metastore and Glue share: a table's definition, how its format shows, and how an Iceberg table is recorded.

mod partitions;

use std::collections::BTreeMap;
use std::sync::Arc;

use iceberg::spec::{PrimitiveType, TableMetadata, Type};
use lakemoor_core::{Error, Namespace, Result};
use serde::{Deserialize, Serialize};

pub use self::partitions::{KeyCondition, KeyTest, Partition, PartitionFilter, Partitions, partition_pairs};
use crate::pointer::Definition;
use crate::{ListedTable, TableFormat};

pub const EXTERNAL_TABLE: &str = "EXTERNAL_TABLE";
pub const POINTER: &str = "metadata_location";

pub type Parameters = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct HiveTable {
    pub name: String,
    pub table_type: String,
    pub parameters: Parameters,
    pub descriptor: Descriptor,
    pub partition_keys: Vec<HiveColumn>,
    pub(crate) view_original: String,
    pub(crate) view_expanded: String,
    /// Glue's, for a view with a text for each engine.
    pub(crate) view_dialects: Option<serde_json::Value>,
}

/// Where the files of a table or a partition are, and what is in them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Descriptor {
    pub location: String,
    pub input_format: String,
    pub serde: String,
    pub serde_parameters: Parameters,
    pub columns: Vec<HiveColumn>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HiveColumn {
    pub name: String,
    /// Its type, in Hive's syntax.
    pub kind: String,
}

impl HiveColumn {
    pub(crate) fn is_text(&self) -> bool {
        self.kind == "string" || self.kind.starts_with("varchar")
    }
}

/// Keys ignore case.
pub fn parameter<'a>(parameters: &'a Parameters, key: &str) -> Option<&'a str> {
    parameters.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
}

impl HiveTable {
    pub fn parameter(&self, key: &str) -> Option<&str> {
        parameter(&self.parameters, key)
    }

    /// Where Hive cannot describe a table, Spark puts a placeholder into the usual place.
    pub fn location(&self) -> &str {
        let is_sparks = self.parameter("spark.sql.sources.provider").is_some();
        parameter(&self.descriptor.serde_parameters, "path").filter(|_| is_sparks).unwrap_or(&self.descriptor.location)
    }

    /// The order matters: every other format also looks like a plain Hive table.
    pub fn format(&self) -> TableFormat {
        let lower = |key| self.parameter(key).unwrap_or_default().to_lowercase();
        let (marker, provider, handler) =
            (lower("table_type"), lower("spark.sql.sources.provider"), lower("storage_handler"));
        let input = self.descriptor.input_format.to_lowercase();
        match (marker.as_str(), provider.as_str()) {
            _ if marker == "iceberg-view" || self.table_type.eq_ignore_ascii_case("VIRTUAL_VIEW") => TableFormat::View,
            ("iceberg", _) => TableFormat::Iceberg,
            ("delta", _) | (_, "delta") => TableFormat::Delta,
            _ if marker == "paimon"
                || provider == "paimon"
                || input.contains("paimon")
                || handler.contains("paimon") =>
            {
                TableFormat::Paimon
            }
            _ if provider == "hudi" || input.contains("hoodie") => TableFormat::Hudi,
            _ if lower("transactional") == "true" => TableFormat::HiveAcid,
            _ if !handler.is_empty() => {
                TableFormat::Other(self.parameter("storage_handler").unwrap_or_default().to_owned())
            }
            (_, "" | "hive" | "parquet" | "orc" | "avro" | "csv" | "json" | "text") => TableFormat::Hive,
            _ => TableFormat::Other(provider),
        }
    }

    /// `partitions` gives the way to those of a plain Hive table.
    pub(crate) fn define(self, partitions: impl FnOnce(Arc<Self>) -> Arc<dyn Partitions>) -> Definition {
        let is_iceberg_view =
            self.parameter("table_type").is_some_and(|kind| kind.eq_ignore_ascii_case("iceberg-view"));
        match self.parameter(POINTER).unwrap_or_default().to_owned() {
            pointer if is_iceberg_view => Definition::IcebergView(pointer),
            pointer if self.format() == TableFormat::Iceberg => Definition::Iceberg(pointer),
            _ => {
                let table = Arc::new(self);
                Definition::Hive(table.clone(), partitions(table))
            }
        }
    }
}

impl ListedTable {
    pub(crate) fn defined(name: String, definition: Definition) -> Self {
        Self { name, format: Some(definition.format()), definition: Some(definition) }
    }
}

/// A namespace's name as a database, if it can be one.
pub fn database(namespace: &Namespace) -> Option<&str> {
    match &namespace.0[..] {
        [name] => Some(name),
        _ => None,
    }
}

pub fn existing_database(namespace: &Namespace) -> Result<&str> {
    database(namespace).ok_or_else(|| Error::unsupported("this catalog has only one level of schemas"))
}

/// Moves the pointer, and the figures that other engines show beside it.
pub fn point_at(parameters: &mut Parameters, from: Option<&str>, to: &str, table: &TableMetadata) {
    let snapshot = table.current_snapshot();
    let total = |key| snapshot?.summary().additional_properties.get(key).cloned();
    let ours = [
        ("table_type", Some("ICEBERG".to_owned())),
        (POINTER, Some(to.to_owned())),
        ("previous_metadata_location", from.map(str::to_owned)),
        ("snapshot-count", Some(table.snapshots().len().to_string())),
        ("current-snapshot-id", snapshot.map(|snapshot| snapshot.snapshot_id().to_string())),
        ("current-snapshot-timestamp-ms", snapshot.map(|snapshot| snapshot.timestamp_ms().to_string())),
        ("current-snapshot-summary", None),
        ("numFiles", total("total-data-files")),
        ("numRows", total("total-records")),
        ("totalSize", total("total-files-size")),
    ];
    for (key, value) in ours {
        match value {
            Some(value) => parameters.insert(key.to_owned(), value),
            None => parameters.remove(key),
        };
    }
}

/// Names and Hive types. They are for people who browse the catalog; readers take the schema from the metadata.
pub fn columns(table: &TableMetadata) -> impl Iterator<Item = (&str, String)> {
    table.current_schema().as_struct().fields().iter().map(|field| (field.name.as_str(), type_name(&field.field_type)))
}

fn type_name(kind: &Type) -> String {
    use PrimitiveType as Plain;
    match kind {
        Type::Primitive(Plain::Boolean | Plain::Int | Plain::Float | Plain::Double | Plain::Date) => kind.to_string(),
        Type::Primitive(Plain::Long) => "bigint".into(),
        Type::Primitive(Plain::Decimal { precision, scale }) => format!("decimal({precision},{scale})"),
        Type::Primitive(Plain::Timestamp | Plain::Timestamptz | Plain::TimestampNs | Plain::TimestamptzNs) => {
            "timestamp".into()
        }
        Type::Primitive(Plain::Binary | Plain::Fixed(_)) => "binary".into(),
        Type::List(list) => format!("array<{}>", type_name(&list.element_field.field_type)),
        Type::Map(map) => {
            format!("map<{},{}>", type_name(&map.key_field.field_type), type_name(&map.value_field.field_type))
        }
        Type::Struct(members) => {
            // Hive's type syntax has no quoting.
            let plain = |name: &str| name.replace(|c: char| !c.is_alphanumeric(), "_");
            let members =
                members.fields().iter().map(|field| format!("{}:{}", plain(&field.name), type_name(&field.field_type)));
            format!("struct<{}>", members.collect::<Vec<_>>().join(","))
        }
        _ => "string".into(),
    }
}
