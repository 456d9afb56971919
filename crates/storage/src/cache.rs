use std::any::{Any, TypeId};
use std::sync::Arc;

use lakemoor_core::{Error, Result};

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
pub struct MetadataCache(moka::future::Cache<Key, Arc<dyn Weighed>>);

impl MetadataCache {
    pub fn new(capacity_bytes: u64) -> Self {
        let weigh = |key: &Key, value: &Arc<dyn Weighed>| {
            u32::try_from(key.location.len() + value.weight()).unwrap_or(u32::MAX)
        };
        Self(moka::future::Cache::builder().max_capacity(capacity_bytes).weigher(weigh).build())
    }

    /// Concurrent requests for one key share one load. Failures are not kept.
    pub(crate) async fn get_or_load<T: Weighed>(
        &self,
        key: Key,
        load: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let load = Box::pin(async { load.await.map(|value| Arc::new(value) as Arc<dyn Weighed>) });
        let value: Arc<dyn Any + Send + Sync> = self.0.try_get_with(key, load).await.map_err(Arc::unwrap_or_clone)?;
        value.downcast().map_err(|_| Error::internal("a cache entry has the wrong type"))
    }
}
