//! Runs the Delta kernel, whose calls block, and turns its errors into ours.

use std::sync::Arc;

use delta_kernel::history_manager::{HistoryCommitType, latest_version_as_of};
use delta_kernel::{Engine, KernelResult, LogPath, Snapshot};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use itertools::Itertools;
use lakemoor_catalog::{FolderTable, UnpublishedCommits};
use lakemoor_core::{Error, Result};
use lakemoor_scan::{FileFormat, StoredFile, file_columns};

use super::store::{ROOT, TableStore};
use crate::{Version, parse_json};

pub async fn run<T: Send + 'static>(
    table: &FolderTable,
    work: impl FnOnce(&dyn Engine) -> KernelResult<T> + Send + 'static,
) -> Result<T> {
    let (read, failure) = Default::default();
    let store =
        Arc::new(TableStore { storage: table.storage.clone(), location: table.location.clone(), read, failure });
    let executor = Arc::new(TokioMultiThreadExecutor::new(tokio::runtime::Handle::current()));
    let engine = DefaultEngineBuilder::new(store.clone()).with_task_executor(executor).build();
    let said = match tokio::task::spawn_blocking(move || work(&engine)).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its contents are damaged".to_owned(),
    };
    let said = said.lines().next().unwrap_or_default().replace(ROOT, &format!("{}/", table.location));
    let (read, failure) = (store.read.lock().clone(), store.failure.lock().take());
    if said.to_lowercase().contains("unsupported") || said.contains("not supported") {
        return Err(Error::unsupported(format!("its Delta log asks for what is not supported: {said}")));
    }
    for location in read.iter().unique().filter(|location| !location.ends_with("_last_checkpoint")) {
        check_file(table, location).await?;
    }
    Err(failure.unwrap_or_else(|| Error::corrupt(format!("cannot read the Delta log in {}: {said}", table.location))))
}

/// Fails, by name, on a file of the log that cannot be parsed.
async fn check_file(table: &FolderTable, location: &str) -> Result<()> {
    if location.ends_with(".parquet") {
        let file = StoredFile::listed(&table.storage.file_info(location).await?, FileFormat::Parquet);
        return file_columns(&table.storage, &file).await.map(drop);
    }
    let bytes = table.storage.read(location).await?;
    let mut lines = bytes.split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty());
    lines.try_for_each(|line| parse_json::<serde::de::IgnoredAny>(location, line).map(drop))
}

/// `managed` is what the catalog says of a table that it manages.
pub fn snapshot(
    engine: &dyn Engine,
    version: &Version,
    managed: Option<&UnpublishedCommits>,
) -> KernelResult<Arc<Snapshot>> {
    let build = |wanted: Option<u64>| {
        let mut builder =
            wanted.into_iter().fold(Snapshot::builder_for(ROOT), |builder, version| builder.at_version(version));
        if let Some(UnpublishedCommits { latest_table_version: latest, commits }) = managed {
            let commits = commits
                .iter()
                .flatten()
                .filter(|commit| commit.version <= wanted.unwrap_or(*latest).min(*latest))
                .sorted_by_key(|commit| commit.version);
            let tail = commits.map(|commit| {
                LogPath::staged_commit(
                    ROOT.parse()?,
                    &commit.file_name,
                    commit.file_modification_timestamp,
                    commit.file_size,
                )
            });
            builder = builder.with_log_tail(tail.try_collect()?).with_max_catalog_version(*latest);
        }
        builder.build(engine)
    };
    match version {
        Version::Snapshot(number) => build(Some(number.cast_unsigned())),
        Version::AsOf(millis) => {
            build(Some(latest_version_as_of(&*build(None)?, engine, *millis, HistoryCommitType::Recreatable)?.version))
        }
        Version::Current | Version::Ref(_) => build(None),
    }
}
