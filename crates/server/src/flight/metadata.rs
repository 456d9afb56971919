//! Flight SQL's listings.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::kernels::comparison::like;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::{SqlInfoData, SqlInfoDataBuilder};
use arrow_flight::sql::{Command, SqlInfo, SqlSupportedTransaction};
use lakemoor_core::{Error, Result};
use lakemoor_engine::{Depth, Listed};

use super::results::sent_schema;
use super::unknown;
use crate::execution::Call;

const TABLE_TYPES: [&str; 3] = ["LOCAL TEMPORARY", "TABLE", "VIEW"];

fn sql_info() -> Result<SqlInfoData> {
    let mut info = SqlInfoDataBuilder::new();
    info.append(SqlInfo::FlightSqlServerName, "Lakemoor");
    info.append(SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION"));
    info.append(SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION);
    info.append(SqlInfo::FlightSqlServerReadOnly, false);
    info.append(SqlInfo::FlightSqlServerSql, true);
    info.append(SqlInfo::FlightSqlServerSubstrait, false);
    info.append(SqlInfo::FlightSqlServerTransaction, SqlSupportedTransaction::None as i32);
    info.append(SqlInfo::FlightSqlServerCancel, true);
    info.append(SqlInfo::SqlIdentifierQuoteChar, "\"");
    info.append(SqlInfo::SqlSearchStringEscape, "\\");
    info.append(SqlInfo::SqlCatalogTerm, "catalog");
    info.append(SqlInfo::SqlSchemaTerm, "schema");
    info.append(SqlInfo::SqlCatalogAtStart, true);
    info.build().map_err(Error::internal)
}

fn primary_keys() -> Vec<Field> {
    let texts = [
        ("catalog_name", true),
        ("db_schema_name", true),
        ("table_name", false),
        ("column_name", false),
        ("key_name", true),
    ];
    let texts = texts.into_iter().map(|(name, is_nullable)| Field::new(name, DataType::Utf8, is_nullable));
    texts.chain([Field::new("key_sequence", DataType::Int32, false)]).collect()
}

fn foreign_keys() -> Vec<Field> {
    let side = |side: &'static str| {
        primary_keys().into_iter().take(4).map(move |field| field.clone().with_name(format!("{side}_{}", field.name())))
    };
    let rest = [
        Field::new("key_sequence", DataType::Int32, false),
        Field::new("fk_key_name", DataType::Utf8, true),
        Field::new("pk_key_name", DataType::Utf8, true),
        Field::new("update_rule", DataType::UInt8, false),
        Field::new("delete_rule", DataType::UInt8, false),
    ];
    side("pk").chain(side("fk")).chain(rest).collect()
}

pub fn schema(command: Command) -> Result<SchemaRef> {
    Ok(match command {
        Command::CommandGetCatalogs(request) => request.into_builder().schema(),
        Command::CommandGetDbSchemas(request) => request.into_builder().schema(),
        Command::CommandGetTables(request) => request.into_builder().schema(),
        Command::CommandGetTableTypes(request) => request.into_builder().schema(),
        Command::CommandGetSqlInfo(_) => sql_info()?.schema(),
        Command::CommandGetPrimaryKeys(_) => Arc::new(Schema::new(primary_keys())),
        Command::CommandGetImportedKeys(_)
        | Command::CommandGetExportedKeys(_)
        | Command::CommandGetCrossReference(_) => Arc::new(Schema::new(foreign_keys())),
        other => return Err(unknown(other.type_url())),
    })
}

/// Lists only what may match: a catalog by its name, and schemas and tables by `LIKE` patterns.
async fn browse(call: &Call, depth: Depth, filters: [Option<String>; 3]) -> Result<Vec<Listed>> {
    let wanted = move |path: &[&str]| match (path, &filters[path.len() - 1]) {
        ([catalog], Some(name)) => catalog == name,
        ([.., name], Some(pattern)) => like(&StringArray::from(vec![*name]), &StringArray::new_scalar(pattern))
            .is_ok_and(|matches| matches.value(0)),
        _ => true,
    };
    let session = call.lease.session.clone();
    call.run(async move { session.browse(depth, &wanted).await }).await
}

pub async fn rows(call: &Call, command: Command) -> Result<RecordBatch> {
    let built: Result<_, FlightError> = match command {
        Command::CommandGetCatalogs(request) => {
            let mut rows = request.into_builder();
            call.lease.session.catalog_names().into_iter().for_each(|name| rows.append(name));
            rows.build()
        }
        Command::CommandGetDbSchemas(request) => {
            let filters = [request.catalog.clone(), request.db_schema_filter_pattern.clone(), None];
            let (all, mut rows) = (browse(call, Depth::Schemata, filters).await?, request.into_builder());
            all.iter().for_each(|listed| rows.append(&listed.catalog, &listed.schema));
            rows.build()
        }
        Command::CommandGetTables(request) => {
            let filters = [&request.catalog, &request.db_schema_filter_pattern, &request.table_name_filter_pattern]
                .map(Clone::clone);
            let depth = if request.include_schema { Depth::Columns } else { Depth::Tables };
            let (all, mut rows) = (browse(call, depth, filters).await?, request.into_builder());
            let mut add = |listed: &Listed| {
                let columns = Schema::new(listed.columns.iter().map(|column| column.field.clone()).collect::<Vec<_>>());
                let kind = listed.table_type.trim_start_matches("BASE ");
                rows.append(&listed.catalog, &listed.schema, &listed.table, kind, &sent_schema(Some(&columns)))
            };
            all.iter().try_for_each(&mut add).and_then(|()| rows.build())
        }
        Command::CommandGetTableTypes(request) => {
            let mut rows = request.into_builder();
            TABLE_TYPES.iter().for_each(|kind| rows.append(kind));
            rows.build()
        }
        Command::CommandGetSqlInfo(request) => request.into_builder(&sql_info()?).build(),
        // No table has keys.
        other => Ok(RecordBatch::new_empty(schema(other)?)),
    };
    built.map_err(Error::internal)
}
