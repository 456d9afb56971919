//! What Hive Metastore and Glue share: how a table's format shows, and how an Iceberg table is recorded.

use std::collections::BTreeMap;

use iceberg::spec::{PrimitiveType, TableMetadata, Type};
use lakemoor_core::{Error, Namespace, Result};

use crate::{ListedTable, TableFormat};

pub const EXTERNAL_TABLE: &str = "EXTERNAL_TABLE";
pub const POINTER: &str = "metadata_location";

pub type Parameters = BTreeMap<String, String>;

/// The parts of a table's definition that tell its format.
pub struct HiveTable {
    pub name: String,
    pub table_type: String,
    pub input_format: String,
    pub parameters: Parameters,
}

impl HiveTable {
    pub fn parameter(&self, key: &str) -> Option<&str> {
        self.parameters.iter().find(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value.as_str())
    }

    /// The order matters: every other format also looks like a plain Hive table.
    pub fn format(&self) -> TableFormat {
        let lower = |key| self.parameter(key).unwrap_or_default().to_lowercase();
        let (marker, provider, handler) =
            (lower("table_type"), lower("spark.sql.sources.provider"), lower("storage_handler"));
        let input = self.input_format.to_lowercase();
        match (marker.as_str(), provider.as_str()) {
            _ if marker == "iceberg-view" || self.table_type.eq_ignore_ascii_case("VIRTUAL_VIEW") => TableFormat::View,
            ("iceberg", _) => TableFormat::Iceberg,
            ("delta", _) | (_, "delta") => TableFormat::Delta,
            _ if marker == "paimon" || provider == "paimon" || input.contains("paimon") => TableFormat::Paimon,
            _ if provider == "hudi" || input.contains("hoodie") => TableFormat::Hudi,
            _ if lower("transactional") == "true" => TableFormat::HiveAcid,
            _ if !handler.is_empty() => TableFormat::Other(handler.rsplit('.').next().unwrap_or_default().to_owned()),
            (_, "" | "hive" | "parquet" | "orc" | "avro" | "csv" | "json" | "text") => TableFormat::Hive,
            _ => TableFormat::Other(provider),
        }
    }

    /// Where its Iceberg metadata is.
    pub fn pointer(&self) -> Result<String> {
        match (self.format(), self.parameter(POINTER)) {
            (TableFormat::Iceberg, Some(location)) if !location.is_empty() => Ok(location.to_owned()),
            (TableFormat::Iceberg, _) => Err(Error::corrupt(format!("it is marked as Iceberg, but has no {POINTER}"))),
            (other, _) => Err(other.refusal()),
        }
    }

    pub fn listed(self) -> ListedTable {
        ListedTable { format: Some(self.format()), pointer: self.pointer().ok(), name: self.name }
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
