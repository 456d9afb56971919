//! `INSERT`, and the writing that `CREATE TABLE AS` shares with it.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, SchemaRef};
use datafusion::common::utils::memory::get_record_batch_memory_size;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableSource};
use datafusion::sql::sqlparser::ast::{self, Ident, ObjectName};
use futures::TryStreamExt;
use iceberg::spec::Schema;
use itertools::Itertools;
use lakemoor_catalog::{Purpose, TableEntry};
use lakemoor_core::{Error, ErrorKind, Result, TableName, names};
use lakemoor_formats::iceberg::{TableWriter, query_column, scalar_from_literal};
use lakemoor_registry::NamedCatalog;
use lakemoor_scan::Column;

use super::rights::external;
use crate::ColumnDescription;
use crate::catalogs::Mounted;
use crate::describe;
use crate::errors::{from_datafusion, position_of};
use crate::planning::Planning;
use crate::sql::name_parts;

/// No table in a query is bound to this name, since all of those have a dot or are named after a function.
const TARGET: &str = "target of insert";

/// What DataFusion needs to line up an `INSERT`'s values with a table's columns.
struct Target {
    schema: SchemaRef,
    defaults: HashMap<String, Expr>,
}

impl TableSource for Target {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn get_column_default(&self, column: &str) -> Option<&Expr> {
        self.defaults.get(column)
    }
}

impl Target {
    fn new(schema: &Schema, zone: &str) -> Result<Self> {
        let (mut fields, mut defaults) = (Vec::new(), HashMap::new());
        for field in schema.as_struct().fields() {
            let column = query_column(field, zone)?;
            if let Some(default) = &field.write_default {
                defaults.insert(field.name.clone(), Expr::Literal(scalar_from_literal(default, &column)?, None));
            }
            // The writer checks for NULLs, and names the column.
            fields.push(Field::clone(&column.field).with_nullable(true));
        }
        Ok(Self { schema: Arc::new(arrow::datatypes::Schema::new(fields)), defaults })
    }

    /// Puts a query's columns, which are those that are `listed` or else all, in the table's order among its defaults.
    fn line_up(&self, plan: LogicalPlan, mut listed: Vec<String>) -> Result<LogicalPlan> {
        if listed.is_empty() {
            listed.extend(self.schema.fields().iter().map(|field| field.name().clone()));
        }
        let given = plan.schema().columns();
        if let Some(name) = listed.iter().duplicates().next() {
            return Err(Error::invalid(format!("column \"{name}\" is named twice")));
        } else if given.len() != listed.len() {
            return Err(Error::invalid(format!("the query has {} values for {} columns", given.len(), listed.len()))
                .hint("Name the columns after the table, or give a value for each."));
        }
        let mut values: HashMap<_, _> = listed.into_iter().zip(given.into_iter().map(Expr::Column)).collect();
        let columns = self.schema.fields().iter().enumerate().map(|(position, field)| {
            let value = values.remove(field.name()).or_else(|| self.defaults.get(field.name()).cloned());
            value.unwrap_or_default().alias(format!("value {position}"))
        });
        LogicalPlanBuilder::from(plan).project(columns).and_then(LogicalPlanBuilder::build).map_err(from_datafusion)
    }
}

/// Checks the width of each row, and replaces the word `DEFAULT`. `listed` are the columns that the statement names.
fn fill_defaults(values: &mut ast::Values, listed: &[String], table: &[ColumnDescription]) -> Result<()> {
    let named = listed.iter().filter_map(|name| table.iter().find(|column| column.name == *name));
    let columns: Vec<_> = if listed.is_empty() { table.iter().collect() } else { named.collect() };
    for (number, row) in (1..).zip(&mut values.rows) {
        if row.len() != columns.len() {
            return Err(Error::invalid(format!(
                "row {number} of VALUES has {} values for {} columns",
                row.len(),
                columns.len()
            ))
            .hint("Name the columns after the table, or give a value for each."));
        }
        for (cell, column) in row.iter_mut().zip(&columns) {
            if matches!(cell, ast::Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
            {
                // Bytes and nested values do not survive as text.
                if column.default.is_some()
                    && ["BLOB", "FIXED", "STRUCT", "MAP", "[]"].iter().any(|kind| column.data_type.contains(kind))
                {
                    return Err(Error::unsupported(format!("DEFAULT is not supported for column \"{}\"", column.name))
                        .hint("Leave the column out of the list."));
                }
                *cell =
                    ast::Expr::value(column.default.clone().map_or(ast::Value::Null, ast::Value::SingleQuotedString));
            }
        }
    }
    Ok(())
}

fn target_of(insert: &ast::Insert) -> Result<Vec<String>> {
    match &insert.table {
        ast::TableObject::TableName(name) => name_parts(name),
        _ => Err(Error::unsupported("INSERT needs the name of a table")),
    }
}

impl Planning {
    pub(super) async fn insert(mut self, insert: ast::Insert) -> Result<u64> {
        if insert.overwrite
            || insert.replace_into
            || insert.or.is_some()
            || insert.on.is_some()
            || insert.returning.is_some()
            || insert.partitioned.is_some()
        {
            return Err(Error::unsupported(
                "INSERT with OVERWRITE, OR REPLACE, ON CONFLICT, RETURNING or PARTITION is not supported",
            ));
        }
        let session = self.session.clone();
        let (catalog, wanted) = session.locate_table(&target_of(&insert)?).await?;
        if let Mounted::Scratch = catalog {
            let (name, table) = session.scratch_table(&wanted.name)?;
            let plan = self.plan_insert(insert, &table.definition).await?;
            let batches = self.collect(plan, &table.schema).await?;
            // Another statement of the session may have dropped or replaced it meanwhile.
            let scratch = &mut session.state.lock().scratch;
            let same = scratch.get_mut(&name).filter(|now| Arc::ptr_eq(&now.definition, &table.definition));
            let gone = || Error::new(ErrorKind::Conflict, format!("table {name} was dropped during the INSERT"));
            return Ok(same.ok_or_else(gone)?.append(batches));
        }
        let catalog = session.writable(catalog)?;
        catalog.forget_recent();
        let (name, entry) = self.load(&catalog, &wanted).await?;
        let entry = entry
            .into_iceberg()
            .map_err(|error| error.context(format!("cannot insert into {}.{name}", catalog.name())))?;
        let plan = self.plan_insert(insert, entry.metadata.table.current_schema()).await?;
        let written = self.write(&catalog, &name, entry, plan).await;
        let written =
            written.map_err(|error| error.context(format!("cannot insert into {}.{name}", catalog.name())))?;
        catalog.note_rows_written(&name, &session.notify).await;
        Ok(written)
    }

    /// Plans it, and writes nothing.
    pub(crate) async fn plan_only(&mut self, insert: ast::Insert) -> Result<LogicalPlan> {
        let schema = match self.session.locate_table(&target_of(&insert)?).await? {
            (Mounted::Scratch, name) => self.session.scratch_table(&name.name)?.1.definition,
            (catalog, name) => {
                let (_, entry) = external(catalog)?.load(&name, Purpose::Describe, &self.session.notify).await?;
                entry.into_iceberg()?.metadata.table.current_schema().clone()
            }
        };
        self.plan_insert(insert, &schema).await
    }

    /// A plan with all the table's columns, in order.
    async fn plan_insert(&mut self, mut insert: ast::Insert, schema: &Schema) -> Result<LogicalPlan> {
        let known = || schema.as_struct().fields().iter().map(|field| &field.name);
        for column in &mut insert.columns {
            let (wanted, position) = (name_parts(column)?.join("."), position_of(ast::Spanned::span(column)));
            let missing =
                || Error::not_found(format!("column \"{wanted}\" not found")).suggest(&wanted, known()).at(position);
            *column = ObjectName::from(vec![Ident::with_quote(
                '"',
                names::find("column", &wanted, known(), |name| *name)?.ok_or_else(missing)?,
            )]);
        }
        let listed = insert.columns.iter().map(|column| name_parts(column).map(|parts| parts.concat()));
        let (listed, target) = (listed.collect::<Result<Vec<_>>>()?, Target::new(schema, &self.time_zone)?);
        let mut query = insert.source.take().ok_or_else(|| Error::unsupported("INSERT needs VALUES or a query"))?;
        // DataFusion gives the table's types to every VALUES in an INSERT, however deep in its query.
        let (ast::SetExpr::Values(values), None) = (&mut *query.body, &query.with) else {
            return target.line_up(self.plan(query, ast::Statement::Query).await?, listed);
        };
        fill_defaults(values, &listed, &describe::of_iceberg(schema)?)?;
        self.add_source(TARGET.into(), Arc::new(target));
        insert.table = ast::TableObject::TableName(ObjectName::from(vec![Ident::with_quote('"', TARGET)]));
        match self.plan(query, |query| ast::Statement::Insert(ast::Insert { source: Some(query), ..insert })).await? {
            LogicalPlan::Dml(planned) => Ok(Arc::unwrap_or_clone(planned.input)),
            _ => Err(Error::internal("an INSERT was planned as something else")),
        }
    }

    pub(super) async fn write(
        &self,
        catalog: &NamedCatalog,
        name: &TableName,
        entry: TableEntry,
        plan: LogicalPlan,
    ) -> Result<u64> {
        let client = catalog.writer(&name.namespace, &self.session.notify).await?;
        let writer = TableWriter::new(entry, &self.time_zone, self.session.engine.writer_memory)?;
        let rows = self.execute(&Self::cast_to(plan, &Column::schema(writer.columns()))?).await?;
        let written =
            writer.append(rows.batches, client, name, || self.record.begin_commit(), &*self.session.notify).await;
        catalog.forget_recent();
        written
    }

    /// The rows of a plan, for a scratch table with this schema.
    pub(super) async fn collect(&self, plan: LogicalPlan, schema: &SchemaRef) -> Result<Vec<RecordBatch>> {
        let rows = self.execute(&Self::cast_to(plan, schema)?).await?;
        let mut bytes = 0;
        let mut in_shape = |batch: RecordBatch| {
            bytes += get_record_batch_memory_size(&batch);
            self.session.check_scratch_size(bytes)?;
            RecordBatch::try_new(schema.clone(), batch.columns().to_vec())
                .map_err(|error| Error::invalid(error.to_string()))
        };
        let batches = rows.batches.and_then(|batch| std::future::ready(in_shape(batch))).try_collect().await?;
        self.record.begin_commit().map(|()| batches)
    }
}
