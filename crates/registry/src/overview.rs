//! What an administrator is shown of a shared catalog. Nothing here connects, or holds a credential.

use std::collections::BTreeMap;

use chrono::{DateTime, SecondsFormat, Utc};
use itertools::Itertools;
use lakemoor_core::{Error, Result};
use serde::Serialize;
use serde_json::Value;
use utoipa::ToSchema;

use crate::upkeep::Upkeep;
use crate::{NamedCatalog, Run, RunStatus, Schedule};

const RUNS_IN_THE_LOG: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ready,
    Refreshing,
    Error,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Catalog)]
pub struct Overview {
    pub id: String,
    name: String,
    r#type: &'static str,
    /// `registered` or `toml`.
    origin: &'static str,
    location: String,
    options: BTreeMap<String, Value>,
    /// The keys of those that are stored.
    credentials: Vec<String>,
    /// Null for all.
    schemas: Option<Vec<String>>,
    refresh: Option<Schedule>,
    status: Status,
    error: Option<String>,
    /// Without its lists of changes.
    last_refresh: Option<Run>,
    next_refresh: Option<DateTime<Utc>>,
    snapshot: Option<SnapshotSummary>,
}

#[derive(Serialize, ToSchema)]
struct SnapshotSummary {
    taken_at: DateTime<Utc>,
    schemas: usize,
    tables: usize,
}

impl NamedCatalog {
    pub(crate) fn upkeep(&self) -> Result<&std::sync::Arc<Upkeep>> {
        self.upkeep.as_ref().ok_or_else(|| Error::internal(format!("catalog {} is not a shared one", self.name())))
    }

    /// With the cause of an error.
    fn condition(&self) -> (Status, Option<String>) {
        let last = self
            .upkeep
            .as_ref()
            .and_then(|upkeep| upkeep.state().runs().front().map(|run| (run.status, run.error.clone())));
        match (last, self.health().and_then(Result::err)) {
            (Some((RunStatus::Running, _)), _) => (Status::Refreshing, None),
            (Some((RunStatus::Failed, error)), _) => (Status::Error, error),
            (_, Some(error)) => (Status::Error, Some(error.to_string())),
            _ => (Status::Ready, None),
        }
    }

    pub fn status(&self) -> &'static str {
        match self.condition().0 {
            Status::Ready if self.health().is_none() && self.snapshot().is_none() => "not connected",
            Status::Ready => "ready",
            Status::Refreshing => "refreshing",
            Status::Error => "error",
        }
    }

    pub fn overview(&self) -> Result<Overview> {
        let (upkeep, (status, error)) = (self.upkeep()?, self.condition());
        let (shown, state) = (upkeep.registration.clone(), upkeep.state());
        Ok(Overview {
            id: shown.id(),
            name: shown.name,
            r#type: self.definition.kind.name(),
            origin: self.origin.name(),
            location: shown.location,
            options: shown.options,
            credentials: shown.credentials.into_keys().collect(),
            schemas: shown.schemas,
            refresh: self.definition.schedule.clone(),
            status,
            error,
            last_refresh: state.runs().front().map(|run| Run { changes: Default::default(), ..run.clone() }),
            next_refresh: state.next_at,
            snapshot: state.memory.snapshot.as_ref().map(|snapshot| SnapshotSummary {
                taken_at: snapshot.taken_at(),
                schemas: snapshot.schemas.len(),
                tables: snapshot.table_count(),
            }),
        })
    }

    /// Newest first.
    pub fn runs(&self) -> Result<Vec<Run>> {
        Ok(self.upkeep()?.state().runs().iter().cloned().collect())
    }

    pub fn support_log(&self) -> Result<String> {
        let (upkeep, overview) = (self.upkeep()?, Overview { last_refresh: None, ..self.overview()? });
        let earlier = upkeep.state().memory.failure_log.clone();
        let sections = [
            ("Catalog", Some(serde_json::to_string_pretty(&overview).map_err(Error::internal)?)),
            ("Refreshes, newest first", Some(self.runs()?.iter().take(RUNS_IN_THE_LOG).map(run_in_words).join("\n"))),
            ("Requests up to the last failure before the server started", earlier),
            ("Latest requests and failures", Some(upkeep.journal.text())),
        ];
        let sections =
            sections.into_iter().filter_map(|(title, text)| Some(format!("== {title}\n{}\n", text?))).join("\n");
        Ok(format!("Lakemoor {} support log, {}\n\n{sections}", env!("CARGO_PKG_VERSION"), in_seconds(Utc::now())))
    }
}

fn in_seconds(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn run_in_words(run: &Run) -> String {
    let Run { id, trigger, status, progress, .. } = run;
    let time =
        run.finished_at.map_or(String::new(), |end| format!(" after {} ms", (end - run.started_at).num_milliseconds()));
    let outcome =
        format!("run {id} ({trigger:?}): {status:?}{time}, {} of {} tables", progress.tables_done, progress.tables);
    let remarks = run.error.iter().map(|text| ("error", text)).chain(run.warnings.iter().map(|text| ("warning", text)));
    let remarks = remarks.map(|(kind, text)| format!("\n    {kind}: {}", text.replace(char::is_control, " "))).join("");
    format!("{} {}{remarks}", in_seconds(run.started_at), outcome.to_lowercase())
}
