//! A Hive table's columns. The metastore's own list is not always the true one.

use arrow::datatypes::Field;
use datafusion::common::ScalarValue;
use itertools::Itertools;
use lakemoor_catalog::{HiveColumn, HiveEntry, HiveTable};
use lakemoor_core::{Error, Result};
use lakemoor_scan::values_from_json;
use serde_json::Value;

use super::serde::{setting, spark_provider};
use crate::columns::TableColumns;
use crate::parse_json;
use crate::types::{avro_fields, parse_type, spark_fields};

fn declared(columns: &[HiveColumn]) -> Vec<Field> {
    columns.iter().map(|column| parse_type(&column.kind).with_name(&column.name)).collect()
}

/// A list that Spark spreads over numbered parameters.
fn spark_list<'a>(table: &'a HiveTable, count: &str, item: &str) -> Option<Vec<&'a str>> {
    let parameter = |key: &str| table.parameters.get(&format!("spark.sql.sources.schema.{key}")).map(String::as_str);
    (0..parameter(count)?.parse::<usize>().ok()?).map(|at| parameter(&format!("{item}.{at}"))).collect()
}

/// The data columns and the partition keys, as Spark recorded them.
fn from_spark(table: &HiveTable) -> Result<Option<(Vec<Field>, Vec<Field>)>> {
    let whole = table.parameter("spark.sql.sources.schema").map(str::to_owned);
    let Some(json) = whole.or_else(|| Some(spark_list(table, "numParts", "part")?.concat())) else { return Ok(None) };
    let mut fields =
        spark_fields(&parse_json("the parameter spark.sql.sources.schema", json.as_bytes())?, "timestamp", false);
    let mut take = |name: &str| {
        let position = fields.iter().position(|field| field.name().eq_ignore_ascii_case(name));
        position
            .map(|position| fields.remove(position))
            .ok_or_else(|| Error::corrupt(format!("its schema lacks the key \"{name}\"")))
    };
    let keys =
        spark_list(table, "numPartCols", "partCol").unwrap_or_default().into_iter().map(&mut take).try_collect()?;
    Ok(Some((fields, keys)))
}

async fn avro_schema(entry: &HiveEntry) -> Result<Option<Value>> {
    let setting =
        |key| setting(&entry.table, &entry.table.descriptor, key).filter(|value| !value.is_empty() && *value != "none");
    match (
        entry.table.descriptor.serde.ends_with("AvroSerDe"),
        setting("avro.schema.literal"),
        setting("avro.schema.url"),
    ) {
        (true, Some(literal), _) => parse_json("the parameter avro.schema.literal", literal.as_bytes()).map(Some),
        (true, _, Some(url)) => parse_json(url, &entry.storage.read(url).await?).map(Some),
        _ => Ok(None),
    }
}

/// Also returns how many of them are not partition keys.
pub async fn columns(entry: &HiveEntry, zone: &str) -> Result<(TableColumns, usize)> {
    let (table, avro) = (&entry.table, avro_schema(entry).await?);
    let own = (declared(&table.descriptor.columns), declared(&table.partition_keys));
    let names = |(data, keys): &(Vec<Field>, Vec<Field>)| {
        data.iter().chain(keys).map(|field| field.name().to_lowercase()).collect_vec()
    };
    let (mut data, keys) = match (&avro, from_spark(table)?) {
        (Some(schema), _) => (avro_fields(schema, None), own.1),
        (_, Some(sparks)) if spark_provider(table).is_some() => sparks,
        // Another engine may have changed the table since, so Spark's list serves only to spell the names.
        (_, Some(sparks)) if names(&sparks) == names(&own) => {
            let respell = |own: Vec<Field>, sparks: &[Field]| {
                own.into_iter().zip(sparks).map(|(own, spark)| own.with_name(spark.name())).collect()
            };
            (respell(own.0, &sparks.0), respell(own.1, &sparks.1))
        }
        _ => own,
    };
    data.retain(|field| !keys.iter().any(|key| key.name().eq_ignore_ascii_case(field.name())));
    let mut columns = TableColumns::new(&[&data[..], &keys].concat(), zone)?;
    for member in avro.iter().filter_map(|schema| schema["fields"].as_array()).flatten() {
        let Some(position) = data.iter().position(|field| member["name"] == **field.name()) else { continue };
        let aliases = member["aliases"].as_array().into_iter().flatten().filter_map(Value::as_str);
        columns.names[position].names.extend(aliases.map(str::to_owned));
        if !member["default"].is_null() {
            let column = &mut columns.columns[position];
            let value = values_from_json(&[Some(&member["default"].to_string())], column).ok();
            column.default = value.and_then(|value| ScalarValue::try_from_array(&value, 0).ok());
        }
    }
    Ok((columns, data.len()))
}
