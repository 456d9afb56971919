//! What the column cache tells of a table's values, for estimates. It makes no request.

use std::collections::HashMap;
use std::f64::consts::GOLDEN_RATIO;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use datafusion::physical_expr::utils::reassign_expr_columns;
use datafusion::physical_expr::{PhysicalExpr, conjunction};
use itertools::Itertools;

use crate::cache::{PackedColumn, Rows};
use crate::file::{CacheEntry, OpenFile};
use crate::filter::positions_in;
use crate::read::Output;
use crate::read_packed::PackedColumns;
use crate::{Column, ColumnCache, FileSet, Pruner};

const SAMPLED_FILES: usize = 4;
const SAMPLED_PARTS: usize = 4;
const SAMPLED_ROWS: usize = 2048;

#[derive(Debug, Default)]
pub struct Sample {
    /// How many rows were tested against the scan's conditions, and how many passed.
    pub tested: Option<(usize, usize)>,
    /// The share of the rows that lie in row groups which bounds rule out, and which were not tested.
    pub pruned_share: f64,
    /// By position in the table.
    pub columns: HashMap<usize, SampledColumn>,
}

/// One column of one row group.
#[derive(Debug)]
pub struct SampledColumn {
    pub rows: usize,
    pub distinct: usize,
    /// For numbers, how many the range from the least to the greatest holds.
    pub range: Option<u64>,
}

/// `count` of the numbers below `len`, in order and without a period.
fn scattered(len: usize, count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(len);
    (0..count).map(move |at| at * len / count + ((at as f64 * GOLDEN_RATIO).fract() * (len / count) as f64) as usize)
}

impl Sample {
    pub(crate) fn take(
        set: &FileSet,
        cache: &ColumnCache,
        output: &Output,
        conditions: &[Arc<dyn PhysicalExpr>],
        pruner: &Pruner,
    ) -> Self {
        let files =
            scattered(set.files.len(), SAMPLED_FILES).filter_map(|at| OpenFile::open_if_cached(set, &set.files[at]));
        let (mut parts, mut rows, mut live_rows) = (Vec::new(), 0, 0);
        for file in files.map(Arc::new) {
            let keep = file.prune_parts(pruner, 0..file.parts.len());
            let live = keep.iter().zip(&file.parts).positions(|(keep, rows)| *keep && !rows.is_empty()).collect_vec();
            rows += file.rows().unwrap_or(0);
            live_rows += live.iter().map(|part| file.parts[*part].end - file.parts[*part].start).sum::<u64>();
            parts.extend(live.into_iter().map(|part| (file.clone(), part)));
        }
        let filtered = conditions.iter().flat_map(positions_in).unique().collect_vec();
        let per_part = SAMPLED_ROWS / parts.len().clamp(1, SAMPLED_PARTS);
        let mut sample = Self { pruned_share: 1.0 - (live_rows + 1) as f64 / (rows + 1) as f64, ..Self::default() };
        for (file, part) in scattered(parts.len(), SAMPLED_PARTS).map(|at| &parts[at]) {
            let cached = |position: &usize| match file.cache_entry(*part, &output.table[*position])? {
                CacheEntry::Stored(stored) => Some((*position, cache.peek(&stored.key)?)),
                CacheEntry::Constant(value) => Some((*position, Arc::new(PackedColumn::constant(value)))),
            };
            let unmeasured = output.positions.iter().filter(|position| !sample.columns.contains_key(position));
            let packed = PackedColumns(filtered.iter().chain(unmeasured).unique().filter_map(cached).collect());
            let rows = (file.parts[*part].end - file.parts[*part].start) as usize;
            for (position, (distinct, range)) in
                packed.0.iter().filter_map(|(at, column)| Some((*at, column.distinct()?)))
            {
                sample.columns.entry(position).or_insert(SampledColumn { rows, distinct, range });
            }
            let test = || {
                let schema = Column::schema(filtered.iter().map(|position| &output.table[*position]));
                let picked = Rows::Listed(scattered(rows, per_part).map(|row| row as u32).collect());
                let batch = packed.batch(&filtered, &schema, &picked).ok()?;
                let condition = reassign_expr_columns(conjunction(conditions.iter().cloned()), &schema).ok()?;
                let passed = condition.evaluate(&batch).ok()?.into_array(picked.len()).ok()?;
                Some((passed.len(), passed.as_boolean_opt()?.true_count()))
            };
            if let Some((tested, passed)) = (!filtered.is_empty() && packed.has_all(&filtered)).then(test).flatten() {
                let sums = sample.tested.get_or_insert_default();
                *sums = (sums.0 + tested, sums.1 + passed);
            }
        }
        sample
    }
}
