//! Reading tables from the snapshot while the catalog cannot be reached.

use std::time::Duration;

use chrono::Utc;
use lakemoor_catalog::{Entry, Purpose};
use lakemoor_core::{Error, ErrorKind, Notify, Result, TableName};
use tokio::time::timeout;

use crate::snapshot::Amendment;
use crate::{NamedCatalog, time_ago};

/// For a catalog that has just failed to answer. A full time-out for each statement would make it unusable.
const PATIENCE: Duration = Duration::from_secs(2);

impl NamedCatalog {
    /// Tells an outage of the catalog from that of one table, or of the storage.
    pub(crate) async fn answers(&self, notify: &Notify) -> bool {
        let reply = timeout(PATIENCE, self.call(notify, |client| client.namespaces(None))).await;
        let answers = reply.is_ok_and(|reply| !reply.is_err_and(|error| error.is_outage()));
        self.upkeep.iter().for_each(|upkeep| upkeep.set_down(!answers));
        answers
    }

    /// Like [`Self::load`] for data, for a statement that only reads.
    pub async fn load_to_read(&self, wanted: &TableName, notify: &Notify) -> Result<(TableName, Entry)> {
        let mut live = std::pin::pin!(self.load(wanted, Purpose::Data, notify));
        let Some(upkeep) = self.upkeep.as_ref().filter(|_| self.definition.bridges_outages()) else {
            return live.await;
        };
        let error = match upkeep.is_down() {
            false => live.await,
            true => match timeout(PATIENCE, &mut live).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    // The load goes on beside the question, since it may only be slow.
                    let silence = Error::new(ErrorKind::Unreachable, "it does not answer");
                    tokio::select! {
                        outcome = &mut live => outcome,
                        false = self.answers(notify) => {
                            return self.recall(wanted, silence.context(format!("cannot load table {}.{wanted}", self.name())), notify).await;
                        }
                    }
                }
            },
        };
        match error {
            Err(error) if error.is_outage() && !self.answers(notify).await => self.recall(wanted, error, notify).await,
            outcome => outcome.inspect(|_| upkeep.set_down(false)),
        }
    }

    /// Keeps an outage from bringing back what the catalog has taken away.
    pub(crate) fn note_refusal(&self, wanted: &TableName, error: &Error) {
        let (Some(upkeep), Some(snapshot)) = (&self.upkeep, self.snapshot()) else { return };
        let is_refusal = !error.is_outage() && error.kind != ErrorKind::Throttled;
        match snapshot.find_table(wanted).filter(|(_, table, _)| is_refusal && table.pinned.is_some()) {
            Some(_) if error.kind == ErrorKind::Unauthenticated => upkeep.amend(Amendment::Refused(None)),
            Some((name, ..)) => upkeep.amend(Amendment::Refused(Some(name))),
            None => {}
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
        notify(format!("catalog {} cannot be reached, so {name} is read as in its snapshot from {age}", self.name()));
        Ok((name, entry))
    }
}
