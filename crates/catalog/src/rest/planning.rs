//! Server-side scan planning: the catalog names the files to read, and the manifests stay closed to us.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lakemoor_core::{Error, ErrorKind, Result};
use lakemoor_storage::Storage;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::access::{Access, TableApi, asking_for_access};
use crate::CONCURRENT_LOOKUPS;
use crate::http::{Reply, segment};

const PLANNING_LIMIT: Duration = Duration::from_secs(15 * 60);

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct PlanRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<i64>,
    pub use_snapshot_schema: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub select: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub filter: Option<Value>,
}

pub struct Plan {
    pub tasks: Vec<PlannedTask>,
    /// With the plan's own credentials, if it has any.
    pub storage: Storage,
}

pub struct PlannedTask {
    pub data: ContentFile,
    pub deletes: Vec<Arc<ContentFile>>,
    /// What the server leaves to us to check in each row.
    pub residual: Option<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct ContentFile {
    pub content: String,
    pub file_path: String,
    pub file_format: String,
    pub spec_id: i32,
    /// The values in the order of the spec, or from older servers, by field id.
    #[serde(default)]
    pub partition: Value,
    pub file_size_in_bytes: u64,
    pub record_count: u64,
    pub key_metadata: Option<String>,
    pub equality_ids: Option<Vec<i32>>,
    pub content_offset: Option<u64>,
    pub content_size_in_bytes: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Progress {
    status: String,
    plan_id: Option<String>,
    #[serde(default)]
    error: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Tasks {
    delete_files: Option<Vec<Arc<ContentFile>>>,
    file_scan_tasks: Option<Vec<Task>>,
    plan_tasks: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Task {
    data_file: ContentFile,
    delete_file_references: Option<Vec<usize>>,
    residual_filter: Option<Value>,
}

#[derive(Debug)]
pub struct ScanPlanner(pub(super) TableApi);

/// Tells the server to give up a plan that we left unfinished, also when the statement is cancelled.
struct Abandon(Option<(TableApi, String)>);

impl Drop for Abandon {
    fn drop(&mut self) {
        if let (Some((table, url)), Ok(runtime)) = (self.0.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(async move { table.send(|client| client.delete(url), true).await.ok() });
        }
    }
}

impl ScanPlanner {
    /// `storage` is the table's.
    pub async fn plan(&self, request: &PlanRequest, storage: &Storage) -> Result<Plan> {
        let planned = tokio::time::timeout(PLANNING_LIMIT, self.run(request, storage)).await;
        let too_long = || Error::new(ErrorKind::Unavailable, format!("it took over {} s", PLANNING_LIMIT.as_secs()));
        planned.unwrap_or_else(|_| Err(too_long())).map_err(|error| error.context("the catalog's scan planning failed"))
    }

    async fn run(&self, request: &PlanRequest, storage: &Storage) -> Result<Plan> {
        let (table, ask) = (&self.0, self.0.api.wants_vended_credentials);
        let url = format!("{}/plan", table.url);
        let mut reply = table.send(|client| asking_for_access(client.post(&url).json(request), ask), true).await?;
        let id = reply.json::<Progress>()?.plan_id;
        let plan_url = id.as_deref().map(segment).transpose()?.map(|id| format!("{url}/{id}"));
        let mut abandon = Abandon(plan_url.clone().map(|url| (table.clone(), url)));
        let pauses =
            ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_delay(Duration::from_secs(1));
        for pause in pauses.without_max_times().build() {
            let progress: Progress = reply.json()?;
            match (progress.status.to_lowercase().as_str(), &plan_url) {
                ("completed", _) => break,
                ("submitted", Some(url)) => {
                    tokio::time::sleep(pause).await;
                    reply = table.send(|client| asking_for_access(client.get(url), ask), true).await?;
                }
                (status, _) => {
                    let said =
                        format!("its status is {status}. {}", progress.error["message"].as_str().unwrap_or_default());
                    return Err(Error::new(ErrorKind::Unavailable, reply.quote(&said)));
                }
            }
        }
        let tasks = self.all_tasks(&reply).await?;
        abandon.0 = None;
        let access: Access = reply.json()?;
        let storage =
            if access.has_credentials() { table.storage(storage, &access, id.as_deref()) } else { storage.clone() };
        Ok(Plan { tasks, storage })
    }

    /// The tasks in a reply, and those that its plan tasks stand for.
    async fn all_tasks(&self, completed: &Reply) -> Result<Vec<PlannedTask>> {
        let fetch = |task: String| async move {
            let (url, body) = (format!("{}/tasks", self.0.url), json!({ "plan-task": task }));
            self.0.send(|client| client.post(url).json(&body), true).await?.json::<Tasks>()
        };
        let (mut all, mut waiting, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        let (mut next, mut running) = (Some(completed.json::<Tasks>()), FuturesUnordered::new());
        while let Some(tasks) = next.transpose()? {
            let delete_files = tasks.delete_files.unwrap_or_default();
            for task in tasks.file_scan_tasks.unwrap_or_default() {
                let deletes = task.delete_file_references.iter().flatten().map(|at| delete_files.get(*at).cloned());
                let deletes = deletes
                    .collect::<Option<_>>()
                    .ok_or_else(|| Error::corrupt("a task names a missing delete file"))?;
                all.push(PlannedTask { data: task.data_file, deletes, residual: task.residual_filter });
            }
            for task in tasks.plan_tasks.unwrap_or_default() {
                if !seen.insert(task.clone()) {
                    return Err(Error::corrupt("it repeats a plan task"));
                }
                waiting.push(task);
            }
            let room = waiting.len().min(CONCURRENT_LOOKUPS - running.len());
            running.extend(waiting.split_off(waiting.len() - room).into_iter().map(fetch));
            next = running.next().await;
        }
        Ok(all)
    }
}
