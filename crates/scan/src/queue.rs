//! Hands out row groups to whichever partition is free, and opens files ahead of them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use datafusion::common::runtime::SpawnedTask;
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, future};
use lakemoor_core::{Error, Result};
use parking_lot::Mutex;
use roaring::RoaringTreemap;

use crate::deletes::DeletedKeys;
use crate::file::{BATCH_ROWS, CacheEntry, OpenFile};
use crate::filter::Filters;
use crate::metrics::ScanMetrics;
use crate::prune::ZonesFrom;
use crate::{Column, ColumnCache, FileSet, Pruner, ScanSettings, external};

const MAX_FILES_AHEAD: usize = 32;
/// So that threads can share a table of few row groups.
const CACHED_ROWS_PER_TASK: usize = 16 * BATCH_ROWS;

/// A data file that is ready to be read, with its deletes.
pub(crate) struct ReadyFile {
    /// Its position in the file set.
    pub index: usize,
    pub file: OpenFile,
    pub deleted_positions: RoaringTreemap,
    pub deleted_keys: Vec<Arc<DeletedKeys>>,
    tasks: Vec<Task>,
    next_task: AtomicUsize,
}

/// What one thread reads at a time: a part, or some rows of one that is in the cache.
#[derive(Clone)]
pub(crate) struct Task {
    pub part: usize,
    /// Counted from the start of the part.
    pub rows: Range<usize>,
}

type Opening = Shared<BoxFuture<'static, Result<Arc<ReadyFile>>>>;

/// One run of a scan, shared by its partitions.
pub(crate) struct WorkQueue {
    pub files: Arc<FileSet>,
    /// All that it reads.
    columns: Arc<[Column]>,
    pub filters: Filters,
    pub metrics: ScanMetrics,
    pub settings: Arc<ScanSettings>,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    next_file: usize,
    finished_files: usize,
    opening: VecDeque<(usize, Opening)>,
}

impl WorkQueue {
    pub fn new(
        files: Arc<FileSet>,
        columns: Arc<[Column]>,
        filters: Filters,
        metrics: ScanMetrics,
        settings: Arc<ScanSettings>,
    ) -> Self {
        Self { files, columns, filters, metrics, settings, window: Mutex::default() }
    }

    /// The next part that the filters, as they stand now, cannot rule out.
    pub async fn next(&self) -> datafusion::error::Result<Option<(Arc<ReadyFile>, Task)>> {
        while let Some((index, opening)) = self.front(&self.filters.snapshot()?.pruner) {
            let ready = opening.await.map_err(external)?;
            let number = ready.next_task.fetch_add(1, Relaxed);
            if number + 1 >= ready.tasks.len() {
                let mut window = self.window.lock();
                window.finished_files += window.opening.pop_front_if(|(front, _)| *front == index).iter().len();
            }
            let Some(Task { part, rows }) = ready.tasks.get(number).cloned() else { continue };
            let is_first = usize::from(rows.start == 0);
            let stored = &self.files.files[index].stored;
            let share = rows.len() as f64 / ready.file.parts.last().map_or(1, |last| last.end.max(1)) as f64;
            self.settings.progress.rows_done.fetch_add((stored.likely_rows() as f64 * share).round() as u64, Relaxed);
            if ready.file.prune_parts(&self.filters.snapshot()?.pruner, part..part + 1) == [true] && !rows.is_empty() {
                self.metrics.row_groups_read.add(is_first);
                return Ok(Some((ready, Task { part, rows })));
            }
            self.metrics.row_groups_pruned.add(is_first);
        }
        Ok(None)
    }

    fn front(&self, pruner: &Pruner) -> Option<(usize, Opening)> {
        let mut window = self.window.lock();
        // The window widens as files are finished, so that a LIMIT or a top-k opens few that it will not need.
        let width = (1 + 2 * window.finished_files).min(MAX_FILES_AHEAD);
        while window.opening.len() < width && window.next_file < self.files.files.len() {
            let index = window.next_file;
            window.next_file += 1;
            let rows = self.files.files[index].stored.rows;
            let zones =
                ZonesFrom(vec![rows].into(), |column: &Column| Some(self.files.zones.get(&column.id?)?.at(index)));
            if pruner.keep(&zones) == [false] {
                self.metrics.files_pruned_at_run_time.add(1);
                self.settings.progress.rows_done.fetch_add(self.files.files[index].stored.likely_rows(), Relaxed);
                continue;
            }
            self.metrics.files_read.add(1);
            self.settings.progress.files_read.fetch_add(1, Relaxed);
            let task =
                SpawnedTask::spawn(open(self.files.clone(), index, self.columns.clone(), self.settings.cache.clone()));
            let location = self.files.files[index].stored.location.clone();
            let damaged =
                move |_| Err(Error::corrupt(format!("cannot read {location}: its footer or its deletes are damaged")));
            window.opening.push_back((index, task.map(|outcome| outcome.unwrap_or_else(damaged)).boxed().shared()));
        }
        window.opening.front().cloned()
    }
}

async fn open(
    files: Arc<FileSet>,
    index: usize,
    columns: Arc<[Column]>,
    cache: Option<Arc<ColumnCache>>,
) -> Result<Arc<ReadyFile>> {
    let (data, storage) = (&files.files[index], &files.storage);
    let (file, deleted_positions, deleted_keys) = future::try_join3(
        OpenFile::open_data(&files, data),
        data.deletes.deleted_positions(storage),
        future::try_join_all(data.deletes.equalities.iter().map(|deletes| deletes.load(storage))),
    )
    .await?;
    let is_cached = |part| {
        columns.iter().all(|column| match (file.cache_entry(part, column), &cache) {
            (Some(CacheEntry::Stored { key, .. }), Some(cache)) => cache.has(&key),
            (entry, _) => matches!(entry, Some(CacheEntry::Constant(_))),
        })
    };
    let tasks = file.parts.iter().enumerate().flat_map(|(part, rows)| {
        let rows = (rows.end - rows.start) as usize;
        let is_shared =
            rows > CACHED_ROWS_PER_TASK && deleted_keys.is_empty() && !columns.is_empty() && is_cached(part);
        let step = if is_shared { CACHED_ROWS_PER_TASK } else { rows.max(1) };
        (0..rows.max(1)).step_by(step).map(move |start| Task { part, rows: start..rows.min(start + step) })
    });
    let (tasks, next_task) = (tasks.collect(), AtomicUsize::new(0));
    Ok(Arc::new(ReadyFile { index, file, deleted_positions, deleted_keys, tasks, next_task }))
}
