use std::any::{Any, TypeId};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::FutureExt;
use lakemoor_core::{Error, Result};
use sha2::{Digest, Sha256};

use crate::DiskCache;

/// Roughly how many bytes a cached value holds.
pub trait Weighed: Any + Send + Sync {
    fn weight(&self) -> usize;
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    /// Whose credentials read it. A value is never served to anyone else.
    pub owner: u64,
    pub location: String,
    pub version: u64,
    pub kind: TypeId,
}

/// Parsed forms of files that never change: table metadata, manifests, footers and deletes.
#[derive(Clone)]
pub struct MetadataCache {
    values: moka::future::Cache<Key, Arc<dyn Weighed>>,
    lookups: Arc<AtomicU64>,
    misses: Arc<AtomicU64>,
    disk: Option<Arc<DiskCache>>,
    /// Whose entries on the disk these are. Without it, the disk is not used.
    identity: Option<[u8; 32]>,
}

/// What `system.caches` shows.
pub struct CacheUse {
    pub entries: u64,
    pub bytes: u64,
    pub capacity: u64,
    pub hits: u64,
    pub misses: u64,
}

impl MetadataCache {
    pub fn new(capacity_bytes: u64) -> Self {
        let weigh = |key: &Key, value: &Arc<dyn Weighed>| {
            u32::try_from(key.location.len() + value.weight()).unwrap_or(u32::MAX)
        };
        let values = moka::future::Cache::builder().max_capacity(capacity_bytes).weigher(weigh).build();
        Self { values, lookups: Arc::default(), misses: Arc::default(), disk: None, identity: None }
    }

    #[must_use]
    pub fn with_disk(self, disk: DiskCache) -> Self {
        Self { disk: Some(Arc::new(disk)), ..self }
    }

    /// For storage whose access `texts` decide, in this process and in any later one.
    #[must_use]
    pub fn on_behalf_of<'a>(&self, texts: impl IntoIterator<Item = &'a str>) -> Self {
        let add = |digest: Sha256, text: &str| digest.chain_update(text.len().to_le_bytes()).chain_update(text);
        Self { identity: Some(texts.into_iter().fold(Sha256::new(), add).finalize().into()), ..self.clone() }
    }

    pub(crate) fn disk(&self) -> Option<(&Arc<DiskCache>, &[u8; 32])> {
        self.disk.as_ref().zip(self.identity.as_ref())
    }

    pub fn disk_usage(&self) -> Option<CacheUse> {
        self.disk.as_deref().map(DiskCache::usage)
    }

    pub(crate) fn has(&self, key: &Key) -> bool {
        self.values.contains_key(key)
    }

    pub fn usage(&self) -> CacheUse {
        // The library counts late, unless it is asked to catch up.
        self.values.run_pending_tasks().now_or_never();
        let (misses, capacity) = (self.misses.load(Relaxed), self.values.policy().max_capacity().unwrap_or_default());
        let hits = self.lookups.load(Relaxed).saturating_sub(misses);
        CacheUse { entries: self.values.entry_count(), bytes: self.values.weighted_size(), capacity, hits, misses }
    }

    /// Concurrent requests for one key share one load. Failures are not kept.
    pub(crate) async fn get_or_load<T: Weighed>(
        &self,
        key: Key,
        load: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        self.lookups.fetch_add(1, Relaxed);
        let load = Box::pin(async {
            self.misses.fetch_add(1, Relaxed);
            load.await.map(|value| Arc::new(value) as Arc<dyn Weighed>)
        });
        let value: Arc<dyn Any + Send + Sync> =
            self.values.try_get_with(key, load).await.map_err(Arc::unwrap_or_clone)?;
        value.downcast().map_err(|_| Error::internal("a cache entry has the wrong type"))
    }
}
