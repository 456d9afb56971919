//! Reading tables from the snapshot while the catalog cannot be reached.

use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use lakemoor_catalog::{Entry, Purpose};
use lakemoor_core::{Error, ErrorKind, Notify, Result, TableName};
use tokio::time::timeout;

use crate::snapshot::Amendment;
use crate::{NamedCatalog, Snapshot, time_ago};

/// For a catalog that has just failed to answer. A full time-out for each statement would make it unusable.
const PATIENCE: Duration = Duration::from_secs(2);

impl NamedCatalog {
    /// Tells an outage of the catalog from that of one table, or of the storage.
    pub(crate) async fn answers(&self, notify: &Notify) -> bool {
        !self.call(notify, |client| client.namespaces(None)).await.is_err_and(|error| error.is_outage())
    }

    /// Like [`Self::load`] for data, for a statement that only reads.
    pub async fn load_to_read(self: &Arc<Self>, wanted: &TableName, notify: &Notify) -> Result<(TableName, Entry)> {
        let Some(upkeep) = self.upkeep.clone().filter(|_| self.definition.bridges_outages()) else {
            return self.load(wanted, Purpose::Data, notify).await;
        };
        let (was_down, catalog, name, tell) = (upkeep.is_down(), self.clone(), wanted.clone(), notify.clone());
        let live = async move {
            let outcome = catalog.load(&name, Purpose::Data, &tell).await;
            let is_down = match outcome.as_ref().map_err(|error| error.kind) {
                // After a silence, a second full wait would double the first.
                Err(ErrorKind::Unreachable) => timeout(PATIENCE, catalog.answers(&tell)).await != Ok(true),
                Err(ErrorKind::Unavailable) => !catalog.answers(&tell).await,
                _ => false,
            };
            upkeep.set_down(is_down);
            (outcome, is_down)
        };
        let outcome = match was_down {
            false => live.await,
            // It goes on without us, so that a catalog that is back but slow is heard for the next statement.
            true => timeout(PATIENCE, tokio::spawn(live)).await.ok().and_then(Result::ok).unwrap_or_else(|| {
                let message = format!("cannot load table {}.{wanted}: the catalog does not answer", self.name());
                (Err(Error::new(ErrorKind::Unreachable, message)), true)
            }),
        };
        match outcome {
            (Err(outage), true) => self.recall(wanted, outage, notify).await,
            (outcome, _) => outcome,
        }
    }

    /// Keeps an outage from bringing back what the catalog has taken away.
    pub fn note_refusal(&self, wanted: &TableName, error: &Error) {
        let is_pinned =
            |snapshot: Arc<Snapshot>| snapshot.find_table(wanted).is_some_and(|(_, table, _)| table.pinned.is_some());
        let may_be_pinned =
            || self.snapshot().is_some_and(is_pinned) || self.upkeep.as_ref().is_some_and(|upkeep| upkeep.is_running());
        match error.kind {
            _ if error.is_outage() || !self.definition.bridges_outages() || !may_be_pinned() => {}
            ErrorKind::Throttled => {}
            ErrorKind::Unauthenticated => self.amend(Amendment::AllRefused),
            _ => self.amend(Amendment::TableRefused(wanted.clone())),
        }
    }

    async fn recall(&self, wanted: &TableName, outage: Error, notify: &Notify) -> Result<(TableName, Entry)> {
        let (Some(snapshot), Some(schedule)) = (self.snapshot(), &self.definition.schedule) else { return Err(outage) };
        let Some((name, table, taken_at)) = snapshot.find_table(wanted) else { return Err(outage) };
        let age = time_ago(taken_at);
        let refused = |reason: &str| Error {
            message: format!("{}; its snapshot from {age} {reason}", outage.message),
            ..outage.clone()
        };
        if Utc::now() >= schedule.end_of_use(taken_at) {
            return Err(refused("is too old to stand in, by the schedule's max_snapshot_age"));
        }
        let pinned = table.pinned.as_ref().ok_or_else(|| refused("cannot stand in for this table"))?;
        let storage = match &table.storage {
            Some(storage) => storage.clone(),
            None => {
                let own = self
                    .own_storage
                    .get_or_init(|| self.definition.storage(self.definition.aws_identity(), &self.cache));
                if pinned.location().is_some_and(|location| self.definition.needs_vending(own, location)) {
                    return Err(refused("holds no credentials for the table's files"));
                }
                own.clone()
            }
        };
        let entry =
            pinned.open(storage).await.map_err(|error| refused(&format!("cannot stand in: {}", error.message)))?;
        notify(format!(
            "catalog {} cannot be reached, so its tables are read as in its snapshot from {age}",
            self.name()
        ));
        Ok((name, entry))
    }
}
