//! The names that can follow what has been typed.

use itertools::Itertools;
use lakemoor_catalog::Purpose;
use lakemoor_core::Result;

use crate::Session;
use crate::catalogs::Mounted;
use crate::describe::ColumnDescription;
use crate::sql::{KEYWORDS, quote_name, tables_mentioned};

impl Session {
    /// The candidates, ready to insert, for a name that starts with `prefix` and follows the parts `qualifier`.
    /// Columns come from the tables that `statement` mentions. A catalog that fails adds nothing.
    pub async fn complete(&self, statement: &str, qualifier: &[String], prefix: &str) -> Vec<String> {
        let mut names = self.names_within(qualifier).await;
        for (table, alias) in tables_mentioned(statement) {
            let is_meant = match qualifier {
                [] => true,
                [name] => alias.iter().chain(table.last()).any(|known| known.eq_ignore_ascii_case(name)),
                _ => false,
            };
            if is_meant {
                names.extend(self.column_names(&table).await.unwrap_or_default());
            }
        }
        let starts_right = |name: &&str| name.to_lowercase().starts_with(&prefix.to_lowercase());
        let in_typed_case = |keyword: &str| {
            if prefix.starts_with(char::is_lowercase) { keyword.to_lowercase() } else { keyword.to_owned() }
        };
        let keywords = KEYWORDS
            .iter()
            .copied()
            .filter(|_| qualifier.is_empty() && !prefix.is_empty())
            .filter(starts_right)
            .map(in_typed_case);
        names.iter().map(String::as_str).filter(starts_right).map(quote_name).chain(keywords).sorted().dedup().collect()
    }

    /// Catalogs, schemas and tables.
    async fn names_within(&self, qualifier: &[String]) -> Vec<String> {
        let mut names = Vec::new();
        if qualifier.is_empty() {
            names.extend(self.catalogs().iter().map(|catalog| catalog.name().to_owned()));
            names.extend(self.state.lock().scratch.keys().cloned());
        }
        let Ok((catalog, namespace)) = self.locate_schema_or_catalog(qualifier).await else { return names };
        let found =
            self.find_namespace(&catalog, &namespace.clone().unwrap_or_else(|| catalog.default_namespace())).await.ok();
        if let Some(found) = &found {
            names.extend(self.table_names(&catalog, found).await.unwrap_or_default());
        }
        let parent =
            if qualifier.is_empty() || namespace.is_none() { Some(Vec::new()) } else { found.map(|found| found.0) };
        if let Some(parent) = parent {
            let all = self.namespaces(&catalog).await.unwrap_or_default();
            names.extend(all.iter().filter_map(|namespace| namespace.0.strip_prefix(&parent[..])?.first().cloned()));
        }
        names
    }

    async fn column_names(&self, table: &[String]) -> Result<Vec<String>> {
        let (catalog, name) = self.locate_table(table).await?;
        let schema = match catalog {
            Mounted::External(catalog) => {
                let columns =
                    ColumnDescription::of_entry(catalog.load(&name, Purpose::Describe, &self.notify).await?.1).await?;
                return Ok(columns.into_iter().map(|column| column.name).collect());
            }
            Mounted::Scratch => self.scratch_table(&name.name)?.1.definition,
            Mounted::System => {
                return Ok(self
                    .system_table(&name.name)?
                    .schema()
                    .fields()
                    .iter()
                    .map(|field| field.name().clone())
                    .collect());
            }
        };
        Ok(schema.as_struct().fields().iter().map(|field| field.name.clone()).collect())
    }
}
