//! Hands out row groups to whichever partition is free, and opens files ahead of them.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use arrow::array::UInt64Array;
use arrow::compute::{SortOptions, sort_to_indices};
use datafusion::common::runtime::SpawnedTask;
use datafusion::error::Result;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use itertools::Itertools;
use lakemoor_core::Error;
use parking_lot::Mutex;

use crate::file::OpenFile;
use crate::filter::{FilterSnapshot, Filters};
use crate::metrics::ScanMetrics;
use crate::part::Part;
use crate::prune::ZonesFrom;
use crate::read::Output;
use crate::ready_file::ReadyFile;
use crate::{Column, FileSet, ScanSettings, external};

const MAX_FILES_AHEAD: usize = 64;
/// Bounds are tested for many files at once, but again whenever a filter changes.
const FILES_PER_PRUNING: usize = 256;
/// With no more files than these, little is gained by waiting for runtime filters to rule some out.
const FEW_FILES: usize = 8;

type Opening = Shared<BoxFuture<'static, lakemoor_core::Result<Arc<ReadyFile>>>>;

/// One run of a scan, shared by its partitions.
pub(crate) struct WorkQueue {
    pub files: Arc<FileSet>,
    pub output: Arc<Output>,
    /// Of all the columns that it reads.
    pub positions: Vec<usize>,
    pub filters: Filters,
    pub metrics: ScanMetrics,
    pub settings: Arc<ScanSettings>,
    window: Mutex<Window>,
}

#[derive(Default)]
struct Window {
    /// Files that are read out of turn, before the others.
    leading: Vec<usize>,
    taken_files: usize,
    finished_files: usize,
    /// For a run of files, by its number: which of them some filters do not rule out.
    pruned: Option<(usize, Arc<FilterSnapshot>, Vec<bool>)>,
    opening: VecDeque<(usize, Opening)>,
    /// Parts whose columns are being fetched, which no partition has taken yet.
    prefetched: VecDeque<(Arc<Part>, SpawnedTask<()>)>,
    started: Vec<Weak<Part>>,
}

impl WorkQueue {
    pub fn new(
        files: Arc<FileSet>,
        output: Arc<Output>,
        filters: Filters,
        metrics: ScanMetrics,
        settings: Arc<ScanSettings>,
    ) -> Self {
        let positions = filters.positions().chain(output.positions.iter().copied()).unique().collect();
        let watched = filters.watched_position().filter(|_| files.files.len() > FEW_FILES && settings.pruning);
        let leading = watched.and_then(|at| with_extremes(&files, &output.table[at])).unwrap_or_default();
        let window = Mutex::new(Window { leading, ..Window::default() });
        Self { files, output, positions, filters, metrics, settings, window }
    }

    /// Starts to fetch the first parts of a small remote table, while the joins above are still building.
    pub async fn prefetch(&self, parts: usize) -> Result<()> {
        if self.files.is_remote() && self.files.files.len() <= FEW_FILES && !self.output.stops_early {
            for _ in 0..parts {
                let Some(part) = self.new_part().await? else { break };
                let loads = SpawnedTask::spawn(part.load_all());
                self.window.lock().prefetched.push_back((part, loads));
            }
        }
        Ok(())
    }

    /// The next part that the filters, as they stand now, cannot rule out. When there is none, one to help with.
    pub async fn next(&self) -> Result<Option<Arc<Part>>> {
        let prefetched = self.window.lock().prefetched.pop_front().map(|(part, _)| part);
        let fresh = if prefetched.is_some() { prefetched } else { self.new_part().await? };
        let started = &mut self.window.lock().started;
        started.retain(|part| part.upgrade().is_some_and(|part| part.has_tasks()));
        started.extend(fresh.iter().map(Arc::downgrade));
        Ok(started.iter().rev().find_map(Weak::upgrade))
    }

    async fn new_part(&self) -> Result<Option<Arc<Part>>> {
        while let Some((index, opening)) = self.front(&self.filters.snapshot()?) {
            let ready = opening.await.map_err(external)?;
            let part = ready.next_part.fetch_add(1, Relaxed);
            if part + 1 >= ready.file.parts.len() {
                let mut window = self.window.lock();
                window.finished_files += window.opening.pop_front_if(|(front, _)| *front == index).iter().len();
            }
            let Some(rows) = ready.file.parts.get(part).map(|rows| rows.end - rows.start) else { continue };
            let pruner = &self.filters.snapshot()?.pruner;
            if rows > 0 && ready.file.prune_parts(pruner, part..part + 1) == [true] {
                self.metrics.row_groups_read.add(1);
                return Ok(Some(Arc::new(Part::new(self, ready, part, pruner))));
            }
            self.note_progress(&ready, rows as usize);
            self.metrics.row_groups_pruned.add(1);
        }
        Ok(None)
    }

    /// `rows` are counted as the file's parts count them.
    pub fn note_progress(&self, ready: &ReadyFile, rows: usize) {
        let share = rows as f64 / ready.file.parts.last().map_or(1, |last| last.end.max(1)) as f64;
        self.settings
            .progress
            .rows_done
            .fetch_add((ready.data().stored.likely_rows() as f64 * share).round() as u64, Relaxed);
    }

    fn front(&self, filters: &Arc<FilterSnapshot>) -> Option<(usize, Opening)> {
        let mut window = self.window.lock();
        // The window widens as files are finished, so that a LIMIT or a top-k opens few that it will not need.
        let width = match self.output.stops_early || self.filters.watched_position().is_some() {
            true => (1 + 2 * window.finished_files.saturating_sub(window.leading.len())).min(MAX_FILES_AHEAD),
            false => MAX_FILES_AHEAD,
        };
        while window.opening.len() < width.max(window.leading.len().saturating_sub(window.finished_files))
            && let Some(index) = window.next_file(self.files.files.len())
        {
            let stored = &self.files.files[index].stored;
            if !self.may_match(&mut window, index, filters) {
                self.metrics.files_pruned_at_run_time.add(1);
                self.settings.progress.rows_done.fetch_add(stored.likely_rows(), Relaxed);
                continue;
            }
            self.metrics.files_read.add(1);
            self.settings.progress.files_read.fetch_add(1, Relaxed);
            let open = ReadyFile::open(self.files.clone(), index);
            if OpenFile::is_cached(&self.files, stored) {
                window.opening.push_back((index, open.boxed().shared()));
                continue;
            }
            let (task, location) = (SpawnedTask::spawn(open), stored.location.clone());
            let damaged = move |_| Err(Error::corrupt(format!("cannot read {location}: its footer is damaged")));
            window.opening.push_back((index, task.map(|outcome| outcome.unwrap_or_else(damaged)).boxed().shared()));
        }
        window.opening.front().cloned()
    }

    fn may_match(&self, window: &mut Window, index: usize, filters: &Arc<FilterSnapshot>) -> bool {
        let run = index / FILES_PER_PRUNING;
        window.pruned.take_if(|(known, tested, _)| *known != run || !Arc::ptr_eq(tested, filters));
        let (.., keep) = window.pruned.get_or_insert_with(|| {
            let (start, all) = (run * FILES_PER_PRUNING, &self.files.files);
            let rows: UInt64Array = all[start..].iter().take(FILES_PER_PRUNING).map(|file| file.stored.rows).collect();
            let count = rows.len();
            let zone = |column: &Column| Some(self.files.zones.get(&column.id?)?.slice(start, count));
            (run, filters.clone(), filters.pruner.keep(&ZonesFrom(rows, zone)))
        });
        keep[index % FILES_PER_PRUNING]
    }
}

impl Window {
    fn next_file(&mut self, files: usize) -> Option<usize> {
        loop {
            self.taken_files += 1;
            match (self.taken_files - 1).checked_sub(self.leading.len()) {
                None => return Some(self.leading[self.taken_files - 1]),
                Some(index) if self.leading.contains(&index) => {}
                Some(index) => return (index < files).then_some(index),
            }
        }
    }
}

/// The files with the least and the greatest bound. Once `min`, `max` or a top-k has seen their rows, it rules out most others.
fn with_extremes(files: &FileSet, column: &Column) -> Option<Vec<usize>> {
    let zone = files.zones.get(&column.id?)?;
    let first = |(bounds, descending)| {
        let sorted = sort_to_indices(bounds, Some(SortOptions { descending, nulls_first: false }), Some(1)).ok()?;
        Some(*sorted.values().first()? as usize)
    };
    Some([(&*zone.min, false), (&*zone.max, true)].into_iter().filter_map(first).dedup().collect())
}
