//! Turns `CREATE TABLE` into an Iceberg schema, partition spec and properties.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::sql::sqlparser::ast;
use iceberg::spec::{
    FormatVersion, ListType, Literal, MapType, NestedField, NestedFieldRef, PrimitiveType, Schema, StructType,
    TableMetadataBuilder, Transform, Type, UnboundPartitionField, UnboundPartitionSpec,
};
use lakemoor_catalog::{NewTable, invalid};
use lakemoor_core::options::normalize_key;
use lakemoor_core::{Error, Result, names};
use lakemoor_formats::iceberg::{check_properties, field_from_arrow, literal_from_value};
use lakemoor_storage::local_path;

use crate::errors::from_datafusion;
use crate::planning::Planning;
use crate::sql::{ColumnDefinition, CreateTable, PartitionBy, TypeName};

const FIRST_PARTITION_FIELD_ID: i32 = 1000;

/// Other engines resolve a relative path from their own folder, so a local one is recorded in full.
pub(super) fn absolute_location(location: &str) -> Result<String> {
    let Some(path) = local_path(location) else { return Ok(location.trim_end_matches('/').to_owned()) };
    let path = std::path::absolute(path)
        .map_err(|error| Error::invalid(format!("the location '{location}' is not valid: {error}")))?;
    Ok(format!("file://{}", path.display().to_string().trim_end_matches('/')))
}

impl Planning {
    /// `result` is the schema of the query in `CREATE TABLE AS`. A list of columns goes before it.
    pub(super) fn define_table(
        &self,
        create: &CreateTable,
        result: Option<&arrow::datatypes::Schema>,
    ) -> Result<NewTable> {
        let (mut format_version, mut location, mut properties) = (None, None, HashMap::new());
        for (key, value) in &create.properties {
            match (normalize_key(key).as_str(), value.as_str()) {
                ("format_version", "1") => format_version = Some(FormatVersion::V1),
                ("format_version", "2") => format_version = Some(FormatVersion::V2),
                ("format_version", "3") => format_version = Some(FormatVersion::V3),
                ("format_version", _) => {
                    return Err(Error::invalid(format!("format-version must be 1, 2 or 3, not '{value}'")));
                }
                ("location", _) => location = Some(absolute_location(value)?),
                ("write.data.path" | "write.metadata.path", _) => {
                    drop(properties.insert(key.clone(), absolute_location(value)?))
                }
                ("format", format) if format.eq_ignore_ascii_case("parquet") => {}
                ("format" | "sorted_by", _) => {
                    return Err(Error::unsupported(format!(
                        "the property {key} is not supported: tables are written as unsorted Parquet"
                    )));
                }
                ("partitioning" | "partitioned_by", _) => {
                    return Err(
                        Error::invalid(format!("{key} is not a table property")).hint("Use PARTITIONED BY (...).")
                    );
                }
                _ => drop(properties.insert(key.clone(), value.clone())),
            }
        }
        check_properties(&properties)?;

        let (is_v3, mut last_id) = (format_version == Some(FormatVersion::V3), 0);
        let fields = match result {
            Some(result) if create.columns.is_empty() => result
                .fields()
                .iter()
                .map(|field| field_from_arrow(field.name(), field, is_v3, &mut last_id).map(Arc::new))
                .collect::<Result<_>>()?,
            Some(result) if result.fields().len() != create.columns.len() => {
                return Err(Error::invalid(format!(
                    "the table has {} columns, but its query has {}",
                    create.columns.len(),
                    result.fields().len()
                )));
            }
            _ => self.fields(&create.columns, &mut last_id)?,
        };
        check_distinct(&fields)?;
        let schema = Schema::builder().with_fields(fields).build().map_err(invalid)?;
        if !is_v3 && schema.check_format_compatibility(FormatVersion::V2).is_err() {
            return Err(Error::invalid("default values and nanosecond timestamps need Iceberg format version 3")
                .hint("Add WITH ('format-version' = '3')."));
        }
        // A catalog gives the fields fresh ids, in the order that the specification uses. Some keep ours.
        let unpartitioned = UnboundPartitionSpec::builder().build();
        let fresh = TableMetadataBuilder::new(
            schema,
            unpartitioned,
            iceberg::spec::SortOrder::unsorted_order(),
            "-".into(),
            FormatVersion::V3,
            HashMap::new(),
        );
        let schema =
            fresh.and_then(TableMetadataBuilder::build).map_err(invalid)?.metadata.current_schema().as_ref().clone();
        Ok(NewTable {
            partitioning: partition_spec(&schema, &create.partitioning)?,
            schema,
            format_version,
            location,
            properties,
        })
    }

    fn fields(&self, columns: &[ColumnDefinition], last_id: &mut i32) -> Result<Vec<NestedFieldRef>> {
        let field = |column: &ColumnDefinition| {
            let mut field = NestedField {
                required: column.required,
                doc: column.comment.clone(),
                ..self.field(&column.name, &column.type_name, last_id)?
            };
            field.write_default =
                column.default.as_ref().map(|default| self.default_value(default, &field)).transpose()?.flatten();
            field.initial_default.clone_from(&field.write_default);
            Ok(Arc::new(field))
        };
        columns.iter().map(field).collect()
    }

    fn field(&self, name: &str, type_name: &TypeName, last_id: &mut i32) -> Result<NestedField> {
        let field_type: Type = match type_name {
            TypeName::Plain(ast::DataType::Uuid) => PrimitiveType::Uuid.into(),
            TypeName::Plain(plain) => {
                let data_type = self.data_type(plain.clone()).map_err(|_| {
                    Error::invalid(format!("column \"{name}\" has the type {plain}, which is unknown or not supported"))
                })?;
                return field_from_arrow(name, &arrow::datatypes::Field::new(name, data_type, true), true, last_id);
            }
            TypeName::List(element) => ListType::new(self.field("element", element, last_id)?.into()).into(),
            TypeName::Map(pair) => {
                let key = NestedField { required: true, ..self.field("key", &pair[0], last_id)? };
                MapType::new(key.into(), self.field("value", &pair[1], last_id)?.into()).into()
            }
            TypeName::Struct(members) if members.is_empty() => {
                return Err(Error::invalid(format!("the struct \"{name}\" needs a field")));
            }
            TypeName::Struct(members) => StructType::new(self.fields(members, last_id)?).into(),
        };
        *last_id += 1;
        Ok(NestedField::optional(*last_id, name, field_type))
    }

    fn default_value(&self, default: &ast::Expr, field: &NestedField) -> Result<Option<Literal>> {
        let is_constant = ast::visit_expressions(default, |part| {
            if matches!(part, ast::Expr::Function(_)) {
                std::ops::ControlFlow::Break(())
            } else {
                std::ops::ControlFlow::Continue(())
            }
        });
        if is_constant.is_break() || field.field_type.is_nested() {
            return Err(Error::unsupported(format!(
                "the default of column \"{}\" must be a plain constant",
                field.name
            )));
        }
        let column = lakemoor_formats::iceberg::query_column(field, &self.time_zone)?;
        literal_from_value(&self.constant(default)?.cast_to(column.data_type()).map_err(from_datafusion)?, field)
    }
}

/// Most engines cannot open a table with two names that differ only by case.
fn check_distinct(fields: &[NestedFieldRef]) -> Result<()> {
    let mut seen = HashSet::new();
    match fields.iter().find(|field| !seen.insert(field.name.to_lowercase())) {
        Some(field) => {
            Err(Error::invalid(format!("there are two columns named \"{}\"", field.name)).hint("Rename one of them."))
        }
        None => Ok(()),
    }
}

fn partition_spec(schema: &Schema, partitioning: &[PartitionBy]) -> Result<UnboundPartitionSpec> {
    let field = |(field_id, by): (i32, &PartitionBy)| {
        let wanted = by.column.join(".");
        let columns = schema.field_id_to_name_map();
        let found = names::find("column", &wanted, columns, |(_, name)| *name)?;
        let (source_id, source) = found.ok_or_else(|| {
            Error::not_found(format!("partition column \"{wanted}\" not found")).suggest(&wanted, columns.values())
        })?;
        let source_type =
            schema.accessor_by_field_id(*source_id).and(schema.field_by_id(*source_id)).map(|field| &field.field_type);
        if source_type.is_none_or(|source_type| by.transform.result_type(source_type).is_err()) {
            return Err(Error::invalid(format!(
                "the partition transform {} does not apply to column \"{source}\"",
                by.transform
            )));
        }
        let name = match by.transform {
            Transform::Identity => source.clone(),
            Transform::Bucket(_) => format!("{source}_bucket"),
            Transform::Truncate(_) => format!("{source}_trunc"),
            Transform::Void => format!("{source}_null"),
            other => format!("{source}_{other}"),
        };
        Ok(UnboundPartitionField { source_id: *source_id, field_id: Some(field_id), name, transform: by.transform })
    };
    let fields = (FIRST_PARTITION_FIELD_ID..).zip(partitioning).map(field).collect::<Result<Vec<_>>>()?;
    let spec = UnboundPartitionSpec::builder().add_partition_fields(fields).map_err(invalid)?.build();
    spec.clone().bind(schema.clone()).map(|_| spec).map_err(invalid)
}
