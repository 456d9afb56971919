//! A catalog as one statement lists it: from its snapshot as far as that goes, and otherwise live.

use std::sync::Arc;

use lakemoor_catalog::{Detail, ListedTable};
use lakemoor_core::{Error, ErrorKind, Namespace, Result, TableName};
use lakemoor_registry::{ColumnDescription, KnownSchema, Snapshot, time_ago};

use crate::catalogs::Mounted;
use crate::{Session, describe};

#[derive(Clone)]
pub(crate) struct Listing {
    pub catalog: Mounted,
    /// It is held, so that a refresh cannot come between two looks.
    pub snapshot: Option<Arc<Snapshot>>,
}

impl From<Mounted> for Listing {
    fn from(catalog: Mounted) -> Self {
        Self { snapshot: if let Mounted::External(catalog) = &catalog { catalog.snapshot() } else { None }, catalog }
    }
}

impl Listing {
    pub fn name(&self) -> &str {
        self.catalog.name()
    }

    /// Every time, since whether the catalog has changed or failed since cannot be known without asking it.
    pub fn give_notice_of_age(&self, session: &Session, namespace: Option<&Namespace>) {
        if let Some(time) = self.taken_at(namespace) {
            (session.notify)(format!("catalog {} is listed as in its snapshot from {}", self.name(), time_ago(time)));
        }
    }

    pub fn taken_at(&self, namespace: Option<&Namespace>) -> Option<chrono::DateTime<chrono::Utc>> {
        let snapshot = self.snapshot.as_ref()?;
        namespace.map_or(Some(snapshot.taken_at()), |namespace| Some(snapshot.schema(namespace)?.taken_at))
    }

    pub async fn namespaces(&self, session: &Session) -> Result<Vec<Namespace>> {
        match (&self.snapshot, &self.catalog) {
            (Some(snapshot), _) => Ok(snapshot.namespaces().cloned().collect()),
            (None, Mounted::External(catalog)) => catalog.namespaces(&session.notify).await,
            (None, built_in) => Ok(vec![built_in.default_namespace()]),
        }
    }

    /// One that is newer than the snapshot is found too.
    pub async fn find_namespace(&self, session: &Session, wanted: &Namespace) -> Result<Namespace> {
        match self.snapshot.as_ref().map(|snapshot| snapshot.find_namespace(wanted)).transpose()?.flatten() {
            Some(known) => Ok(known.clone()),
            None => session.find_namespace(&self.catalog, wanted).await,
        }
    }

    /// `namespace` is exact.
    pub async fn tables(&self, session: &Session, namespace: &Namespace, detail: Detail) -> Result<Vec<ListedTable>> {
        match self.snapshot.as_ref().and_then(|snapshot| snapshot.schema(namespace)) {
            Some(KnownSchema { refusal: Some(refusal), .. }) => Err(Error::new(ErrorKind::Denied, refusal)),
            Some(known) => Ok(known
                .tables
                .iter()
                .map(|(name, table)| ListedTable::new(name.clone(), table.format.clone()))
                .collect()),
            None => session.tables(&self.catalog, namespace, detail).await,
        }
    }

    /// `name` is exact, and `listed` is what a listing has just said of it. A table that is gone has none.
    pub async fn columns(
        &self,
        session: &Session,
        name: &TableName,
        listed: Option<&ListedTable>,
    ) -> Result<Arc<[ColumnDescription]>> {
        if let Some(known) = self.snapshot.as_ref().and_then(|snapshot| snapshot.table(name)) {
            return known.columns.clone().map_err(Error::invalid);
        }
        let columns = match &self.catalog {
            Mounted::External(catalog) => match catalog.describe(name, listed, &session.notify).await? {
                Some(entry) => describe::of_entry(entry)
                    .await
                    .map_err(|error| error.context(format!("table {}.{name}", self.name()))),
                None => Ok(Vec::new()),
            },
            Mounted::System => Ok(describe::of_arrow(&session.system_table(&name.name)?.schema())),
            Mounted::Scratch => describe::of_iceberg(&session.scratch_table(&name.name)?.1.definition),
        };
        columns.map(Arc::from)
    }

    /// Those of the snapshot, with a notice, in place of a load that met an outage.
    pub fn recall_columns(
        &self,
        session: &Session,
        wanted: &TableName,
        error: Error,
    ) -> Result<Vec<ColumnDescription>> {
        let known =
            self.snapshot.as_ref().filter(|_| error.is_outage()).and_then(|snapshot| snapshot.find_table(wanted));
        let Some((name, Ok(columns))) = known.map(|(name, table, _)| (name, &table.columns)) else { return Err(error) };
        (session.notify)(error.message);
        self.give_notice_of_age(session, Some(&name.namespace));
        Ok(columns.to_vec())
    }
}
