//! Schemas as JSON: Spark's, which is also Delta's, Paimon's and Avro's.

use arrow::datatypes::{DataType, Field, TimeUnit};
use serde_json::Value;

use super::{list_of, map_of, of_type, parse_type, struct_of, unreadable};
use crate::columns::{ID, STORED_NAME, noting};

/// Each member of `record` by its name, with the type that `convert` makes of it.
fn members(record: &Value, convert: impl Fn(&Value) -> Field) -> Vec<Field> {
    let all = record["fields"].as_array().into_iter().flatten();
    all.map(|member| convert(member).with_name(member["name"].as_str().unwrap_or_default())).collect()
}

/// `timestamp` is the name for the type that Spark calls so. `is_mapped` says that Delta's column mapping is on.
pub fn spark_fields(record: &Value, timestamp: &str, is_mapped: bool) -> Vec<Field> {
    fn convert(kind: &Value, timestamp: &str, is_mapped: bool) -> Field {
        let inner = |key: &str| convert(&kind[key], timestamp, is_mapped);
        match (kind.as_str(), kind["type"].as_str()) {
            (Some("timestamp"), _) => parse_type(timestamp),
            (Some(name), _) => parse_type(name),
            (_, Some("array")) => list_of(inner("elementType")),
            (_, Some("map")) => map_of(inner("keyType"), inner("valueType")),
            (_, Some("struct")) => struct_of(spark_fields(kind, timestamp, is_mapped)),
            (_, Some("udt")) => inner("sqlType"),
            _ => unreadable("unknown"),
        }
    }
    members(record, |member| {
        let notes = &member["metadata"];
        // Spark records a CHAR as a string, with its true type beside it.
        let declared = notes["__CHAR_VARCHAR_TYPE_STRING"].as_str().filter(|_| member["type"] == "string");
        let field = match declared {
            _ if notes["__COLLATIONS"].is_object() => unreadable("collated"),
            Some(declared) => parse_type(declared),
            None => convert(&member["type"], timestamp, is_mapped),
        };
        match (notes["delta.columnMapping.id"].as_i64(), notes["delta.columnMapping.physicalName"].as_str()) {
            (Some(id), Some(name)) if is_mapped => noting(noting(field, ID, id), STORED_NAME, name),
            _ => field,
        }
    })
}

pub fn paimon_fields(record: &Value) -> Vec<Field> {
    fn convert(kind: &Value) -> Field {
        let word = kind["type"].as_str().and_then(|name| name.split([' ', '<']).next());
        match (kind.as_str(), word) {
            // Paimon does not pad.
            (Some(name), _) if name.starts_with("CHAR") => of_type(DataType::Utf8),
            (Some(name), _) => parse_type(name),
            (_, Some("ARRAY")) => list_of(convert(&kind["element"])),
            (_, Some("MAP")) => map_of(convert(&kind["key"]), convert(&kind["value"])),
            (_, Some("MULTISET")) => map_of(convert(&kind["element"]), of_type(DataType::Int32)),
            (_, Some("ROW")) => struct_of(paimon_fields(kind)),
            _ => unreadable("unknown"),
        }
    }
    members(record, |member| noting(convert(&member["type"]), ID, &member["id"]))
}

/// `zone` is that of the timestamps that Avro holds in UTC.
pub fn avro_fields(record: &Value, zone: Option<&str>) -> Vec<Field> {
    fn convert(kind: &Value, zone: Option<&str>) -> Field {
        if let Some(branches) = kind.as_array() {
            return match branches.iter().filter(|branch| *branch != "null").collect::<Vec<_>>()[..] {
                [only] => convert(only, zone),
                _ => unreadable("union"),
            };
        }
        let timestamp = |zone: Option<&str>| of_type(DataType::Timestamp(TimeUnit::Microsecond, zone.map(Into::into)));
        match (
            kind["logicalType"].as_str().unwrap_or_default(),
            kind.as_str().or(kind["type"].as_str()).unwrap_or_default(),
        ) {
            ("decimal", _) => {
                parse_type(&format!("decimal({},{})", kind["precision"], kind["scale"].as_u64().unwrap_or(0)))
            }
            (name @ ("date" | "char"), _) => parse_type(name),
            ("timestamp-millis" | "timestamp-micros", _) => timestamp(zone),
            ("local-timestamp-millis" | "local-timestamp-micros", _) => timestamp(None),
            (_, "record") => struct_of(avro_fields(kind, zone)),
            (_, "array") => list_of(convert(&kind["items"], zone)),
            (_, "map") => map_of(of_type(DataType::Utf8), convert(&kind["values"], zone)),
            (_, "enum") => of_type(DataType::Utf8),
            (_, "fixed") => of_type(DataType::Binary),
            (_, name) => parse_type(name),
        }
    }
    members(record, |member| convert(&member["type"], zone))
}
