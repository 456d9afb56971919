//! Decoded columns of files that never change, by row group.

mod packed;
mod packing;
mod rows;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::datatypes::DataType;
use lakemoor_storage::CacheUse;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;

pub(crate) use self::packed::{Codes, PackedColumn, Values};
pub(crate) use self::packing::pack;
pub(crate) use self::rows::{Kept, Rows, sift};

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
    /// What running queries leave of the capacity.
    room: AtomicU64,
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

/// The library's own housekeeping waits for dozens of entries, which is too late if they are large.
fn catch_up<V: Clone + Send + Sync + 'static>(cache: &Cache<Key, V>, added_bytes: usize) {
    if added_bytes > 64 << 10 {
        cache.run_pending_tasks();
    }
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
            room: AtomicU64::new(capacity),
            hits: AtomicU64::new(0),
            misses: AtomicU64::new(0),
        }
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<PackedColumn>> {
        let found = self.columns.get(key);
        if found.is_some() { &self.hits } else { &self.misses }.fetch_add(1, Relaxed);
        found
    }

    /// As [`Self::get`], for an estimate, which counts neither as a hit nor as a miss.
    pub(crate) fn peek(&self, key: &Key) -> Option<Arc<PackedColumn>> {
        self.columns.get(key)
    }

    /// Whether one scan may pack so much of one row group.
    pub(crate) fn can_hold(&self, rows: u64, likely_bytes: u64) -> bool {
        rows <= MAX_ROWS && likely_bytes <= self.room.load(Relaxed) / 8
    }

    /// Whether it would displace nothing.
    pub(crate) fn has_space_for(&self, likely_bytes: u64) -> bool {
        self.columns.weighted_size() + likely_bytes <= self.room.load(Relaxed)
    }

    /// Notes that a column was missed, and returns whether it has been lately.
    pub(crate) fn is_missed_again(&self, key: &Key, likely_bytes: u64) -> bool {
        let is_again = self.seen.remove(key).is_some();
        if !is_again {
            self.seen.insert(key.clone(), weight(likely_bytes as usize));
            catch_up(&self.seen, likely_bytes as usize);
        }
        is_again
    }

    pub(crate) fn insert(&self, key: Key, column: Arc<PackedColumn>) {
        let bytes = column.bytes();
        if self.room.load(Relaxed) == self.capacity || self.has_space_for(bytes as u64) {
            self.columns.insert(key, column);
            catch_up(&self.columns, bytes);
        }
    }

    /// Drops columns until it has at most so many bytes, and stays within them until the next call.
    pub fn confine_to(&self, bytes: u64) {
        self.room.store(bytes.min(self.capacity), Relaxed);
        if bytes >= self.capacity || self.columns.weighted_size() <= bytes {
            return;
        }
        let mut excess = self.columns.weighted_size().saturating_sub(bytes);
        for (key, column) in &self.columns {
            self.columns.invalidate(&*key);
            excess = excess.saturating_sub(weight(column.bytes()).into());
            if excess == 0 {
                break;
            }
        }
        self.columns.run_pending_tasks();
    }

    pub fn usage(&self) -> CacheUse {
        self.columns.run_pending_tasks();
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
