//! Decoded columns of files that never change, by row group.

mod packed;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::datatypes::DataType;
use lakemoor_storage::{CacheUse, local_path};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

pub(crate) use self::packed::{Kept, PackedColumn, Rows, sift};

/// A larger row group would take too much memory while it is packed.
const MAX_ROWS: u64 = 8 << 20;
const BYTES_OF_AN_ENTRY: usize = 512;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// Whose credentials read it. It is never served to anyone else.
    pub owner: u64,
    pub location: Arc<str>,
    pub version: u64,
    pub part: usize,
    /// Its position in the file.
    pub column: usize,
    /// What it was converted to, and whether as a UUID, a `CHAR` or Julian days.
    pub shape: (DataType, [bool; 3]),
}

pub struct ColumnCache {
    columns: Cache<Key, Arc<PackedColumn>>,
    /// What has been read once, weighed as if it were kept. A scan that is larger than the cache has left this list by
    /// the time that it comes again, and so displaces nothing.
    seen: Cache<Key, u32>,
    capacity: u64,
    hits: AtomicU64,
    misses: AtomicU64,
}

impl std::fmt::Debug for ColumnCache {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ColumnCache").finish_non_exhaustive()
    }
}

fn weight(bytes: usize) -> u32 {
    u32::try_from(bytes + BYTES_OF_AN_ENTRY).unwrap_or(u32::MAX)
}

impl ColumnCache {
    /// In bytes.
    pub fn new(capacity: u64) -> Self {
        let columns = Cache::builder().max_capacity(capacity).eviction_policy(EvictionPolicy::lru());
        let seen = Cache::builder().max_capacity(capacity).eviction_policy(EvictionPolicy::lru());
        Self {
            columns: columns.weigher(|_, column: &Arc<PackedColumn>| weight(column.bytes())).build(),
            seen: seen.weigher(|_, weight| *weight).build(),
            capacity,
            hits: AtomicU64::new(0),
            misses: AtomicU64::new(0),
        }
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<PackedColumn>> {
        let found = self.columns.get(key);
        if found.is_some() { &self.hits } else { &self.misses }.fetch_add(1, Relaxed);
        found
    }

    pub(crate) fn has(&self, key: &Key) -> bool {
        self.columns.contains_key(key)
    }

    pub(crate) fn has_room_for(&self, rows: u64, likely_bytes: u64) -> bool {
        rows <= MAX_ROWS && likely_bytes <= self.capacity / 8
    }

    /// Whether a column that is missing is worth packing now. Packing slows a scan, so a local column must be asked for
    /// twice; a remote one costs far more to fetch again.
    pub(crate) fn wants(&self, key: &Key, likely_bytes: u64) -> bool {
        let is_remote = local_path(&key.location).is_none();
        if self.seen.remove(key).is_some() || is_remote && self.columns.weighted_size() < self.capacity / 2 {
            return true;
        }
        self.seen.insert(key.clone(), weight(likely_bytes as usize));
        self.seen.run_pending_tasks();
        false
    }

    pub(crate) fn insert(&self, key: Key, column: Arc<PackedColumn>) {
        self.columns.insert(key, column);
        // Entries are few and large, so the library's own housekeeping would come too late.
        self.columns.run_pending_tasks();
    }

    pub fn usage(&self) -> CacheUse {
        let (hits, misses) = (self.hits.load(Relaxed), self.misses.load(Relaxed));
        CacheUse {
            entries: self.columns.entry_count(),
            bytes: self.columns.weighted_size(),
            capacity: self.capacity,
            hits,
            misses,
        }
    }
}
