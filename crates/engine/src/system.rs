//! The tables of the `system` catalog.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use itertools::Itertools;
use lakemoor_core::{Error, Result, names};
use lakemoor_registry::Origin;
use lakemoor_storage::CacheUse;

use crate::Session;
use crate::catalogs::Mounted;
use crate::query_log::QueryRecord;

pub(crate) const SYSTEM_SCHEMA: &str = "runtime";
pub(crate) const SYSTEM_TABLES: [&str; 3] = ["caches", "catalogs", "queries"];

pub(crate) fn batch_of<'a>(columns: impl IntoIterator<Item = (&'a str, ArrayRef)>) -> Result<RecordBatch> {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, values)| (name, values, true)))
        .map_err(Error::internal)
}

pub(crate) fn texts<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> ArrayRef {
    Arc::new(values.into_iter().map(Some).collect::<StringArray>())
}

/// A result whose columns are all text.
pub(crate) fn text_rows<const N: usize, S: AsRef<str>>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [S; N]>,
) -> Result<RecordBatch> {
    let rows = rows.into_iter().collect_vec();
    batch_of(names.into_iter().enumerate().map(|(position, name)| (name, texts(rows.iter().map(|row| &row[position])))))
}

impl Session {
    pub(crate) fn system_table(&self, wanted: &str) -> Result<RecordBatch> {
        match names::find("table", wanted, SYSTEM_TABLES, |name| *name)? {
            Some("caches") => self.caches_table(),
            Some("catalogs") => self.catalogs_table(),
            Some(_) => self.queries_table(),
            None => Err(Error::not_found(format!("table system.{wanted} not found")).suggest(wanted, SYSTEM_TABLES)),
        }
    }

    /// A status is that of the catalog's last use. This connects to none of them.
    pub(crate) fn catalogs_table(&self) -> Result<RecordBatch> {
        let catalogs = self.catalogs();
        let rows = catalogs.iter().map(|catalog| match catalog {
            Mounted::External(own) => [own.name(), catalog.kind(), own.origin.name(), own.status()],
            _ => [catalog.name(), catalog.kind(), Origin::BuiltIn.name(), "ready"],
        });
        text_rows(["name", "type", "origin", "status"], rows.sorted())
    }

    /// It is empty for others than admins, since it shows what all users do.
    fn caches_table(&self) -> Result<RecordBatch> {
        let mut caches = Vec::new();
        if self.user().caller.is_admin() {
            caches.extend([("columns", self.engine.columns.usage()), ("metadata", self.engine.cache.usage())]);
            caches.extend(self.engine.cache.disk_usage().map(|usage| ("disk", usage)));
        }
        let counts = |count: fn(&CacheUse) -> u64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(caches.iter().map(|(_, usage)| count(usage).cast_signed())))
        };
        batch_of([
            ("name", texts(caches.iter().map(|(name, _)| name))),
            ("entries", counts(|usage| usage.entries)),
            ("bytes", counts(|usage| usage.bytes)),
            ("capacity_bytes", counts(|usage| usage.capacity)),
            ("hits", counts(|usage| usage.hits)),
            ("misses", counts(|usage| usage.misses)),
        ])
    }

    fn queries_table(&self) -> Result<RecordBatch> {
        let log = self.user().queries.0.lock().clone();
        let queries = || log.iter();
        let counts = |counter: fn(&QueryRecord) -> &AtomicU64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(queries().map(|query| counter(query).load(Relaxed).cast_signed())))
        };
        let started =
            TimestampMicrosecondArray::from_iter_values(queries().map(|query| query.started_at.timestamp_micros()));
        batch_of([
            ("id", Arc::new(Int64Array::from_iter_values(queries().map(|query| query.id.cast_signed()))) as ArrayRef),
            ("sql", texts(queries().map(|query| &query.sql))),
            ("state", texts(queries().map(|query| query.ending.get().map_or("running", |ending| ending.state)))),
            ("started_at", Arc::new(started.with_timezone(self.time_zone()))),
            (
                "duration_ms",
                Arc::new(Float64Array::from_iter_values(
                    queries().map(|query| query.duration().as_micros() as f64 / 1e3),
                )),
            ),
            ("rows", counts(|query| &query.rows)),
            ("files_read", counts(|query| &query.control.scans.files_read)),
            ("rows_read", counts(|query| &query.control.scans.rows_read)),
            ("bytes_read", counts(|query| &query.io.bytes_read)),
            ("storage_requests", counts(|query| &query.io.requests)),
            ("error", Arc::new(queries().map(|query| query.ending.get()?.error.as_deref()).collect::<StringArray>())),
        ])
    }
}
