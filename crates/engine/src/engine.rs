use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use lakemoor_core::{Allowances, Result};
use lakemoor_registry::{Config, Discovery, PathStorage, Registry, RegistryOptions, Secret};
use lakemoor_scan::ColumnCache;
use lakemoor_storage::{DiskCache, MetadataCache};
use parking_lot::Mutex;

use crate::describe;
use crate::errors::from_datafusion;
use crate::memory::SharedMemory;
use crate::planning::initial_state;
use crate::query_log::QueryLog;

const METADATA_CACHE_BYTES: usize = 256 << 20;
const WRITER_BYTES: usize = 512 << 20;

pub struct EngineOptions {
    /// Holds the `home` catalog, the state and the disk cache. It is created when first used.
    pub home: PathBuf,
    pub config: Config,
    pub threads: usize,
    /// In bytes. `None` means no limit.
    pub memory_limit: Option<usize>,
    /// A server takes charge of the state in `home`.
    pub is_server: bool,
}

/// What all sessions share.
pub struct Engine {
    pub registry: Arc<Registry>,
    pub(crate) secrets: Vec<Arc<Secret>>,
    pub(crate) default_storage: PathStorage,
    pub(crate) default_catalog: String,
    pub(crate) cache: MetadataCache,
    pub(crate) columns: Arc<ColumnCache>,
    pub(crate) discovery: Option<Discovery>,
    pub(crate) allowances: Arc<Allowances>,
    /// By user.
    pub(crate) query_logs: Mutex<HashMap<String, Weak<QueryLog>>>,
    /// The functions and rules, which each statement starts from.
    pub(crate) datafusion: SessionState,
    pub(crate) max_scratch_size: usize,
    pub(crate) writer_memory: usize,
}

impl Engine {
    /// Connects to nothing.
    pub fn new(options: EngineOptions) -> Result<Arc<Self>> {
        let EngineOptions { home, config, threads, memory_limit, is_server } = options;
        let share = |most: usize, divisor: usize| memory_limit.map_or(most, |limit| most.min(limit / divisor));
        let cache_bytes = share(METADATA_CACHE_BYTES, 8);
        let mut cache = MetadataCache::new(cache_bytes as u64);
        if config.disk_cache_size != Some(0) {
            cache =
                cache.with_disk(DiskCache::new(&home.join("cache"), config.disk_cache_size.map(|size| size as u64)));
        }
        let memory = Arc::new(SharedMemory::new(memory_limit.map(|limit| limit - cache_bytes)));
        let runtime = RuntimeEnvBuilder::new().with_memory_pool(memory.clone());

        let registry = Registry::open(RegistryOptions {
            home,
            configured: config.catalogs,
            secrets: config.secrets.clone(),
            cache: cache.clone(),
            describe: |entry| Box::pin(describe::of_entry(entry)),
            is_server,
        })?;
        Ok(Arc::new(Self {
            registry,
            columns: memory.columns.clone(),
            secrets: config.secrets,
            default_storage: config.storage,
            default_catalog: config.default_catalog.unwrap_or("home".into()),
            discovery: config.discovery,
            allowances: Arc::new(config.allowances),
            query_logs: Mutex::default(),
            datafusion: initial_state(threads, runtime.build_arc().map_err(from_datafusion)?)?,
            max_scratch_size: config.limits.max_scratch_size,
            writer_memory: share(WRITER_BYTES, 4),
            cache,
        }))
    }
}
