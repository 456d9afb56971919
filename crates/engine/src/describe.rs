//! Columns and tables as SQL text, for `DESCRIBE`, `SHOW CREATE TABLE` and `information_schema`.

use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::datasource::empty::EmptyTable;
use iceberg::spec::{NestedField, Schema, Transform};
use itertools::Itertools;
use lakemoor_catalog::{Entry, IcebergMetadata};
use lakemoor_core::{MASK, Result, is_sensitive_key, mask_urls};
use lakemoor_formats::Version;
use lakemoor_formats::iceberg::{field_from_arrow, query_column, scalar_from_literal};
use lakemoor_planner::sql_type_name;
use lakemoor_registry::ColumnDescription;
use lakemoor_scan::{Column, FileTable};

use crate::sql::{quote_name, quote_text};

pub(crate) fn of_iceberg(schema: &Schema) -> Result<Vec<ColumnDescription>> {
    schema.as_struct().fields().iter().map(|field| of_field(field)).collect()
}

/// A view's are those that it was made with, so its query is not planned.
pub(crate) async fn of_entry(entry: Entry) -> Result<Vec<ColumnDescription>> {
    let schema = match entry {
        Entry::Iceberg(entry) => return of_iceberg(entry.metadata.table.current_schema()),
        Entry::View(view) => {
            let column = |(name, kind): &(String, String)| {
                let field = lakemoor_formats::parse_type(kind);
                let data_type =
                    if field.metadata().is_empty() { sql_type_name(field.data_type()) } else { kind.to_uppercase() };
                let field = Arc::new(field.with_name(name));
                ColumnDescription {
                    name: name.clone(),
                    field,
                    data_type,
                    is_nullable: true,
                    default: None,
                    comment: None,
                }
            };
            return Ok(view.columns.iter().map(column).collect());
        }
        other => {
            let unread = |files: Arc<dyn FileTable>| Arc::new(EmptyTable::new(Column::schema(files.columns()))) as _;
            lakemoor_formats::open(other, &Version::Current, "UTC", &unread).await?.schema()
        }
    };
    Ok(of_arrow(&schema))
}

fn of_field(field: &NestedField) -> Result<ColumnDescription> {
    let column = query_column(field, "UTC")?;
    let default = field.write_default.as_ref().map(|value| scalar_from_literal(value, &column)).transpose()?;
    let default =
        default.and_then(|value| arrow::util::display::array_value_to_string(&value.to_array().ok()?, 0).ok());
    Ok(ColumnDescription {
        name: field.name.clone(),
        field: column.field.clone(),
        data_type: type_name(&column),
        is_nullable: !field.required,
        default,
        comment: field.doc.clone(),
    })
}

/// For a result that is not an Iceberg table.
pub fn of_arrow(schema: &arrow::datatypes::Schema) -> Vec<ColumnDescription> {
    let describe = |field: &FieldRef| {
        let is_plain = !field.data_type().is_nested() && !field.data_type().is_string();
        let column = field_from_arrow(field.name(), field, true, &mut 0)
            .and_then(|field| query_column(&field, "UTC"))
            .ok()
            .filter(|_| !is_plain);
        let data_type = column.map_or_else(|| sql_type_name(field.data_type()), |column| type_name(&column));
        ColumnDescription {
            name: field.name().clone(),
            field: field.clone(),
            data_type,
            is_nullable: field.is_nullable(),
            default: None,
            comment: None,
        }
    };
    schema.fields().iter().map(describe).collect()
}

fn type_name(column: &Column) -> String {
    use arrow::datatypes::DataType::{List, Map, Struct};
    let mut inner = column.children.iter();
    match column.data_type() {
        Struct(_) => format!(
            "STRUCT({})",
            inner.map(|member| format!("{} {}", quote_name(member.field.name()), type_name(member))).join(", ")
        ),
        Map(..) => format!("MAP({})", inner.map(type_name).join(", ")),
        List(_) => format!("{}[]", inner.next().map(type_name).unwrap_or_default()),
        _ if column.is_uuid => "UUID".to_owned(),
        other => column.unreadable_type.map_or_else(|| sql_type_name(other), str::to_uppercase),
    }
}

/// `metadata` is `None` for a scratch table.
pub(crate) fn create_table_sql(path: &[String], schema: &Schema, metadata: Option<&IcebergMetadata>) -> Result<String> {
    let column = |column: ColumnDescription| {
        let default = column.default.map(|value| format!(" DEFAULT {}", quote_text(&value))).unwrap_or_default();
        let comment = column.comment.map(|text| format!(" COMMENT {}", quote_text(&text))).unwrap_or_default();
        format!(
            "  {} {}{}{default}{comment}",
            quote_name(&column.name),
            column.data_type,
            if column.is_nullable { "" } else { " NOT NULL" }
        )
    };
    let columns = of_iceberg(schema)?.into_iter().map(column).join(",\n");
    let mut sql = format!("CREATE TABLE {} (\n{columns}\n)", path.iter().map(|part| quote_name(part)).join("."));
    let Some(IcebergMetadata { table, format_version, .. }) = metadata else { return Ok(sql) };

    let partition_field = |field: &iceberg::spec::PartitionField| {
        let name = schema.name_by_field_id(field.source_id)?;
        let is_top_level = schema.as_struct().field_by_id(field.source_id).is_some();
        let source = if is_top_level { quote_name(name) } else { name.split('.').map(quote_name).join(".") };
        match field.transform {
            Transform::Void => None,
            Transform::Identity => Some(source),
            Transform::Bucket(count) => Some(format!("bucket({count}, {source})")),
            Transform::Truncate(width) => Some(format!("truncate({width}, {source})")),
            other => Some(format!("{other}({source})")),
        }
    };
    let partitioning = table.default_partition_spec().fields().iter().filter_map(partition_field).join(", ");
    if !partitioning.is_empty() {
        sql += &format!("\nPARTITIONED BY ({partitioning})");
    }
    let version = format_version.to_string();
    let stored = table
        .properties()
        .iter()
        .map(|(key, value)| (key.as_str(), value.as_str()))
        .filter(|(key, _)| *key != "format-version")
        .sorted();
    let properties = [("format-version", version.as_str()), ("location", table.location())].into_iter().chain(stored);
    let property = |(key, value)| {
        format!(
            "  {} = {}",
            quote_text(key),
            quote_text(&if is_sensitive_key(key) { MASK.into() } else { mask_urls(value) })
        )
    };
    Ok(format!("{sql}\nWITH (\n{}\n)", properties.map(property).join(",\n")))
}
