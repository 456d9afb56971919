//! The names that can follow what has been typed.

use itertools::Itertools;
use lakemoor_catalog::{Detail, Purpose};
use lakemoor_core::Result;

use crate::Session;
use crate::catalogs::Mounted;
use crate::describe;
use crate::listing::Listing;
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
        let (wanted, listing) =
            (namespace.clone().unwrap_or_else(|| catalog.default_namespace()), Listing::from(catalog));
        let found = match &listing.snapshot {
            Some(snapshot) => snapshot.find_namespace(&wanted).ok().flatten().cloned(),
            None => listing.find_namespace(self, &wanted).await.ok(),
        };
        if let Some(found) = &found {
            names
                .extend(listing.tables(self, found, Detail::Names).await.into_iter().flatten().map(|table| table.name));
        }
        let parent =
            if qualifier.is_empty() || namespace.is_none() { Some(Vec::new()) } else { found.map(|found| found.0) };
        if let Some(parent) = parent {
            let all = listing.namespaces(self).await.unwrap_or_default();
            names.extend(all.iter().filter_map(|namespace| namespace.0.strip_prefix(&parent[..])?.first().cloned()));
        }
        names
    }

    async fn column_names(&self, table: &[String]) -> Result<Vec<String>> {
        let (catalog, name) = self.locate_table(table).await?;
        let listing = Listing::from(catalog);
        let known = listing.snapshot.as_ref().and_then(|snapshot| Some(snapshot.find_table(&name)?.0));
        let columns = match (&listing.catalog, known) {
            (Mounted::External(catalog), None) => {
                describe::of_entry(catalog.load(&name, Purpose::Describe, &self.notify).await?.1).await?.into()
            }
            (_, known) => listing.columns(self, &known.unwrap_or(name), None).await?,
        };
        Ok(columns.iter().map(|column| column.name.clone()).collect())
    }
}

/// The dotted name at the end of `text`: where its last part starts, the parts before that, and the last part.
pub fn name_before(text: &str) -> (usize, Vec<String>, String) {
    let (mut start, mut qualifier, mut part, mut is_quoted) = (0, Vec::new(), String::new(), false);
    for (at, c) in text.char_indices() {
        match c {
            '"' => is_quoted = !is_quoted,
            _ if is_quoted || c.is_alphanumeric() || c == '_' || c == '$' => part.push(c),
            _ => {
                qualifier.push(std::mem::take(&mut part));
                qualifier.retain(|_| c == '.');
                start = at + c.len_utf8();
            }
        }
    }
    (start, qualifier, part)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_have_quoted_parts() {
        assert_eq!(name_before("FROM lake.\"a b\".\"Or"), (16, vec!["lake".into(), "a b".into()], "Or".into()));
        assert_eq!(name_before("SELECT t.a, "), (12, Vec::new(), String::new()));
    }
}
