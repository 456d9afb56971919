//! One row group as a scan reads it. Some of its columns are packed: they come from the cache, or are decoded whole
//! when first needed, and then threads can share its rows. The others are streamed from the file.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use datafusion::common::runtime::SpawnedTask;
use futures::future::{self, BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt};
use itertools::Itertools;
use lakemoor_core::{ErrorKind, Result};

use crate::cache::{PackedColumn, pack};
use crate::file::{BATCH_ROWS, CacheEntry, StoredColumn};
use crate::prune::ZonesFrom;
use crate::queue::WorkQueue;
use crate::read::full_batches;
use crate::read_packed::{PackedColumns, Verdicts};
use crate::ready_file::ReadyFile;
use crate::{Column, ColumnCache, Pruner, external};

const SHARED_ROWS_PER_TASK: usize = 16 * BATCH_ROWS;

/// `None` if it could not be packed, and is streamed after all.
type Loading = Shared<BoxFuture<'static, Result<Option<Arc<PackedColumn>>>>>;

pub(crate) struct Part {
    pub ready: Arc<ReadyFile>,
    /// Its position in the file.
    pub index: usize,
    /// A text file has bytes here.
    pub rows: usize,
    /// The rows in pages that may match. `None` means all.
    in_pages: Option<BooleanBuffer>,
    in_zones: OnceLock<Option<BooleanBuffer>>,
    survivors: Shared<BoxFuture<'static, Result<Option<BooleanBuffer>>>>,
    /// Each after its position in the table.
    packed: Vec<(usize, Loading)>,
    pub verdicts: Verdicts,
    rows_per_task: usize,
    next_row: AtomicUsize,
}

impl Part {
    pub fn new(queue: &WorkQueue, ready: Arc<ReadyFile>, index: usize, pruner: &Pruner) -> Self {
        let (rows, deletes) = (&ready.file.parts[index], ready.clone());
        let rows = (rows.end - rows.start) as usize;
        let mut part = Self {
            in_pages: ready.file.prune_pages(pruner, index),
            in_zones: OnceLock::new(),
            survivors: async move { deletes.survivors(index).await }.boxed().shared(),
            packed: Vec::new(),
            verdicts: Verdicts::default(),
            rows_per_task: rows,
            next_row: AtomicUsize::new(0),
            ready,
            index,
            rows,
        };
        if let Some(cache) = &queue.settings.cache {
            part.packed = part.choose_packed(queue, cache);
        }
        if !part.packed.is_empty() && part.packed.len() == queue.positions.len() {
            part.rows_per_task = SHARED_ROWS_PER_TASK;
        }
        part
    }

    fn choose_packed(&self, queue: &WorkQueue, cache: &Arc<ColumnCache>) -> Vec<(usize, Loading)> {
        let is_mostly_read = self.in_pages.as_ref().is_none_or(|wanted| wanted.count_set_bits() * 4 >= self.rows);
        let (known, mut packing_bytes) = (|column| future::ok(Some(column)).boxed(), 0);
        let mut choose = |column: &Column| {
            let stored = match self.ready.file.cache_entry(self.index, column)? {
                CacheEntry::Constant(value) => return Some(known(Arc::new(PackedColumn::constant(value)))),
                CacheEntry::Stored(stored) => stored,
            };
            if let Some(found) = cache.get(&stored.key) {
                queue.metrics.columns_from_cache.add(1);
                return Some(known(found));
            } else if queue.output.stops_early || !cache.can_hold(self.rows as u64, packing_bytes + stored.likely_bytes)
            {
                return None;
            }
            // Other columns cost time to pack, which pays only if they are read again, or have to be fetched.
            let is_free = is_mostly_read && stored.packing.is_some();
            let is_worthwhile = is_free || is_mostly_read && queue.files.is_remote();
            let is_kept = is_worthwhile && cache.has_space_for(stored.likely_bytes)
                || cache.is_missed_again(&stored.key, stored.likely_bytes);
            if !is_free && !is_kept {
                return None;
            }
            packing_bytes += stored.likely_bytes;
            let load = load(self.ready.clone(), column.clone(), stored, is_kept.then(|| cache.clone()));
            Some(match self.rows > BATCH_ROWS {
                // An idle thread can take it.
                true => async { SpawnedTask::spawn(load).await.unwrap_or(Ok(None)) }.boxed(),
                false => load.boxed(),
            })
        };
        let chosen = queue.positions.iter().filter_map(|at| Some((*at, choose(&queue.output.table[*at])?.shared())));
        chosen.collect()
    }

    /// Rows that no thread has taken yet.
    pub fn take_task(&self) -> Option<Range<usize>> {
        let start = self.next_row.fetch_add(self.rows_per_task, Relaxed);
        (start < self.rows).then(|| start..self.rows.min(start + self.rows_per_task))
    }

    pub fn has_tasks(&self) -> bool {
        self.next_row.load(Relaxed) < self.rows
    }

    /// Starts to load its deletes and its packed columns. Whoever needs them next carries on from there.
    pub fn load_all(&self) -> impl Future<Output = ()> + use<> {
        let columns = future::join_all(self.packed.iter().map(|(_, loading)| loading.clone()));
        future::join(columns, self.survivors.clone()).map(drop)
    }

    /// Those of the table's columns at `positions` that are packed.
    pub async fn packed(&self, positions: &[usize]) -> Result<PackedColumns> {
        let wanted = self.packed.iter().filter(|(position, _)| positions.contains(position)).cloned();
        let loads = wanted.map(|(position, loading)| loading.map_ok(move |column| Some((position, column?))));
        Ok(PackedColumns(future::try_join_all(loads.collect_vec()).await?.into_iter().flatten().collect()))
    }

    /// Those of `rows` that bounds do not rule out and that are not deleted. `None` means all.
    pub async fn live_rows(
        &self,
        queue: &WorkQueue,
        rows: &Range<usize>,
        pruner: &Pruner,
        packed: &PackedColumns,
    ) -> Result<Option<BooleanBuffer>> {
        let survivors = self.survivors.clone().await?;
        let in_zones = self.in_zones.get_or_init(|| self.prune_zones(&queue.output.table, pruner, packed));
        let (metrics, mut live) = (&queue.metrics, None::<BooleanBuffer>);
        let by_bounds = &metrics.rows_pruned_by_pages;
        for (bits, removed) in [(&self.in_pages, by_bounds), (in_zones, by_bounds), (&survivors, &metrics.rows_deleted)]
        {
            let Some(own) = bits.as_ref().map(|bits| bits.slice(rows.start, rows.len())) else { continue };
            let before = live.as_ref().map_or(rows.len(), BooleanBuffer::count_set_bits);
            let narrowed = live.as_ref().map_or_else(|| own.clone(), |live| live & &own);
            removed.add(before - live.insert(narrowed).count_set_bits());
        }
        Ok(live)
    }

    fn prune_zones(&self, table: &[Column], pruner: &Pruner, packed: &PackedColumns) -> Option<BooleanBuffer> {
        let zone = |column: &Column| packed.0.iter().find(|(at, _)| table[*at].id == column.id)?.1.zone();
        pruner.columns().iter().filter(|_| self.rows > BATCH_ROWS).find_map(zone)?;
        let sizes = (0..self.rows).step_by(BATCH_ROWS).map(|start| BATCH_ROWS.min(self.rows - start));
        let zones = ZonesFrom(sizes.clone().map(|rows| rows as u64).collect(), |column: &Column| zone(column).cloned());
        let keep = Some(pruner.keep(&zones)).filter(|keep| keep.contains(&false))?;
        let mut kept = BooleanBufferBuilder::new(self.rows);
        sizes.zip(keep).for_each(|(rows, keep)| kept.append_n(rows, keep));
        Some(kept.finish())
    }
}

async fn load(
    ready: Arc<ReadyFile>,
    column: Column,
    stored: StoredColumn,
    cache: Option<Arc<ColumnCache>>,
) -> Result<Option<Arc<PackedColumn>>> {
    let decode = async {
        if let Some(packed) = ready.file.read_packed(&stored).await? {
            return Ok(Some(packed));
        }
        let (batches, mut pieces) = (ready.file.read(stored.key.part, vec![column.clone()], None).await?, Vec::new());
        for batch in full_batches(Box::new(batches.map(|batch| batch.map_err(external))), Column::schema([&column])) {
            let Ok(batch) = batch else { return Ok(None) };
            pieces.push(batch.column(0).clone());
            tokio::task::coop::consume_budget().await;
        }
        Result::<_>::Ok(Some(pack(column.data_type().clone(), pieces)))
    };
    let packed = match decode.await {
        // The damage may be in rows that this scan does not want. If it is not, streaming reports it.
        Err(error) if error.kind == ErrorKind::Corrupt => None,
        outcome => outcome?.map(Arc::new),
    };
    if let (Some(cache), Some(packed)) = (cache, &packed) {
        cache.insert(stored.key, packed.clone());
    }
    Ok(packed)
}
