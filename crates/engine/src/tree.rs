//! The catalogs as a tree, for a person to open and to search.

use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};
use itertools::Itertools;
use lakemoor_catalog::{Detail, ListedTable, TableFormat};
use lakemoor_core::{Error, ErrorKind, Namespace, Result};
use lakemoor_registry::{ColumnDescription, is_schemas_own_fault};
use regex::RegexBuilder;

use crate::Session;
use crate::listing::Listing;
use crate::sql::quote_name;

const CONCURRENT_LISTINGS: usize = 16;
const MAX_SEARCH_BYTES: usize = 1000;

pub struct Node {
    /// `catalog`, `schema`, `table`, `view` or `column`.
    pub kind: &'static str,
    pub name: String,
    /// What it is in.
    pub schema: Option<String>,
    pub table: Option<String>,
    /// Its name in a statement.
    pub sql: String,
    /// A catalog's type, a table's format or a column's type.
    pub detail: Option<String>,
}

impl Node {
    fn of_schema(catalog: &str, namespace: &Namespace) -> Self {
        let sql = format!("{}.{}", quote_name(catalog), namespace.0.iter().map(|level| quote_name(level)).join("."));
        Self { kind: "schema", name: namespace.to_string(), schema: None, table: None, sql, detail: None }
    }

    fn table_within(&self, table: &ListedTable) -> Self {
        Self {
            kind: if table.format == Some(TableFormat::View) { "view" } else { "table" },
            name: table.name.clone(),
            schema: Some(self.name.clone()),
            table: None,
            sql: format!("{}.{}", self.sql, quote_name(&table.name)),
            detail: table.format.as_ref().map(ToString::to_string),
        }
    }

    fn of_column(namespace: &Namespace, table: &str, column: &ColumnDescription) -> Self {
        let (name, detail) = (column.name.clone(), Some(column.data_type.clone()));
        Self {
            kind: "column",
            sql: quote_name(&name),
            name,
            schema: Some(namespace.to_string()),
            table: Some(table.to_owned()),
            detail,
        }
    }
}

impl Session {
    /// What is directly within a catalog, a schema or a table; and the time of the snapshot, if it comes from one.
    pub async fn children(&self, path: &[String]) -> Result<(Vec<Node>, Option<DateTime<Utc>>)> {
        self.recheck_discovered().await;
        let Some((catalog, within)) = path.split_first() else {
            let nodes = self.catalogs().into_iter().map(|catalog| {
                let (name, detail) = (catalog.name().to_owned(), Some(catalog.kind().to_owned()));
                Node { kind: "catalog", sql: quote_name(&name), name, schema: None, table: None, detail }
            });
            return Ok((nodes.sorted_by_cached_key(|node| node.name.to_lowercase()).collect(), None));
        };
        let listing = Listing::from(self.catalog(catalog)?);
        let Some(schema) = within.first() else {
            let all = listing.namespaces(self).await?;
            return Ok((
                all.iter().map(|schema| Node::of_schema(listing.name(), schema)).collect(),
                listing.taken_at(None),
            ));
        };
        let namespace = listing.find_namespace(self, &Namespace::parse(schema)).await?;
        let nodes = match within.get(1) {
            None => {
                let (parent, tables) = (
                    Node::of_schema(listing.name(), &namespace),
                    listing.tables(self, &namespace, Detail::Formats).await?,
                );
                tables.iter().map(|table| parent.table_within(table)).collect()
            }
            Some(table) => {
                let columns = listing.columns(self, &namespace.table(table), None).await?;
                let missing = || Error::not_found(format!("table {}.{namespace}.{table} not found", listing.name()));
                columns.first().ok_or_else(missing)?;
                columns.iter().map(|column| Node::of_column(&namespace, table, column)).collect()
            }
        };
        Ok((nodes, listing.taken_at(Some(&namespace))))
    }

    /// Whole names come first, then their starts, then other parts, and columns last. Only a snapshot has columns at hand.
    pub async fn search(&self, catalog: &str, text: &str, limit: usize) -> Result<(Vec<Node>, Option<DateTime<Utc>>)> {
        if text.len() > MAX_SEARCH_BYTES {
            return Err(Error::new(ErrorKind::TooLarge, format!("a search is at most {MAX_SEARCH_BYTES} bytes long")));
        }
        self.recheck_discovered().await;
        let pattern =
            RegexBuilder::new(&regex::escape(text.trim())).case_insensitive(true).build().map_err(Error::internal)?;
        let rank = |name: &str| {
            pattern.find(name).map(|found| u8::from(found.start() > 0) + u8::from(found.len() < name.len()))
        };
        let listing = Listing::from(self.catalog(catalog)?);
        let schemas = listing.namespaces(self).await?;
        let listings = schemas.iter().map(|schema| listing.tables(self, schema, Detail::Names)).collect_vec();
        let mut listings = stream::iter(listings).buffered(CONCURRENT_LISTINGS).zip(stream::iter(&schemas));
        let mut found = Vec::new();
        while let Some((tables, schema)) = listings.next().await {
            let tables =
                tables.or_else(|error| if is_schemas_own_fault(&error) { Ok(Vec::new()) } else { Err(error) })?;
            let parent = Node::of_schema(listing.name(), schema);
            let by_path = |table: &str| {
                (text.contains('.') && pattern.is_match(&format!("{}.{table}", parent.name))).then_some(3)
            };
            let ranked =
                tables.iter().filter_map(|table| Some((rank(&table.name).or_else(|| by_path(&table.name))?, table)));
            let best = ranked
                .sorted_by_key(|(rank, _)| *rank)
                .take(limit)
                .map(|(rank, table)| (rank, parent.table_within(table)))
                .collect_vec();
            found.extend(rank(&parent.name).map(|rank| (rank, parent)).into_iter().chain(best));
        }
        found.sort_by_key(|(rank, _)| *rank);
        let known = listing
            .snapshot
            .iter()
            .flat_map(|snapshot| schemas.iter().filter_map(|schema| Some((schema, snapshot.schema(schema)?))));
        let tables =
            known.flat_map(|(schema, known)| known.tables.iter().map(move |(name, table)| (schema, name, table)));
        let columns = tables.flat_map(|(schema, name, table)| {
            let matches =
                table.columns.iter().flat_map(|all| all.iter()).filter(|column| pattern.is_match(&column.name));
            matches.map(move |column| Node::of_column(schema, name, column))
        });
        Ok((found.into_iter().map(|(_, node)| node).chain(columns).take(limit).collect(), listing.taken_at(None)))
    }
}
