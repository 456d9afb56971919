use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use lakemoor_core::options::Options;
use lakemoor_core::{Allowances, Result};
use lakemoor_registry::{CatalogDefinition, CatalogKind, Config, Discovery, NamedCatalog, Origin, PathStorage, Secret};
use lakemoor_storage::MetadataCache;
use parking_lot::Mutex;

use crate::errors::from_datafusion;
use crate::planning::initial_state;
use crate::query_log::QueryLog;

const METADATA_CACHE_BYTES: usize = 256 << 20;
const WRITER_BYTES: usize = 512 << 20;

pub struct EngineOptions {
    /// Holds the `home` catalog. It is created when first used.
    pub home: PathBuf,
    pub config: Config,
    pub threads: usize,
    /// In bytes. `None` means no limit.
    pub memory_limit: Option<usize>,
}

/// What all sessions share.
pub struct Engine {
    pub(crate) catalogs: Vec<Arc<NamedCatalog>>,
    pub(crate) secrets: Vec<Arc<Secret>>,
    pub(crate) default_storage: PathStorage,
    pub(crate) default_catalog: String,
    pub(crate) cache: MetadataCache,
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
        let EngineOptions { home, config, threads, memory_limit } = options;
        let share = |most: usize, divisor: usize| memory_limit.map_or(most, |limit| most.min(limit / divisor));
        let cache_bytes = share(METADATA_CACHE_BYTES, 8);
        let cache = MetadataCache::new(cache_bytes as u64);
        let runtime = memory_limit
            .into_iter()
            .fold(RuntimeEnvBuilder::new(), |runtime, limit| runtime.with_memory_limit(limit - cache_bytes, 1.0));

        let home = CatalogDefinition::new(
            "home".into(),
            CatalogKind::Sqlite,
            &home.join("home").to_string_lossy(),
            Options::default(),
            None,
            None,
        )?;
        let configured = config.catalogs.into_iter().map(|definition| (definition, Origin::Config));
        let catalogs = std::iter::once((home, Origin::BuiltIn)).chain(configured);
        Ok(Arc::new(Self {
            catalogs: catalogs
                .map(|(definition, origin)| Arc::new(NamedCatalog::new(definition, origin, cache.clone())))
                .collect(),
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
