//! `SHOW` and `DESCRIBE`.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, StringArray};
use itertools::Itertools;
use lakemoor_catalog::{Detail, Purpose, TableFormat};
use lakemoor_core::{Error, Result};
use lakemoor_registry::Step;

use crate::ColumnDescription;
use crate::Session;
use crate::catalogs::{INFORMATION_SCHEMA, Mounted};
use crate::describe::{self, create_table_sql};
use crate::listing::Listing;
use crate::planning::Planning;
use crate::sql::Name;
use crate::system::{batch_of, text_rows, texts};
use crate::tables::{TableRequest, path_of};

pub(super) fn columns(columns: &[ColumnDescription]) -> Result<RecordBatch> {
    text_rows(
        ["column_name", "data_type", "is_nullable"],
        columns.iter().map(|column| [&column.name, &column.data_type, column.nullable_word()]),
    )
}

impl Session {
    pub(super) fn show_secrets(&self) -> Result<RecordBatch> {
        text_rows(["name", "type"], self.secrets().iter().map(|secret| [&secret.name, secret.kind.name()]).sorted())
    }

    pub(super) async fn show_schemas(&self, catalog: Option<String>) -> Result<RecordBatch> {
        let catalog = match catalog {
            Some(name) => self.reach_catalog(&name).await?,
            None => self.current()?.0,
        };
        let listing = Listing::from(catalog);
        listing.give_notice_of_age(self, None);
        text_rows(["name"], listing.namespaces(self).await?.iter().map(|namespace| [namespace.to_string()]))
    }

    pub(super) async fn show_tables(&self, schema: &[String]) -> Result<RecordBatch> {
        let (catalog, namespace) = self.locate_schema_or_catalog(schema).await?;
        let (wanted, listing) = (namespace.unwrap_or_else(|| catalog.default_namespace()), Listing::from(catalog));
        let namespace = listing.find_namespace(self, &wanted).await?;
        listing.give_notice_of_age(self, Some(&namespace));
        let tables = listing.tables(self, &namespace, Detail::Formats).await?;
        let formats: StringArray = tables.iter().map(|table| table.format.as_ref().map(TableFormat::name)).collect();
        batch_of([("name", texts(tables.iter().map(|table| &table.name))), ("format", Arc::new(formats))])
    }

    pub(super) async fn test_catalog(&self, name: &str) -> Result<RecordBatch> {
        let Mounted::External(catalog) = self.catalog(name)? else {
            return Err(Error::invalid(format!("catalog {name} is built in, and has no connection to test")));
        };
        self.check_manages(&catalog, "test")?;
        let steps = catalog.test(&self.notify).await.steps;
        let message = |step: &Step| step.outcome.clone().unwrap_or_else(|error| error.to_string().replace('\n', " "));
        batch_of([
            ("step", texts(steps.iter().map(|step| step.name))),
            ("ok", Arc::new(steps.iter().map(|step| Some(step.outcome.is_ok())).collect::<BooleanArray>())),
            ("message", texts(steps.iter().map(message))),
        ])
    }

    pub(super) async fn show_create_table(&self, name: &[String]) -> Result<RecordBatch> {
        let sql = match self.locate_table(name).await? {
            (Mounted::External(catalog), name) => {
                let (name, entry) = catalog.load(&name, Purpose::Describe, &self.notify).await?;
                let refusal = |error: Error| {
                    error
                        .context(format!("cannot show {}.{name} as SQL", catalog.name()))
                        .hint("DESCRIBE shows its columns.")
                };
                let entry = entry.into_iceberg().map_err(refusal)?;
                create_table_sql(
                    &path_of(catalog.name(), &name),
                    entry.metadata.table.current_schema(),
                    Some(&entry.metadata),
                )?
            }
            (Mounted::Scratch, name) => {
                let (exact, table) = self.scratch_table(&name.name)?;
                create_table_sql(
                    &path_of(Mounted::Scratch.name(), &name.namespace.table(exact)),
                    &table.definition,
                    None,
                )?
            }
            (Mounted::System, name) => {
                return Err(
                    Error::invalid(format!("system.{} is built in", name.name)).hint("DESCRIBE shows its columns.")
                );
            }
        };
        text_rows(["create_table"], [[sql]])
    }
}

impl Planning {
    pub(super) async fn describe(&self, parts: Name) -> Result<Vec<ColumnDescription>> {
        let session = &self.session;
        let is_derived = parts.iter().any(|part| part.contains('$') || part.eq_ignore_ascii_case(INFORMATION_SCHEMA));
        match if is_derived { None } else { Some(session.locate_table(&parts).await?) } {
            Some((Mounted::External(catalog), name)) => {
                let (name, entry) = match catalog.load(&name, Purpose::Describe, &session.notify).await {
                    Ok(loaded) => loaded,
                    Err(error) => {
                        return Listing::from(Mounted::External(catalog)).recall_columns(session, &name, error);
                    }
                };
                describe::of_entry(entry)
                    .await
                    .map_err(|error| error.context(format!("table {}.{name}", catalog.name())))
            }
            Some((Mounted::Scratch, name)) => describe::of_iceberg(&session.scratch_table(&name.name)?.1.definition),
            _ => Ok(describe::of_arrow(
                &self
                    .open_table(&TableRequest { parts, arguments: Vec::new(), is_function: false })
                    .await?
                    .provider
                    .schema(),
            )),
        }
    }
}
