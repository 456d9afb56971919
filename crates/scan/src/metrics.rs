use std::sync::atomic::AtomicU64;

use datafusion::physical_plan::metrics::{Count, ExecutionPlanMetricsSet, MetricBuilder};

/// Totals over all the scans of one statement.
#[derive(Debug, Default)]
pub struct ScanProgress {
    pub rows_planned: AtomicU64,
    /// Read or pruned.
    pub rows_done: AtomicU64,
    pub files_read: AtomicU64,
    /// Rows that reached a scan's filters.
    pub rows_read: AtomicU64,
}

/// What `EXPLAIN ANALYZE` shows for one scan.
#[derive(Clone, Debug)]
pub(crate) struct ScanMetrics {
    pub files_read: Count,
    pub files_pruned_at_run_time: Count,
    pub row_groups_read: Count,
    pub row_groups_pruned: Count,
    pub rows_pruned_by_pages: Count,
    pub columns_from_cache: Count,
    pub rows_deleted: Count,
    pub rows_removed_by_filter: Count,
    pub rows_removed_by_runtime_filters: Count,
}

impl ScanMetrics {
    pub fn new(set: &ExecutionPlanMetricsSet) -> Self {
        let counter = |name: &'static str| MetricBuilder::new(set).global_counter(name);
        Self {
            files_read: counter("files_read"),
            files_pruned_at_run_time: counter("files_pruned_at_run_time"),
            row_groups_read: counter("row_groups_read"),
            row_groups_pruned: counter("row_groups_pruned"),
            rows_pruned_by_pages: counter("rows_pruned_by_pages"),
            columns_from_cache: counter("columns_from_cache"),
            rows_deleted: counter("rows_deleted"),
            rows_removed_by_filter: counter("rows_removed_by_filter"),
            rows_removed_by_runtime_filters: counter("rows_removed_by_runtime_filters"),
        }
    }
}
