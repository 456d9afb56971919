//! How the memory is divided. Running queries come first, and the column cache has what they leave.

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation, TrackConsumersPool,
    UnboundedMemoryPool,
};
use lakemoor_scan::ColumnCache;

/// How many of the largest consumers an error names.
const NAMED_CONSUMERS: NonZeroUsize = NonZeroUsize::MIN.saturating_add(4);
/// For a system that does not tell.
const ASSUMED_MEMORY: usize = 2 << 30;

/// Or its container's, if that has less.
fn machine_memory() -> usize {
    let Ok(mut system) = sysinfo::System::new() else { return ASSUMED_MEMORY };
    system.refresh_memory();
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory).try_into().unwrap_or(usize::MAX)
}

#[derive(Debug)]
pub(crate) struct SharedMemory {
    queries: Box<dyn MemoryPool>,
    pub columns: Arc<ColumnCache>,
    /// For the two together.
    bytes: usize,
}

impl SharedMemory {
    /// Without a `limit` queries are never refused, but the cache still gives way before the machine is full.
    pub fn new(limit: Option<usize>) -> Self {
        let machine = machine_memory();
        let bytes = limit.unwrap_or(usize::MAX).min(machine / 2);
        let queries: Box<dyn MemoryPool> = match limit {
            Some(limit) => Box::new(TrackConsumersPool::new(GreedyMemoryPool::new(limit), NAMED_CONSUMERS)),
            None => Box::new(UnboundedMemoryPool::default()),
        };
        let capacity = limit.unwrap_or(usize::MAX).min(machine) / 4;
        Self { queries, columns: Arc::new(ColumnCache::new(capacity as u64)), bytes }
    }

    fn divide(&self) {
        self.columns.confine_to(self.bytes.saturating_sub(self.queries.reserved()) as u64);
    }
}

impl fmt::Display for SharedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.queries, f)
    }
}

impl MemoryPool for SharedMemory {
    fn name(&self) -> &str {
        self.queries.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.queries.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.queries.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.queries.grow(reservation, bytes);
        self.divide();
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        self.queries.shrink(reservation, bytes);
        self.divide();
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.queries.try_grow(reservation, bytes).map(|()| self.divide())
    }

    fn reserved(&self) -> usize {
        self.queries.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.queries.memory_limit()
    }
}
