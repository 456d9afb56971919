//! Finds the rows. Filters on catalog, schema and table are applied before anything is listed or loaded.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::utils::{Guarantee, LiteralGuarantee, collect_columns};
use futures::{StreamExt, stream};
use itertools::Itertools;
use lakemoor_catalog::{Detail, ListedTable};
use lakemoor_core::{Error, ErrorKind, Namespace, Result};
use lakemoor_registry::{is_schemas_own_fault, may_be_tables_own_fault};

use super::{Depth, Item, Wanted};
use crate::Session;
use crate::catalogs::Mounted;
use crate::listing::Listing;

const CONCURRENT_REQUESTS: usize = 64;
/// Up to this many names that a filter spells out are tried directly, in place of a listing.
const MAX_GUESSES: usize = 16;
const MAX_NOTICES: usize = 10;

/// What is looked for in an item. The number is that of the columns that are known of the item.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Schemas = 1,
    Tables = 2,
    Columns = 3,
}

pub(super) struct Walk<'a> {
    pub session: &'a Session,
    pub view: Depth,
    pub schema: &'a SchemaRef,
    pub filters: Vec<Arc<dyn PhysicalExpr>>,
    pub wanted: Wanted<'a>,
    pub detail: Detail,
}

impl Walk<'_> {
    pub async fn items(&self, catalogs: &[Listing]) -> Result<Vec<Item>> {
        let mut items = catalogs.iter().map(Item::of_catalog).collect_vec();
        let levels = [Level::Schemas, Level::Tables, Level::Columns];
        for level in levels.into_iter().take(self.view as usize + 1) {
            let parents = self.narrow(items, level as usize)?;
            if level == Level::Schemas {
                parents.iter().for_each(|parent| parent.catalog.give_notice_of_age(self.session, None));
            }
            items = self.descend(&parents, level).await.map_err(|error| match catalogs.len() {
                1 => error,
                _ => Error { hint: None, ..error }
                    .hint(format!("To leave that catalog out, filter on {}.", self.schema.field(0).name())),
            })?;
        }
        Ok(items)
    }

    /// Applies the filters that read only the first `known` columns.
    fn narrow(&self, mut items: Vec<Item>, known: usize) -> Result<Vec<Item>> {
        items.retain(|item| {
            (self.wanted)(&[item.catalog.name(), &item.namespace.to_string(), &item.table.name][..known])
        });
        for filter in
            self.filters.iter().filter(|filter| collect_columns(filter).iter().all(|column| column.index() < known))
        {
            let passed = filter.evaluate(&self.view.batch(&items)?).and_then(|passed| passed.into_array(items.len()));
            // The plan applies every filter again, so one that cannot be evaluated here is left to it.
            if let Some(passed) = passed.ok().as_ref().and_then(|passed| passed.as_boolean_opt()) {
                items = items
                    .into_iter()
                    .zip(passed)
                    .filter(|(_, passed)| *passed == Some(true))
                    .map(|(item, _)| item)
                    .collect();
            }
        }
        Ok(items)
    }

    /// The few names that the filters allow at this level, if the next level will show which of them exist.
    fn guesses(&self, listing: &Listing, level: Level) -> Option<Vec<String>> {
        let is_worthwhile = listing.snapshot.is_none() && self.view as usize >= level as usize;
        let (Mounted::External(catalog), true) = (&listing.catalog, is_worthwhile) else { return None };
        let column = self.schema.field(level as usize).name();
        let mut sets = self.filters.iter().flat_map(LiteralGuarantee::analyze);
        let set = sets.find(|set| set.guarantee == Guarantee::In && set.column.name == *column)?;
        let names = set
            .literals
            .iter()
            .filter_map(|name| name.try_as_str().flatten())
            .map(str::to_owned)
            .sorted()
            .collect_vec();
        // A dot may or may not divide levels, and a catalog that ignores case would answer to any spelling.
        let is_plain = |name: &String| !name.contains('.') && catalog.spelling(name) == *name;
        (names.len() <= MAX_GUESSES && names.iter().all(is_plain)).then_some(names)
    }

    /// One denied schema or broken table is a notice. An outage is an error, and never a shorter list.
    async fn descend(&self, parents: &[Item], level: Level) -> Result<Vec<Item>> {
        let requests = parents.iter().map(|parent| self.checked_children(parent, level)).collect_vec();
        let mut replies = stream::iter(requests).buffered(CONCURRENT_REQUESTS).zip(stream::iter(parents));
        let (mut items, mut failures, mut outages_in_a_row) = (Vec::new(), Vec::new(), 0);
        while let Some((reply, parent)) = replies.next().await {
            outages_in_a_row = if reply.as_ref().is_err_and(Error::is_outage) { outages_in_a_row + 1 } else { 0 };
            match reply {
                Ok(children) => items.extend(children),
                Err(error) if outages_in_a_row < CONCURRENT_REQUESTS && may_be_its_own_fault(&error, level) => {
                    failures.push((parent, error))
                }
                Err(error) => return Err(error),
            }
        }
        // A failing service may be one table's own. It is if the catalog still answers, and served another table.
        let outages = failures
            .iter()
            .filter(|(_, error)| error.is_outage())
            .unique_by(|(table, _)| table.catalog.name())
            .collect_vec();
        for (table, error) in outages {
            if !items.iter().any(|item| item.catalog.name() == table.catalog.name()) {
                return Err(error.clone());
            }
            self.session.tables(&table.catalog.catalog, &table.namespace, Detail::Names).await?;
        }
        for (_, error) in failures.iter().take(MAX_NOTICES) {
            (self.session.notify)(format!("left out of information_schema: {}", error.message));
        }
        if failures.len() > MAX_NOTICES {
            (self.session.notify)(format!("left out of information_schema: {} more", failures.len() - MAX_NOTICES));
        }
        Ok(items)
    }

    /// Some catalogs answer a name that they do not have with an error.
    async fn checked_children(&self, parent: &Item, level: Level) -> Result<Vec<Item>> {
        match self.children(parent, level).await {
            Err(error)
                if parent.is_guess && error.kind != ErrorKind::Unreachable && self.is_unlisted(parent, level).await =>
            {
                Ok(Vec::new())
            }
            children => children,
        }
    }

    async fn is_unlisted(&self, item: &Item, level: Level) -> bool {
        if level == Level::Columns
            && let Ok(tables) = item.catalog.tables(self.session, &item.namespace, Detail::Names).await
        {
            return tables.iter().all(|table| table.name != item.table.name);
        }
        item.catalog.namespaces(self.session).await.is_ok_and(|all| !all.contains(&item.namespace))
    }

    async fn children(&self, parent: &Item, level: Level) -> Result<Vec<Item>> {
        let (session, catalog) = (self.session, &parent.catalog);
        let guesses = if level == Level::Columns { None } else { self.guesses(catalog, level) };
        if let (Mounted::External(catalog), Level::Schemas, Some(_)) = (&catalog.catalog, level, &guesses) {
            // A catalog that cannot be used at all must not pass for one denied schema.
            catalog.connect(&session.notify).await?;
        }
        let child = Item { is_guess: guesses.is_some(), ..parent.clone() };
        Ok(match level {
            Level::Schemas => {
                let all = match guesses {
                    Some(names) => names.into_iter().map(|name| Namespace(vec![name])).collect(),
                    None => catalog.namespaces(session).await?,
                };
                all.into_iter().map(|namespace| Item { namespace: namespace.into(), ..child.clone() }).collect()
            }
            Level::Tables => {
                let all = match guesses {
                    Some(names) => names.into_iter().map(|name| ListedTable::new(name, None)).collect(),
                    None => catalog.tables(session, &parent.namespace, self.detail).await?,
                };
                all.into_iter().map(|table| Item { table: table.into(), ..child.clone() }).collect()
            }
            Level::Columns => {
                let listed = (!parent.is_guess).then_some(&*parent.table);
                let all = catalog.columns(session, &parent.namespace.table(&parent.table.name), listed).await?;
                (0..all.len()).map(|position| Item { column: Some((position, all.clone())), ..child.clone() }).collect()
            }
        })
    }
}

fn may_be_its_own_fault(error: &Error, level: Level) -> bool {
    match level {
        Level::Schemas => false,
        Level::Tables => is_schemas_own_fault(error),
        Level::Columns => may_be_tables_own_fault(error),
    }
}
