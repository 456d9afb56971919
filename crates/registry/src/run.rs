//! The record of one refresh.

use chrono::{DateTime, Utc};
use lakemoor_core::{Error, Namespace};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Snapshot;

const MAX_NAMES: usize = 1000;
const MAX_WARNINGS: usize = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunStatus {
    Running,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Create,
    Edit,
    Manual,
    Scheduled,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: u32,
    pub status: RunStatus,
    pub trigger: Trigger,
    /// Who asked for it.
    pub user: Option<String>,
    /// Null for all.
    pub schemas: Option<Vec<String>>,
    pub started_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    pub progress: Progress,
    pub changes: Changes,
    pub counts: Counts,
    pub warnings: Vec<String>,
    pub error: Option<String>,
    /// The same, for whoever waits for the run.
    #[serde(skip)]
    pub(crate) failure: Option<Error>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub schemas: usize,
    pub schemas_done: usize,
    pub tables: usize,
    pub tables_done: usize,
}

/// Up to 1,000 names each. A table has changed if its columns or its format have.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    pub added: Vec<String>,
    pub dropped: Vec<String>,
    pub changed: Vec<String>,
    pub added_schemas: Vec<String>,
    pub dropped_schemas: Vec<String>,
}

/// Of tables.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Counts {
    pub added: usize,
    pub dropped: usize,
    pub changed: usize,
}

impl Run {
    /// It gets its id and its time when it starts.
    pub(crate) fn new(trigger: Trigger, user: Option<&str>, schemas: Option<Vec<String>>) -> Self {
        let (id, started_at, finished_at, progress, changes, counts, warnings, error, failure) = Default::default();
        let (status, user) = (RunStatus::Running, user.map(str::to_owned));
        Self {
            id,
            status,
            trigger,
            user,
            schemas,
            started_at,
            finished_at,
            progress,
            changes,
            counts,
            warnings,
            error,
            failure,
        }
    }

    pub(crate) fn warn(&mut self, warning: String) {
        match self.warnings.len() {
            ..MAX_WARNINGS if !self.warnings.contains(&warning) => self.warnings.push(warning),
            MAX_WARNINGS => self.warnings.push("further warnings are left out".into()),
            _ => {}
        }
    }

    pub(crate) fn fail(&mut self, error: Error) {
        (self.status, self.finished_at) = (RunStatus::Failed, Some(Utc::now()));
        (self.error, self.failure) = (Some(error.to_string()), Some(error));
    }

    pub(crate) fn succeed(&mut self, older: Option<&Snapshot>, newer: Option<&Snapshot>) {
        (self.status, self.finished_at) = (RunStatus::Succeeded, Some(Utc::now()));
        for table in newer.into_iter().flat_map(|newer| Snapshot::differences(older, newer)) {
            let (count, names) = match (table.old, table.new) {
                (Some(old), Some(new)) if old.looks_like(new) => continue,
                (Some(_), Some(_)) => (&mut self.counts.changed, &mut self.changes.changed),
                (None, _) => (&mut self.counts.added, &mut self.changes.added),
                (_, None) => (&mut self.counts.dropped, &mut self.changes.dropped),
            };
            *count += 1;
            names.extend((*count <= MAX_NAMES).then(|| format!("{}.{}", table.namespace, table.name)));
        }
        let only_in = |own: Option<&Snapshot>, other: Option<&Snapshot>| {
            let is_missing = |name: &&Namespace| other.is_none_or(|other| !other.schemas.contains_key(name));
            own.into_iter()
                .flat_map(Snapshot::namespaces)
                .filter(is_missing)
                .take(MAX_NAMES)
                .map(ToString::to_string)
                .collect()
        };
        (self.changes.added_schemas, self.changes.dropped_schemas) = (only_in(newer, older), only_in(older, newer));
    }
}
